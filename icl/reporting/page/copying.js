const element = id => document.getElementById(id);
const all = selector => [...document.querySelectorAll(selector)];
const plural = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

// Copying and downloading

// A page that is served over plain HTTP has no navigator.clipboard, and a frame may be refused it.
async function reachesClipboard(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    const put = event => { event.clipboardData.setData("text/plain", text); event.preventDefault(); };
    document.addEventListener("copy", put);
    const isCopied = document.execCommand("copy");
    document.removeEventListener("copy", put);
    return isCopied;
  }
}

async function copy(text, button) {
  if (!await reachesClipboard(text)) {
    const area = element("by-hand").querySelector("textarea");
    area.value = text;
    element("by-hand").showModal();
    area.select();
    return;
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
    const file = JSON.parse(element("files").textContent)[download];
    make("a", { href: URL.createObjectURL(new Blob([file], { type: "text/csv" })), download }).click();
  }
});
for (const link of all("a[data-svg]")) link.href = link.closest("figure").querySelector("img").src;
