// Keeps a page live. The server renders it; this changes only what differs, so focus and typing stay.
const live = document.getElementById("live");
let edition = "";
let leaving = false;
let saving = null;

const alike = (one, other) => one.nodeName === other.nodeName && (one.id ?? "") === (other.id ?? "");

function morph(shown, fresh) {
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  const staying = new Set([...fresh.children].map((child) => child.id));
  for (const child of [...shown.children]) if (child.id && !staying.has(child.id)) child.remove();
  let place = shown.firstChild;
  for (const child of [...fresh.childNodes]) {
    const match = child.id ? [...shown.children].find((one) => alike(one, child)) : place && alike(place, child) && place;
    if (!match) {
      shown.insertBefore(child, place);
      continue;
    }
    while (place !== match && !place.id) place = drop(place);
    if (place === match) place = place.nextSibling;
    else shown.insertBefore(match, place);
    morph(match, child);
  }
  while (place) place = drop(place);
}

function drop(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

async function refresh() {
  let answered = false;
  try {
    const response = await fetch(location.href, { headers: { "X-Edition": edition }, signal: AbortSignal.timeout(5000) });
    if (response.status === 404) location.assign("/"); // the record was erased
    if (response.status === 200) {
      const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("live");
      const focused = document.activeElement;
      morph(live, fresh);
      if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
      edition = response.headers.get("X-Edition");
    }
    answered = response.ok;
  } catch {
    // The banner says so.
  }
  if (!leaving) {
    document.getElementById("offline").hidden = answered;
    live.classList.toggle("stale", !answered);
  }
  setTimeout(refresh, 600);
}

// A patient's details are saved as each field is left, and before any other form is sent.
addEventListener("change", ({ target: { form } }) => {
  if (!form?.matches(".details") || !form.checkValidity()) return;
  const request = { method: "POST", body: new URLSearchParams(new FormData(form)), redirect: "manual", keepalive: true };
  const save = (saving = Promise.resolve(saving)
    .then(() => fetch(form.action, request))
    .catch(() => {}) // the banner says so
    .then(() => saving === save && (saving = null)));
});

addEventListener("submit", (event) => {
  if (leaving || saving) event.preventDefault(); // a second click, or a scanner's second Enter, must not act twice
  if (saving) return void saving.then(() => event.target.requestSubmit(event.submitter));
  leaving = true;
  setTimeout(() => (leaving = false), 3000);
});
addEventListener("pageshow", () => (leaving = false));

// A scanner types wherever the focus is. Outside any field, that is meant for the patient's number.
addEventListener("keydown", (event) => {
  const typed = event.key?.length === 1 && event.key !== " " && !(event.ctrlKey || event.metaKey || event.altKey);
  if (typed && !event.target.matches("input:not([type=checkbox]), select")) {
    (event.target.form?.querySelector("#owner") ?? document.getElementById("number"))?.focus();
  }
});

if (live) setTimeout(refresh, 600);
document.getElementById("print")?.addEventListener("click", () => print());
document.getElementById("back")?.addEventListener("click", () => history.back());
