// Zoom and pan of a photograph: wheel, drag, pinch and double click.
export class Viewer {
  constructor(frame, stage, photo) {
    Object.assign(this, { frame, stage, photo, x: 0, y: 0, zoom: 1 });
    const pointers = new Map();
    const inFrame = ({ clientX, clientY }) => {
      const box = frame.getBoundingClientRect();
      return [clientX - box.left, clientY - box.top];
    };
    frame.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.scale(Math.exp(-event.deltaY / 400), ...inFrame(event));
    });
    frame.addEventListener("dblclick", (event) =>
      this.zoom > 1.5 * this.fitted ? this.fit() : this.scale(3, ...inFrame(event)),
    );
    frame.addEventListener("pointerdown", (event) => {
      frame.setPointerCapture(event.pointerId);
      pointers.set(event.pointerId, inFrame(event));
    });
    frame.addEventListener("pointermove", (event) => {
      const from = pointers.get(event.pointerId);
      if (!from) return;
      const to = inFrame(event);
      pointers.set(event.pointerId, to);
      const other = [...pointers.values()].find((place) => place !== to);
      const reach = ([x, y]) => Math.hypot(x - other[0], y - other[1]) || 1;
      if (other) this.scale(reach(to) / reach(from), ...other);
      else this.pan(to[0] - from[0], to[1] - from[1]);
    });
    frame.addEventListener("lostpointercapture", (event) => pointers.delete(event.pointerId));
    photo.addEventListener("load", () => this.fit());
    new ResizeObserver(() => this.fit()).observe(frame);
  }

  get fitted() {
    return Math.min(this.frame.clientWidth / this.photo.naturalWidth, this.frame.clientHeight / this.photo.naturalHeight);
  }

  fit() {
    if (!this.photo.naturalWidth) return;
    this.zoom = this.fitted;
    this.pan(0, 0);
  }

  scale(factor, x = this.frame.clientWidth / 2, y = this.frame.clientHeight / 2) {
    const change = Math.min(Math.max(this.zoom * factor, this.fitted), Math.max(4, 6 * this.fitted)) / this.zoom;
    this.zoom *= change;
    this.pan((this.x - x) * (change - 1), (this.y - y) * (change - 1));
  }

  // The photograph cannot be dragged out of sight, and is centred where it is smaller than the frame.
  pan(dx, dy) {
    const within = (place, spare) => (spare >= 0 ? spare / 2 : Math.min(0, Math.max(spare, place)));
    this.x = within(this.x + dx, this.frame.clientWidth - this.zoom * this.photo.naturalWidth);
    this.y = within(this.y + dy, this.frame.clientHeight - this.zoom * this.photo.naturalHeight);
    this.stage.style.transform = `translate(${this.x}px, ${this.y}px) scale(${this.zoom})`;
    this.stage.style.setProperty("--zoom", this.zoom);
  }
}
