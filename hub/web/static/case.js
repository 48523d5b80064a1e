// The grading page. Anything with a data-key can be pressed by that key.
import { Viewer } from "./viewer.js";

const $ = (id) => document.getElementById(id);
const [form, photo, page] = [$("grading"), $("photo"), document.querySelector(".case").dataset];
const viewer = new Viewer($("window"), $("stage"), photo);
const views = [{ value: photo.getAttribute("src") }, ...document.querySelectorAll(".other")];
let [view, revealing] = [0, null];

const pressed = (button) => button.getAttribute("aria-pressed") === "true";
const press = (button, on = !pressed(button)) => button.setAttribute("aria-pressed", on);

function draw() {
  $("marks").hidden = view !== 0 || !pressed($("lesions"));
  photo.classList.toggle("red-free", pressed($("red-free")));
  sessionStorage.redFree = pressed($("red-free"));
}

// Cameras leave the green channel dark; stretch it so that red lesions stand out.
function stretchGreen() {
  const context = new OffscreenCanvas(48, 48).getContext("2d");
  context.drawImage(photo, 0, 0, 48, 48);
  const greens = context.getImageData(0, 0, 48, 48).data.filter((value, index) => index % 4 === 1 && value > 8).sort();
  const [low, high] = [0.03, 0.99].map((share) => greens[Math.floor(share * greens.length)] / 255 || 0);
  const gain = 0.8 / Math.max(high - low, 0.2);
  $("green-matrix").setAttribute("values", `0 ${gain} 0 0 ${0.1 - gain * low} `.repeat(3) + "0 0 0 1 0");
}

function reveal() {
  revealing ??= (async () => {
    const response = await fetch(`${form.action}/reveal`, { method: "POST", body: new URLSearchParams({ csrf: form.csrf.value }) });
    const parts = new DOMParser().parseFromString(await response.text(), "text/html");
    if (!parts.getElementById("opinion")) throw new Error("not revealed");
    $("model").replaceChildren(parts.getElementById("opinion"));
    $("marks").replaceChildren(parts.getElementById("overlay"));
  })().catch(() => {
    revealing = null;
    $("reveal").textContent = "The hub did not answer. Try again";
  });
}

function show(next) {
  view = next % views.length;
  photo.src = views[view].value;
  $("comparing").hidden = view === 0;
  if (view) $("comparing").textContent = `For comparison only: ${views[view].dataset.eye} eye. Your grade is not for this photograph.`;
  if ($("fellow")) press($("fellow"), view !== 0);
  draw();
}

$("red-free").onclick = () => (press($("red-free")), draw());
$("lesions").onclick = () => (reveal(), press($("lesions")), draw());
$("reveal").onclick = reveal;
$("closer").onclick = () => viewer.scale(1.5);
$("further").onclick = () => viewer.scale(1 / 1.5);
$("fit").onclick = () => viewer.fit();
$("fellow")?.addEventListener("click", () => show(view + 1));

// A grade is saved only while its own photograph is on screen.
form.addEventListener("submit", (event) => {
  if (view === 0 && photo.complete && photo.naturalWidth) return;
  event.preventDefault();
  show(0);
});

const arrows = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const control = document.querySelector(`[data-key="${CSS.escape(event.key === "=" ? "+" : event.key.toLowerCase())}"]`);
  if (event.key === "Enter" && !event.shiftKey && !event.target.closest("a, header")) {
    if (!event.repeat && !event.isComposing) form.requestSubmit();
  } else if (event.target === $("note")) {
    if (event.key !== "Escape") return;
    $("note").blur();
  } else if (arrows[event.key]) viewer.pan(...arrows[event.key].map((sign) => 120 * sign));
  else if (control === $("note")) control.focus();
  else if (control) control.click();
  else return;
  event.preventDefault();
});

function loaded() {
  stretchGreen();
  if (page.preload) new Image().src = page.preload;
}
photo.addEventListener("load", loaded);
if (photo.complete && photo.naturalWidth) loaded();
press($("red-free"), sessionStorage.redFree === "true");
draw();
if (page.graded) reveal();
