// Requests to the hub, over a line that may fail and in a session that may have ended.
const dialog = document.getElementById("login");
const login = dialog.querySelector("form");
export const doctor = login.elements.name.value;
let csrf = dialog.dataset.csrf;

export class LineDown extends Error {}
export class LoggedOut extends Error {}

async function send(url, { body, method = body ? "POST" : "GET", keepalive }) {
  const json = body && !(body instanceof URLSearchParams);
  const asking = {
    Accept: "application/json",
    "X-CSRF-Token": csrf,
    ...(json && { "Content-Type": "application/json" }),
  };
  try {
    const response = await fetch(url, {
      method,
      headers: asking,
      keepalive,
      body: json ? JSON.stringify(body) : body,
      signal: AbortSignal.timeout(20_000),
    });
    const text = await response.text();
    const { ok, status, headers } = response;
    const data = headers.get("content-type")?.includes("json")
      ? JSON.parse(text)
      : { detail: `The hub answered ${status}.` };
    if (status < 500) return { ok, status, url: response.url, text, data };
  } catch {
    // To the doctor, a dead line and a failing hub are the same thing.
  }
  throw new LineDown("The hub does not answer.");
}

// True if the answer is this doctor's session. A grade is never saved under another's name.
function adopt(answer) {
  if (!answer.ok || answer.data.name !== doctor) return false;
  csrf = answer.data.csrf;
  for (const field of document.getElementsByName("csrf")) field.value = csrf;
  return true;
}

function logIn() {
  const problem = login.querySelector(".alarm");
  problem.hidden = true;
  dialog.returnValue = "";
  dialog.showModal();
  login.onsubmit = async (event) => {
    event.preventDefault();
    const answer = await send("/login", { body: new URLSearchParams(new FormData(login)) }).catch(() => null);
    login.elements.password.value = "";
    if (answer && adopt(answer)) return dialog.close("in");
    Object.assign(problem, {
      hidden: false,
      textContent: answer ? answer.data.detail : "The hub does not answer. Try again.",
    });
  };
  return new Promise((done) => (dialog.onclose = () => done(dialog.returnValue === "in")));
}

// Asks for the password if need be, and then sends the request again.
export async function ask(url, options = {}, onLoggedOut = () => {}) {
  const answer = await send(url, options);
  if (![401, 403].includes(answer.status)) return answer;
  if (!adopt(await send("/session", {}))) {
    onLoggedOut();
    if (!(await logIn())) throw new LoggedOut("You are logged out.");
  }
  return send(url, options);
}

// For what may be lost without harm. It outlives the page.
export function mention(url, body) {
  send(url, { body, keepalive: true }).catch(() => {});
}
