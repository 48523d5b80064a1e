// Keeps #live current without moving the reader: the focus, open lists and scrolled tables stay as they are.
const EVERY_MS = 1000 * (document.getElementById("live").dataset.seconds ?? 30);
const PATIENCE_MS = 30_000;
const stale = document.getElementById("stale");

function swap(old, fresh) {
  const links = (root) => [...root.querySelectorAll("a, summary, [tabindex]")];
  const focused = links(old).indexOf(document.activeElement);
  const states = [...old.querySelectorAll("details, .wide")].map(({ id, open, scrollLeft }) => ({ id, open, scrollLeft }));
  old.replaceWith(fresh);
  for (const { id, ...state } of states) Object.assign(document.getElementById(id) ?? {}, state);
  links(fresh)[focused]?.focus({ preventScroll: true });
}

async function refresh() {
  if (document.hidden) return;
  const old = () => document.getElementById("live");
  try {
    const answer = await fetch(location.pathname, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (answer.redirected) return location.reload(); // the session has ended
    const fresh = new DOMParser().parseFromString(await answer.text(), "text/html").getElementById("live");
    if (!fresh) throw new Error(answer.statusText);
    if (!fresh.isEqualNode(old())) swap(old(), fresh);
    stale.hidden = true;
  } catch {
    stale.textContent = `The hub is not answering. This page is as it was at ${old().dataset.time}.`;
    stale.hidden = false;
  }
}

setInterval(refresh, EVERY_MS);
document.addEventListener("visibilitychange", refresh);
