// Keeps the operator's page live. The server renders it; this only swaps in what changed.
const live = document.getElementById("live");
let shown = null;

async function refresh() {
  let answered = false;
  try {
    const response = await fetch("/live", { signal: AbortSignal.timeout(5000) });
    const html = await response.text();
    answered = response.ok;
    if (answered && html !== shown) {
      const picture = live.querySelector("img");
      const page = Object.assign(document.createElement("template"), { innerHTML: (shown = html) }).content;
      const next = page.querySelector("img");
      if (picture && next?.getAttribute("src") === picture.getAttribute("src")) next.replaceWith(picture);
      live.replaceChildren(page);
    }
  } catch {
    // The banner below says so.
  }
  document.getElementById("offline").hidden = answered;
  setTimeout(refresh, 700);
}

if (live) refresh();
document.getElementById("print")?.addEventListener("click", () => print());
