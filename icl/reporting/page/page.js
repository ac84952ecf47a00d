const AT_FIRST = 10;  // flipped questions
const BRIEF = 90;  // letters of an answer, until its question is opened
const element = id => document.getElementById(id);
const all = selector => [...document.querySelectorAll(selector)];
const plural = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

// Copying and downloading

async function copy(text, button) {
  if (navigator.clipboard) await navigator.clipboard.writeText(text);
  else {  // a page that is served over plain HTTP has no navigator.clipboard
    const put = event => { event.clipboardData.setData("text/plain", text); event.preventDefault(); };
    document.addEventListener("copy", put, { once: true });
    document.execCommand("copy");
  }
  button.dataset.label ??= button.textContent;
  button.textContent = element("said").textContent = "Copied";
  setTimeout(() => { button.textContent = button.dataset.label; element("said").textContent = ""; }, 1500);
}

document.addEventListener("click", ({ target }) => {
  const holder = target.closest(".command, .side, figure");
  const exported = format => JSON.parse(holder.querySelector("script").textContent)[format];
  const { copy: part, export: format, download } = target.dataset;
  if (part) copy(holder.querySelector(part).textContent, target);
  if (format) copy(exported(format), target);
  if (download) {
    const href = URL.createObjectURL(new Blob([exported(download)]));
    make("a", { href, download: `${holder.dataset.name}.${download}` }).click();
  }
});
for (const link of all("a[data-svg]")) link.href = link.closest("figure").querySelector("img").src;

// Flipped answers

const byChange = tie => (a, b) => Math.abs(b.net) - Math.abs(a.net) || a.lost + a.gained - b.lost - b.gained || a[tie] - b[tie];
const questions = data.cells.flatMap(cell => cell.questions.map((each, rank) => ({ ...each, cell, rank }))).sort(byChange("rank"));
// Among equal changes, a question that is listed for another cell waits for those that are not.
const timesListed = new Map();
for (const each of questions) {
  const key = each.question + each.answers;
  each.turn = (timesListed.get(key) ?? 0) + 1;
  timesListed.set(key, each.turn);
}
questions.sort(byChange("turn"));
const direction = ({ net }) => net < 0 ? "lost" : net > 0 ? "gained" : "even";
const brief = text => text.length > BRIEF ? `${[...text].slice(0, BRIEF).join("")}…` : text;
const quoted = text => text ? make("q", { className: text.length > BRIEF ? "long" : "" }, text) : "(nothing)";

function outcomeOf(cell, { seed, change, before, after, sides, isControl }) {
  const words = [`Seed ${seed}, ${change}: `, quoted(before), " → ", quoted(after)];
  if (!sides) return make("div", { className: "outcome" }, ...words);
  const details = make("details", { className: "outcome prompts" }, make("summary", {}, ...words, " (both prompts)"));
  const baseline = isControl ? `${cell.baseline}, cut to the same demonstrations` : cell.baseline;
  Object.assign(details.dataset, { sides: JSON.stringify(sides), baseline, name: cell.perturbation });
  return details;
}

function itemOf(each) {
  const { cell, lost, gained, seeds, outcomes } = each;
  const badge = { lost: "hurts", gained: "helps", even: "inconclusive" }[direction(each)];
  const counts = [lost && `lost at ${lost}`, gained && `gained at ${gained}`].filter(Boolean).join(", ");
  const mean = (each.net / seeds).toFixed(1).replace("-", "−").replace(/^\d/, "+$&");
  const record = `${cell.measure ? `${mean} ${cell.measure}: ` : ""}${counts} of ${plural(seeds, "seed")}`;
  const summary = make("summary", {}, make("b", { className: badge }, record), " ", each.question || brief(each.answers.split(" | ")[0]),
    make("small", {}, quoted(brief(outcomes[0].before)), " → ", quoted(brief(outcomes[0].after)), ` · ${cell.name}`));
  const notes = [`Right answers: “${each.answers}”. Each seed’s answer with ${cell.baseline} → with ${cell.perturbation}.`];
  if (outcomes.length < seeds) notes.push(`Of its ${seeds} seeds, ${outcomes.length} are listed.`);
  if (!outcomes[0].sides) notes.push("The page does not hold its prompts; dry_run=true writes them.");
  const body = make("div", { className: "record" }, make("p", { className: "quiet" }, notes.join(" ")),
    ...outcomes.map(outcome => outcomeOf(cell, outcome)));
  return make("li", {}, make("details", {}, summary, body));
}

