// The keyboard. A letter by itself is never a shortcut: it starts the note.
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
let lastDigit = null; // so that a note that starts "2 blots" does not change the grade

function startNote(visit, text = "") {
  const note = visit.form.elements.note;
  if (!note.offsetParent) visit.form.querySelector("#more").click();
  note.focus();
  note.setRangeText(text, note.value.length, note.value.length, "end");
}

// Returns whether the key has been dealt with.
function handle(event, visit) {
  const { key, target } = event;
  const { form, active } = visit;
  const digit = lastDigit;
  lastDigit = null;
  if (event.altKey) {
    // On a Mac, Option changes the character, and in the note that character is meant.
    const letter = /^[a-z]$/i.test(key) || target.matches("textarea") ? key : event.code.replace("Key", "");
    const controls = [...form.querySelectorAll(`[data-alt="${CSS.escape(letter.toLowerCase())}"]`)];
    const control = controls.find(({ dataset }) => dataset.eye === active?.key) ?? controls[0];
    control?.click();
    return control;
  }
  if (!active) return false;
  if (key === "Enter") {
    const newLine = target.matches("textarea") && (event.shiftKey || matchMedia("(pointer: coarse)").matches);
    if (newLine || target.closest("a, button, summary")) return event.repeat;
    if (!event.repeat) form.requestSubmit();
    return true;
  }
  if (target.matches("textarea") || (target.matches("select") && !/^\d$/.test(key))) {
    if (key === "Escape") target.blur();
    return false;
  }
  if (key in ARROWS) {
    if (target.matches("[type=range]")) return false;
    if (event.shiftKey) active.viewer.pan(...ARROWS[key].map((sign) => -120 * sign));
    else {
      target.blur();
      visit.step(...ARROWS[key]);
    }
    return true;
  }
  if ("+=-".includes(key)) {
    active.viewer.scale(key === "-" ? 1 / 1.5 : 1.5);
    return true;
  }
  if (/^\d$/.test(key)) {
    lastDigit = digit ? { ...digit, text: digit.text + key } : { text: key, before: visit.fields };
    const input = active.section.querySelector(`[data-digit="${key}"]`);
    visit.activate(active);
    input?.focus();
    if (!event.repeat) input?.click();
    return true;
  }
  if (key === " " && digit) {
    visit.fields = digit.before;
    startNote(visit, digit.text);
  } else if (/^\S$/u.test(key)) startNote(visit);
  return false;
}

export function listenToKeys(currentVisit) {
  document.addEventListener("pointerdown", () => (lastDigit = null), true);
  document.addEventListener("keydown", (event) => {
    const visit = currentVisit();
    if (
      event.ctrlKey ||
      event.metaKey ||
      event.isComposing ||
      visit.form.inert ||
      document.querySelector("dialog[open]")
    )
      return;
    if (handle(event, visit)) event.preventDefault();
  });
}
