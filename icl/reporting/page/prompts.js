// Rebuilds prompts from their shared lines, and shows two side by side with what differs marked.
const data = JSON.parse(document.getElementById("data").textContent);
const LARGEST_DIFF = 4e6;  // cells of the table of common lengths

function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function linesOf(number) {
  const { earlier, shared, own } = data.prompts[number];
  const first = shared ? linesOf(earlier).slice(0, shared) : [];
  return first.concat(own.map(line => data.lines[line]));
}

// Both lists as runs of [is it common, its part of a, its part of b], by a longest common subsequence.
function runs(a, b) {
  if (a.length * b.length > LARGEST_DIFF) return [[false, a, b]];
  const longest = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--)
    for (let j = b.length - 1; j >= 0; j--)
      longest[i][j] = a[i] === b[j] ? longest[i + 1][j + 1] + 1 : Math.max(longest[i + 1][j], longest[i][j + 1]);
  const found = [];
  for (let i = 0, j = 0; i < a.length || j < b.length;) {
    const isCommon = a[i] === b[j];
    if (found.at(-1)?.[0] !== isCommon) found.push([isCommon, [], []]);
    const isRemoved = !isCommon && i < a.length && (j === b.length || longest[i + 1][j] >= longest[i][j + 1]);
    if (isCommon || isRemoved) found.at(-1)[1].push(a[i++]);
    if (!isRemoved) found.at(-1)[2].push(b[j++]);
  }
  return found;
}

// Lines first, then words within the lines that differ. Each side's text is its prompt, unchanged.
function marked(before, after) {
  const words = lines => lines.join("").match(/\s+|\S+/g) ?? [];
  const sides = [make("pre", { tabIndex: 0 }), make("pre", { tabIndex: 0 })];
  for (const run of runs(before, after))
    for (const [isCommon, ...texts] of run[0] ? [run] : runs(words(run[1]), words(run[2])))
      texts.forEach((pieces, side) => {
        const text = pieces.join("");
        if (text) sides[side].append(isCommon ? text : make(side ? "ins" : "del", {}, text));
      });
  return sides;
}

function sideBySide({ prompts, replies }, names) {
  const sides = marked(...prompts.map(linesOf)).map((pre, side) => {
    const button = make("button", { ariaLabel: `Copy the prompt of ${names[side]}` }, "Copy the prompt");
    button.dataset.copy = "pre";
    const reply = replies.length ? [make("p", { className: "reply" }, make("strong", {}, "Reply: "), ...linesOf(replies[side]))] : [];
    return make("div", { className: "side" }, make("div", {}, make("strong", {}, names[side]), button), pre, ...reply);
  });
  const isOne = prompts[0] === prompts[1] && !replies.length;
  return make("div", { className: "sides" }, ...sides.slice(isOne ? 1 : 0));
}

// A folded prompt is built when it is first opened.
function fillPrompts(details) {
  if (!details.dataset.sides || details.querySelector(".sides")) return;
  const { sides, before, after } = details.dataset;
  details.append(sideBySide(JSON.parse(sides), [before, after]));
}
document.addEventListener("toggle", event => fillPrompts(event.target), true);