function showFlips({ cell, change, text, shown }) {
  const cells = data.cells.filter(each => !cell || each.id === cell);
  const held = questions.filter(each => cells.includes(each.cell));
  const texts = each => [each.question, each.answers, ...each.outcomes.flatMap(({ before, after }) => [before, after])];
  const found = held.filter(each => (!change || direction(each) === change)
    && texts(each).join("\n").toLowerCase().includes(text.toLowerCase()));
  const most = Number(shown) || AT_FIRST, changed = cells.reduce((sum, each) => sum + each.changed, 0);
  element("flips").replaceChildren(...found.slice(0, most).map(itemOf));
  element("count").textContent = `Showing ${Math.min(most, found.length)} of ${plural(found.length, "question")}.`
    + (held.length < changed ? ` Of ${changed.toLocaleString("en")} that changed, the page holds the ${held.length.toLocaleString("en")} largest losses and gains; tables/flips.csv has more.` : "");
  element("more").hidden = found.length <= most;
  element("more").onclick = () => {
    go({ shown: most * 4 }, "replaceState");
    element("flips").children[most].querySelector("summary").focus();
  };
}

// The URL holds the measure and the filters, so that Back, a reload and a shared link restore them.

const FILTERS = element("filters") ? ["cell", "change", "text"] : [];
const measures = all("#measures input");
let listed = null;

function show(query = new URLSearchParams(location.search)) {
  const chosen = measures.find(input => input.value === query.get("measure")) ?? measures[0];
  chosen.checked = true;
  for (const part of all("[data-measure]"))
    part.hidden = part.dataset.measure !== chosen.value && !(chosen === measures[0] && "leading" in part.dataset);
  const filters = { shown: query.get("shown") };
  for (const id of FILTERS) {
    const control = element(id), value = query.get(id) ?? "";
    if (control.value !== value) control.value = value;
    if (control.selectedIndex < 0) control.selectedIndex = 0;  // a link from an older report
    filters[id] = control.value;
  }
  // A jump to a section is a step in the history too, and must not fold what the reader opened.
  if (FILTERS.length && listed !== (listed = JSON.stringify(filters))) showFlips(filters);
}

function go(changes, step = "pushState") {
  const url = new URL(location);
  for (const [key, value] of Object.entries(changes))
    value ? url.searchParams.set(key, value) : url.searchParams.delete(key);
  show(url.searchParams);
  history[step](null, "", url);
}

for (const input of measures) input.onchange = () => go({ measure: input.value });
if (FILTERS.length) {
  for (const cell of data.cells)
    element("cell").add(new Option(`${cell.name} (${cell.lost} lost, ${cell.gained} gained)`, cell.id));
  element("filters").onsubmit = event => event.preventDefault();
  element("filters").oninput = ({ target }) => {
    const isStillTyping = target.id === "text" && target.value && new URL(location).searchParams.has("text");
    const values = Object.fromEntries(FILTERS.map(id => [id, element(id).value]));
    go({ ...values, shown: null }, isStillTyping ? "replaceState" : "pushState");
  };
}
for (const event of ["popstate", "pageshow"]) addEventListener(event, () => show());
show();

// Narrow screens and paper

for (const table of all("table")) {
  const heads = [...table.tHead.rows[0].cells].map(head => head.textContent);
  for (const entry of table.querySelectorAll("td")) {
    entry.dataset.label = heads[entry.cellIndex];
    entry.classList.toggle("short", entry.textContent.length < 12);
  }
}

function fitTables() {
  const tables = all("table").filter(table => !table.closest("details:not([open])"));
  tables.forEach(table => table.classList.remove("stacked"));
  const tooWide = tables.filter(table => table.offsetWidth > table.parentElement.clientWidth);
  tooWide.forEach(table => table.classList.add("stacked"));
}
let isPrinting = false, unfolded = [];
addEventListener("resize", () => isPrinting || fitTables());
document.addEventListener("toggle", () => isPrinting || fitTables(), true);
fitTables();

// On paper nothing can be opened, so all is unfolded, but for the prompts of single seeds.
addEventListener("beforeprint", () => {
  isPrinting = true;
  unfolded = all("details:not([open])").filter(details => !details.matches("details .prompts"));
  for (const details of unfolded) {
    fillPrompts(details);
    details.open = true;
  }
  for (const table of all("table")) table.classList.toggle("stacked", table.matches(".wide"));
});
addEventListener("afterprint", () => {
  for (const details of unfolded) details.open = false;
  isPrinting = false;
  fitTables();
});
