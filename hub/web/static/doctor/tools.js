// What helps the doctor to look: red-free, brightness and contrast, the model's lesions, and the patient's other visits.
import { Viewer } from "./viewer.js";
import { press, pressed } from "./visit.js";

const $ = (id) => document.getElementById(id);
const KEPT = ["red-free", "one-eye"]; // these stay as they are for the next visit
const dialog = $("comparison");
let compared = [];

function adjust(visit) {
  const look = { redFree: pressed($("red-free")), brightness: $("brightness").value, contrast: $("contrast").value };
  for (const viewer of [...visit.eyes.map((eye) => eye.viewer), ...compared]) viewer.adjust(look);
  visit.draw();
}

function compare(visit, { value: id, dataset }) {
  const eye = visit.eyes.find((one) => one.key === dataset.eye) ?? visit.active;
  dialog.showModal();
  const [then, now] = dialog.querySelectorAll(".frame");
  then.querySelector("h2").textContent = dataset.label;
  now.querySelector("h2").textContent = `This visit: ${eye.name}`;
  compared = [new Viewer(then), new Viewer(now)];
  compared[0].show(id);
  compared[1].show(eye.viewer.id ?? eye.photographs[0]);
  adjust(visit);
}
dialog.onclose = () => compared.splice(0).forEach((viewer) => viewer.close());

// `post` gives a parsed page, or null after telling the doctor why not.
export function connectTools(visit, post) {
  if (!visit.active) return;
  async function reveal() {
    const parts = $("opinion") ? null : await post(`${visit.url}/reveal`);
    if (!parts || !visit.form.isConnected || $("opinion")) return;
    $("model").replaceChildren(parts.getElementById("opinion"));
    for (const eye of visit.eyes)
      eye.viewer.photo.append(...eye.photographs.flatMap((id) => [...parts.querySelectorAll(`[data-of="${id}"]`)]));
    visit.draw();
  }

  for (const id of KEPT) press($(id), sessionStorage[id] === "true");
  for (const button of visit.form.querySelectorAll(".toggle")) {
    button.onclick = () => {
      press(button);
      if (KEPT.includes(button.id)) sessionStorage[button.id] = pressed(button);
      adjust(visit);
    };
  }
  $("brightness").oninput = $("contrast").oninput = () => adjust(visit);
  $("lesions").addEventListener("click", reveal);
  $("reveal").onclick = reveal;
  $("closer").onclick = () => visit.active.viewer.scale(1.5);
  $("further").onclick = () => visit.active.viewer.scale(1 / 1.5);
  $("reset").onclick = () => {
    $("brightness").value = $("contrast").value = 0;
    for (const eye of visit.eyes) eye.viewer.fit();
    adjust(visit);
  };
  for (const button of visit.form.querySelectorAll(".compare")) button.onclick = () => compare(visit, button);
  adjust(visit);
}
