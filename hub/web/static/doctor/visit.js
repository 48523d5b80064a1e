// One visit on the screen: its eyes, which of them is being graded, and what the doctor has entered.
import { Viewer } from "./viewer.js";

const all = (root, selector) => [...root.querySelectorAll(selector)];
export const pressed = (button) => button.getAttribute("aria-pressed") === "true";
export const press = (button, on = !pressed(button)) => button.setAttribute("aria-pressed", on);

class Eye {
  seen = new Set();

  constructor(section, form) {
    Object.assign(this, { section, form, key: section.dataset.key, name: section.dataset.name });
    this.photographs = section.dataset.photographs.split(" ");
    this.viewer = new Viewer(section.querySelector(".frame"));
    this.tab = form.querySelector(`.tabs [value="${this.key}"]`);
  }

  get choice() {
    return this.section.querySelector("[type=radio]:checked");
  }

  // A photograph that will not load can still be called ungradable, which clears nobody.
  get unseen() {
    const excused = this.choice?.value === "ungradable" && this.viewer.state === "failed";
    if (excused) this.seen.add(`ungradable ${this.viewer.id}`);
    return this.photographs.find((id) => !this.seen.has(id) && !this.seen.has(`${this.choice?.value} ${id}`));
  }

  get entry() {
    const data = new FormData(this.form);
    return {
      photographs: this.photographs,
      grade: this.choice.value === "ungradable" ? null : Number(this.choice.value),
      oedema: data.has(`oedema-${this.key}`),
      findings: data.getAll(`findings-${this.key}`),
      retake: data.has(`retake-${this.key}`),
    };
  }

  // No grade can be given to a photograph that is not on the screen.
  accepts(input) {
    return this.viewer.showing || (this.viewer.state === "failed" && input.value === "ungradable");
  }

  draw(active) {
    const { viewer, section } = this;
    section.classList.toggle("active", active);
    press(this.tab, active);
    this.tab.querySelector("small").textContent = this.choice?.dataset.name ?? "to grade";
    if (viewer.showing && section.offsetParent) this.seen.add(viewer.id);
    for (const button of all(section, ".views button")) press(button, button.value === viewer.id);
    for (const marks of all(section, ".marks"))
      marks.classList.toggle("current", viewer.showing && marks.dataset.of === viewer.id);
  }
}

export class Visit {
  constructor(form) {
    Object.assign(this, { form, url: form.getAttribute("action"), data: form.dataset });
    this.eyes = all(form, ".eye").map((section) => new Eye(section, form));
    this.active = this.eyes.find((eye) => !eye.choice) ?? this.eyes[0];
    for (const eye of this.eyes) {
      eye.tab.onclick = () => this.activate(eye);
      eye.section.addEventListener("pointerdown", () => this.activate(eye), true);
      eye.section.addEventListener("focusin", () => this.activate(eye));
      eye.section.querySelector(".grades").addEventListener("click", (event) => {
        if (event.target.matches("input") && !eye.accepts(event.target)) event.preventDefault();
      });
      for (const button of all(eye.section, ".views button")) button.onclick = () => eye.viewer.show(button.value);
    }
    for (const event of ["viewed", "input"]) form.addEventListener(event, () => this.draw());
    this.savedFields = this.fields;
    this.loaded = this.#load();
  }

  // The eye to grade has a slow line to itself.
  async #load() {
    const show = (eye) => eye.viewer.id === undefined && eye.viewer.preview(eye.photographs[0]);
    if (this.active) await show(this.active);
    await Promise.all(this.eyes.map(show));
  }

  activate(eye) {
    this.active = eye;
    press(this.form.querySelector("#more"), false); // on a phone, that panel covers the photograph
    this.draw();
  }

  step(eyes, views) {
    const after = (list, current, by) => list.at((list.indexOf(current) + by) % list.length);
    const { active } = this;
    this.activate(after(this.eyes, active, eyes));
    if (views && active.photographs.length > 1) active.viewer.show(after(active.photographs, active.viewer.id, views));
  }

  draw() {
    for (const eye of this.eyes) eye.draw(eye === this.active);
    const save = this.form.querySelector("#save span");
    if (save) save.textContent = this.active.choice && this.eyes.some((eye) => !eye.choice) ? "Next eye" : "Save";
  }

  // Brings up whatever is still to be graded or looked at, and says what that is. Null if the entry is complete.
  showWhatIsLeft() {
    const before = this.active;
    for (const eye of [before, ...this.eyes]) {
      const { choice, unseen } = eye;
      if (choice && !unseen) continue;
      this.activate(eye);
      if (!choice) return eye === before ? `Choose a grade for the ${eye.name}.` : "";
      if (unseen !== eye.viewer.id) eye.viewer.show(unseen);
      return `Look at this photograph too: your grade for the ${eye.name} covers it.`;
    }
    return null;
  }

  get entry() {
    const { urgent, recall, note } = this.form.elements;
    return {
      eyes: this.eyes.map((eye) => eye.entry),
      urgent: JSON.parse(urgent.value),
      recall_months: JSON.parse(recall.value),
      note: note.value,
      replaces: JSON.parse(this.data.own),
    };
  }

  get fields() {
    return new URLSearchParams(new FormData(this.form)).toString();
  }

  set fields(text) {
    const data = new URLSearchParams(text);
    for (const field of all(this.form, "[name]")) {
      if ("checked" in field) field.checked = data.getAll(field.name).includes(field.value);
      else field.value = data.get(field.name);
    }
    this.draw();
  }

  close() {
    for (const eye of this.eyes) eye.viewer.close();
  }
}
