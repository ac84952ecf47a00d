const AT_FIRST = 10;  // flipped questions
const BRIEF = 90;  // letters of an answer, until its question is opened

// Flipped answers

const byChange = tie => (a, b) => Math.abs(b.net) - Math.abs(a.net) || a.lost + a.gained - b.lost - b.gained || a[tie] - b[tie];
const keyOf = each => `${each.cell.dataset} ${each.id}`;
const total = numbers => numbers.reduce((sum, number) => sum + number, 0);

function ranked(cells) {
  const questions = cells.flatMap(cell => cell.questions.map((each, rank) => ({ ...each, cell, rank }))).sort(byChange("rank"));
  // Among equal changes, a question that is listed for another cell waits for those that are not.
  const timesListed = new Map();
  for (const each of questions) {
    each.turn = (timesListed.get(keyOf(each)) ?? 0) + 1;
    timesListed.set(keyOf(each), each.turn);
  }
  return questions.sort(byChange("turn"));
}

const direction = ({ net }) => net < 0 ? "lost" : net > 0 ? "gained" : "even";
const brief = text => text.length > BRIEF ? `${[...text].slice(0, BRIEF).join("")}…` : text;
const quoted = text => text ? make("q", { className: text.length > BRIEF ? "long" : "" }, text) : "(nothing)";

function outcomeOf(cell, { seed, change, before, after, sides, isControl }) {
  const words = [`Seed ${seed}, ${change}: `, quoted(before), " → ", quoted(after)];
  if (!sides) return make("div", { className: "outcome" }, ...words);
  const details = make("details", { className: "outcome prompts" }, make("summary", {}, ...words, sides.prompts[0] === sides.prompts[1] ? " (the prompt)" : " (both prompts)"));
  const baseline = isControl ? `${cell.before}, cut to the same demonstrations` : cell.before;
  Object.assign(details.dataset, { sides: JSON.stringify(sides), before: baseline, after: cell.after });
  return details;
}

function itemOf(each) {
  const { cell, lost, gained, seeds, mean, outcomes } = each;
  const badge = { lost: "hurts", gained: "helps", even: "inconclusive" }[direction(each)];
  const counts = [lost && `lost at ${lost}`, gained && `gained at ${gained}`].filter(Boolean).join(", ");
  const record = `${mean ?? ""} ${cell.measure}: ${seeds > 1 ? `${counts} of ${seeds} seeds` : direction(each)}`.trim();
  const summary = make("summary", {}, make("b", { className: badge }, record), " ", each.question || brief(each.answers.split(" | ")[0]),
    make("small", {}, quoted(brief(outcomes[0].before)), " → ", quoted(brief(outcomes[0].after)), ` · ${cell.name}`));
  const notes = [`The answer with ${cell.before} → with ${cell.after}.`];
  if (each.answers) notes.unshift(`Right answers: “${each.answers}”.`);
  if (outcomes.length < seeds) notes.push(`Of its ${seeds} seeds, ${outcomes.length} are listed.`);
  if (!outcomes[0].sides) notes.push("The page does not hold its prompts; dry_run=true writes them.");
  const body = make("div", { className: "record" }, make("p", { className: "quiet" }, notes.join(" ")),
    ...outcomes.map(outcome => outcomeOf(cell, outcome)));
  return make("li", {}, make("details", {}, summary, body));
}

// An entry is a question in one comparison, so there may be fewer questions than entries.
function countInWords(shown, found, held, cells) {
  const questions = new Set(found.map(keyOf)).size;
  const texts = [questions === found.length ? `Showing ${shown} of ${plural(questions, "question")}.`
    : `Showing ${shown} of ${found.length.toLocaleString("en")} entries: ${plural(questions, "question")}, each once for every comparison in which it changed.`];
  const ways = { lost: "losses", gained: "gains", even: "that came out even" };
  const changed = way => total(cells.map(cell => cell.changed[way] ?? 0));
  if (held.length < total(Object.keys(ways).map(changed))) {
    const shares = Object.keys(ways).filter(changed).map(way =>
      `${held.filter(each => direction(each) === way).length.toLocaleString("en")} of ${changed(way).toLocaleString("en")} ${ways[way]}`);
    texts.push(`The page holds the largest changes${cells.length > 1 ? " of each comparison" : ""}: ${shares.join(", ")}.`);
    if (cells[0].view === measures[0].value) texts.push("tables/flips.csv has more.");
  }
  return texts.join(" ");
}

function showFlips({ view, cell, change, text, shown }) {
  const cells = data.cells.filter(each => each.view === view && (!cell || each.id === cell));
  const held = ranked(cells);
  const texts = each => [each.question, each.answers, ...each.outcomes.flatMap(({ before, after }) => [before, after])];
  const found = held.filter(each => (!change || direction(each) === change)
    && texts(each).join("\n").toLowerCase().includes(text.toLowerCase()));
  const most = Number(shown) || AT_FIRST;
  element("flips").replaceChildren(...found.slice(0, most).map(itemOf));
  element("count").textContent = countInWords(Math.min(most, found.length), found, held, cells);
  element("more").hidden = found.length <= most;
  element("more").onclick = () => {
    go({ shown: most * 4 }, "replaceState");
    element("flips").children[most].querySelector("summary").focus();
  };
}

// The URL holds the measure and the filters, so that Back, a reload and a shared link restore them.

const FILTERS = element("filters") ? ["cell", "change", "text"] : [];
const measures = all("#measures input");
let listed = null, offered = null;

function offerCells(view) {
  const optionOf = cell => new Option(`${cell.name} (${plural(cell.lost, "answer")} lost ${cell.measure}, ${cell.gained.toLocaleString("en")} gained)`, cell.id);
  element("cell").replaceChildren(new Option("all", ""), ...data.cells.filter(cell => cell.view === view).map(optionOf));
}

function show(query = new URLSearchParams(location.search)) {
  const chosen = measures.find(input => input.value === query.get("measure")) ?? measures[0];
  chosen.checked = true;
  for (const part of all("[data-measure]"))
    part.hidden = part.dataset.measure !== chosen.value && !(chosen === measures[0] && "leading" in part.dataset);
  const filters = { view: chosen.value, shown: query.get("shown") };
  if (FILTERS.length && offered !== (offered = chosen.value)) offerCells(chosen.value);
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

for (const input of measures) input.onchange = () => { go({ measure: input.value }); fitTables(); };
if (FILTERS.length) {
  element("filters").onsubmit = event => event.preventDefault();
  element("filters").oninput = ({ target }) => {
    const isStillTyping = target.id === "text" && target.value && new URL(location).searchParams.has("text");
    const values = Object.fromEntries(FILTERS.map(id => [id, element(id).value]));
    go({ ...values, shown: null }, isStillTyping ? "replaceState" : "pushState");
  };
}
for (const event of ["popstate", "pageshow"]) addEventListener(event, () => { show(); fitTables(); });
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
let isPrinting = false;
addEventListener("resize", () => isPrinting || fitTables());
document.addEventListener("toggle", () => isPrinting || fitTables(), true);
fitTables();

// Paper gets what is open on the screen, so this is the way to print every table.
element("unfold").onclick = () => { for (const details of all("details:has(table)")) details.open = true; };
addEventListener("beforeprint", () => {
  isPrinting = true;
  for (const details of all(".alert details")) details.open = true;
  for (const table of all("table")) table.classList.toggle("stacked", table.matches(".wide"));
});
addEventListener("afterprint", () => {
  isPrinting = false;
  fitTables();
});
