// One frame that shows a photograph: a preview first, then the full picture. Panzoom does the zooming and dragging.
import { ask } from "./line.js";

const SAMPLE = 64;
const previews = new Map(); // in memory only, so that no photograph reaches the browser's disk

// Gives the image at once, and with it a promise of whether it arrives.
function fetchPicture(id, size) {
  const image = Object.assign(new Image(), { src: `/photographs/${id}/${size}`, alt: "The retina", draggable: false });
  image.dataset.size = size;
  return [image, new Promise((done) => ((image.onload = () => done(true)), (image.onerror = () => done(false))))];
}

async function fetchPreview(id) {
  const [image, arrives] = fetchPicture(id, "preview");
  return (await arrives) ? { image, shape: measure(image) } : null;
}

export function preload(ids) {
  for (const id of previews.keys()) if (!ids.includes(id)) previews.delete(id);
  for (const id of ids) if (!previews.has(id)) previews.set(id, fetchPreview(id));
  return Promise.all(previews.values());
}

// Where the retina lies, as shares of the picture, and the range of its green, which cameras leave dark.
function measure(image) {
  const context = new OffscreenCanvas(SAMPLE, SAMPLE).getContext("2d", { willReadFrequently: true });
  context.drawImage(image, 0, 0, SAMPLE, SAMPLE);
  const { data } = context.getImageData(0, 0, SAMPLE, SAMPLE);
  const all = [...Array(SAMPLE ** 2).keys()];
  const lit = all.filter((at) => Math.max(...data.subarray(4 * at, 4 * at + 3)) > 3);
  const retina = lit.length ? lit : all;
  const span = (places) => [
    Math.max(0, Math.min(...places) - 1) / SAMPLE,
    Math.min(SAMPLE, Math.max(...places) + 2) / SAMPLE,
  ];
  const greens = Uint8Array.from(retina, (at) => data[4 * at + 1]).sort();
  return {
    across: span(retina.map((at) => at % SAMPLE)),
    down: span(retina.map((at) => Math.floor(at / SAMPLE))),
    green: [0.05, 0.995].map((share) => greens[Math.floor(share * greens.length)] / 255),
  };
}

export class Viewer {
  #previews = new Map();
  #full = null;

  constructor(frame) {
    this.frame = frame;
    this.photo = frame.querySelector(".photo");
    const stage = frame.querySelector(".stage");
    this.zoom = Panzoom(stage, {
      contain: "outside",
      minScale: 1,
      maxScale: 16,
      step: 0.6,
      duration: 0,
      cursor: "grab",
    });
    stage.addEventListener("wheel", this.zoom.zoomWithWheel);
    stage.addEventListener("dblclick", (event) =>
      this.zoom.getScale() > 1.5 ? this.fit() : this.zoom.zoomToPoint(3, event),
    );
    stage.addEventListener("panzoomzoom", ({ detail }) => {
      stage.style.setProperty("--zoom", detail.scale);
      if (detail.scale > 1) this.sharpen();
    });
    frame.querySelector(".retry").onclick = async () => {
      await ask("/session").catch(() => {}); // it may have failed because the session has ended
      this.show(this.id);
    };
  }

  // "loading", "failed", "preview", "sharpening", "blunt" (the full picture failed) or "full"; the style sheet words each.
  set state(state) {
    this.frame.dataset.state = state;
    this.frame.dispatchEvent(new Event("viewed", { bubbles: true }));
  }

  get state() {
    return this.frame.dataset.state;
  }

  get showing() {
    return !["loading", "failed"].includes(this.state);
  }

  async show(id) {
    await this.preview(id);
    this.sharpen();
  }

  async preview(id) {
    this.#stopSharpening();
    this.id = id;
    this.photo.querySelector("img")?.remove(); // the old picture never stands under the new label
    this.state = "loading";
    const preview = this.#previews.get(id) ?? (await previews.get(id)) ?? (await fetchPreview(id));
    if (this.id !== id) return;
    if (!preview) return void (this.state = "failed");
    this.#previews.set(id, preview);
    previews.delete(id); // an image can be in one frame only
    this.#arrange(preview);
    this.#place(preview.image);
    this.fit();
  }

  async sharpen() {
    if (this.state !== "preview") return;
    const [image, arrives] = fetchPicture(this.id, "full");
    this.#full = image;
    this.state = "sharpening";
    const arrived = await arrives;
    if (this.#full !== image) return;
    this.#full = null;
    if (arrived) this.#place(image);
    else this.state = "blunt";
  }

  #stopSharpening() {
    this.#full?.removeAttribute("src"); // frees a slow line
    this.#full = null;
  }

  #place(image) {
    this.photo.querySelector("img")?.remove();
    this.photo.prepend(image);
    this.state = image.dataset.size;
  }

  #arrange({ image, shape }) {
    const {
      across: [left, right],
      down: [top, bottom],
      green: [low, high],
    } = shape;
    const box = {
      aspect: image.naturalWidth / image.naturalHeight,
      x: (left + right) / 2,
      y: (top + bottom) / 2,
      width: right - left,
      height: bottom - top,
    };
    for (const [name, value] of Object.entries(box)) this.photo.style.setProperty(`--${name}`, value);
    const gain = 0.8 / Math.max(high - low, 0.2);
    this.frame
      .querySelector("feColorMatrix")
      .setAttribute("values", `0 ${gain} 0 0 ${0.1 - gain * low} `.repeat(3) + "0 0 0 1 0");
  }

  adjust({ redFree, brightness, contrast }) {
    const green = redFree ? `url(#${this.frame.querySelector("filter").id})` : "";
    this.photo.style.setProperty("--look", `${green} brightness(${2 ** brightness}) contrast(${2 ** contrast})`);
  }

  fit() {
    this.zoom.reset({ animate: false });
  }

  scale(factor) {
    this.zoom.zoom(this.zoom.getScale() * factor);
    requestAnimationFrame(() => this.pan(0, 0)); // back within the frame, once the new size is drawn
  }

  pan(x, y) {
    this.zoom.pan(x / this.zoom.getScale(), y / this.zoom.getScale(), { relative: true });
  }

  close() {
    this.#stopSharpening();
    this.id = null;
    this.zoom.destroy();
  }
}
