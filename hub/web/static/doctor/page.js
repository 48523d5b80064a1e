// The grading page. It swaps one visit for the next in place, so that a failed request never takes an entry off the screen.
import { listenToKeys } from "./keys.js";
import { LineDown, ask, doctor, mention } from "./line.js";
import { connectTools } from "./tools.js";
import { preload } from "./viewer.js";
import { Visit } from "./visit.js";

const $ = (id) => document.getElementById(id);
const RETRY_MS = 3000;
const RENEW_MS = 30_000;
let skipped = [];
let visit, renewed;
let unsent = null; // the timer of a save that has not gone through

const parse = (text) => new DOMParser().parseFromString(text, "text/html");
const changed = () => visit.fields !== visit.savedFields;
const draftKey = () => `draft ${doctor} ${visit.url}`;

function say(text = "", tone = "hint") {
  Object.assign($("message"), { textContent: text, className: tone });
}

function stopRetrying() {
  clearTimeout(unsent);
  unsent = null;
}

async function fetchPage(url, options) {
  try {
    const answer = await ask(url, options);
    if (answer.ok) return answer;
    say(answer.data.detail, "alarm");
  } catch (error) {
    say(`${error.message} Try again.`, "alarm");
  }
  return null;
}

async function post(url) {
  const answer = await fetchPage(url, { method: "POST" });
  return answer && parse(answer.text);
}

function mount(form) {
  stopRetrying();
  form.inert = false; // until now, so that nothing is pressed before it works
  const own = (visit = new Visit(form));
  renewed = Date.now();
  connectTools(visit, post);
  const draft = sessionStorage[draftKey()];
  if (draft && draft !== visit.fields && visit.active) {
    visit.fields = draft;
    say("Not saved yet: this is the entry that you had begun.", "alarm");
  }
  form.oninput = ({ target }) => {
    if (!target.name) return;
    sessionStorage[draftKey()] = visit.fields;
    if (unsent) say("Not saved. Save again when you have finished.", "alarm");
    else if ($("message").className !== "saved") say();
    stopRetrying();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    const left = visit.showWhatIsLeft();
    if (left === null) return save(visit.entry);
    document.activeElement.blur();
    if (changed() || !$("message").textContent) say(left); // a second Enter leaves "Saved" standing
  };
  $("skip").onclick = () => mayLeave() && skip();
  $("discard")?.addEventListener("click", () => {
    stopRetrying();
    sessionStorage.removeItem(draftKey());
    visit.fields = visit.savedFields;
    open(visit.url);
  });
  $("previous")?.addEventListener("click", (event) => {
    event.preventDefault();
    if (mayLeave()) open($("previous").href);
  });
  for (const button of form.querySelectorAll(".request")) {
    button.onclick = async () => {
      const parts = await post(button.value);
      if (parts) button.replaceWith(...parts.body.childNodes);
    };
  }
  visit.loaded.then(async () => {
    await new Promise((drawn) => setTimeout(drawn, 100)); // this visit is drawn before any work on the next
    if (own === visit) await preload(own.data.preload.split(" ").filter(Boolean));
    if (own === visit) for (const eye of own.eyes) eye.viewer.sharpen();
  });
}

function swapIn({ url, text }, message = []) {
  const page = parse(text);
  const form = page.getElementById("case");
  visit.form.inert = true;
  if (!form) return location.assign(url); // the worklist, when nothing is left
  if (new URL(url, location).href !== location.href) history.pushState(null, "", url);
  document.title = page.title;
  $("comparison").close();
  visit.close();
  visit.form.replaceWith(form);
  say(...message);
  mount(form);
}

async function open(url, body) {
  visit.form.inert = true;
  const answer = await fetchPage(url, { body });
  visit.form.inert = false;
  if (answer) swapIn(answer);
}

function skip() {
  skipped = [...skipped.slice(-200), visit.data.id];
  open("/worklist/next", new URLSearchParams(skipped.map((id) => ["skipped", id])));
}

function mayLeave() {
  if (changed() && !confirm("Your entry is not saved. Leave it?")) return false;
  stopRetrying();
  return true;
}

// Going on takes a button of its own, so that a habit of pressing Enter never overrides the hub's doubt.
function insists({ question, lines }) {
  const dialog = $(question);
  dialog
    .querySelector("ul")
    .replaceChildren(...lines.map((text) => Object.assign(document.createElement("li"), { textContent: text })));
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((done) => (dialog.onclose = () => done(dialog.returnValue === "insist")));
}

async function save(entry) {
  if (visit.form.inert) return;
  const retrying = unsent;
  stopRetrying();
  unsent = -1;
  visit.form.inert = true;
  if (!retrying) say("Saving…");
  const body = { ...entry, doctor, skipped, onward: Boolean(visit.data.waiting) };
  let answer;
  try {
    answer = await ask(visit.url, { body }, () => say("Not saved: log in again.", "alarm"));
  } catch (error) {
    const again = error instanceof LineDown;
    const next = again ? "Your entry stays here, and is sent as soon as it does." : "Save again to log in.";
    say(`Not saved. ${error.message} ${next}`, "alarm");
    if (again) unsent = setTimeout(() => save(entry), RETRY_MS);
    return;
  } finally {
    visit.form.inert = false;
  }
  unsent = null;
  const { detail, doubt, summary, warning, next } = answer.data;
  if (next) {
    sessionStorage.removeItem(draftKey());
    visit.savedFields = visit.fields;
    return swapIn(next, [`Saved ${summary}. ${warning ?? ""}`, warning ? "alarm" : "saved"]);
  }
  say(`Not saved. ${detail}`, "alarm");
  if (doubt && (await insists(doubt))) save({ ...entry, ...doubt.fields });
}

// The visit stays this doctor's while they work on it, and is free the moment that they leave.
function renew() {
  if (Date.now() - renewed < RENEW_MS) return;
  renewed = Date.now();
  mention(`${visit.url}/hold`, { token: visit.data.token });
}
for (const activity of ["pointermove", "pointerdown", "keydown", "wheel"]) addEventListener(activity, renew, true);
addEventListener("pagehide", () => mention("/worklist/leave", { token: visit.data.token }));
addEventListener("pageshow", (event) => event.persisted && location.reload());
addEventListener("popstate", async () => {
  const busy = unsent || visit.form.inert || document.querySelector("dialog[open]");
  if (!busy && mayLeave()) await open(location.href);
  if (location.pathname !== visit.url) history.pushState(null, "", visit.url); // the entry stays, so its address does
});
addEventListener("beforeunload", (event) => changed() && event.preventDefault());
addEventListener("resize", () => visit.draw());
$("message").onanimationend = () => say();
$("message").onclick = () => unsent || say();
for (const button of document.querySelectorAll("dialog .close"))
  button.onclick = () => button.closest("dialog").close(button.value);

listenToKeys(() => visit);
mount($("case"));
