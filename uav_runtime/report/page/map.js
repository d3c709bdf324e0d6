// The map's viewport: panning, zooming, picking and the scale bar.

const PICK_PX = 12; // how near a click must be to what it picks
const CLICK_PX = 5; // a pointer that moved further was dragging
const REPAINT_MS = 120; // after the map has stopped moving
const pixelsPerDegree = (pixelsPerMetre) => pixelsPerMetre * METRES_PER_DEG;

// Turns projected points into pixels, and with `at` back again. `scale` is in pixels a degree.
class View {
  constructor(values) {
    Object.assign(this, { centreX: 0, centreY: 0, scale: pixelsPerDegree(1), width: 1, height: 1 }, values);
  }

  x(x) {
    return (x - this.centreX) * this.scale + this.width / 2;
  }

  y(y) {
    return (y - this.centreY) * this.scale + this.height / 2;
  }

  at(x, y) {
    return [this.centreX + (x - this.width / 2) / this.scale, this.centreY + (y - this.height / 2) / this.scale];
  }

  metresPerPx() {
    return (METRES_PER_DEG * Math.cos(projection.lat(this.centreY) * RADIANS)) / this.scale;
  }

  shows([left, top, right, bottom]) {
    return this.x(right) > -9 && this.x(left) < this.width + 9 && this.y(bottom) > -9 && this.y(top) < this.height + 9;
  }
}

class SearchMap {
  view = new View();
  shown = { sections: [], drones: [], area: [], gaps: [], finds: [] };
  colouring = "route";
  chosen = null;
  following = true; // everything is kept in view until the operator moves the map
  #base = el("canvas"); // the painted map; painting is slow, so this is slid and stretched while the map moves
  #baseView = null;
  #timer = 0;
  #pointers = new Map();
  #draggedPx = 0;

  constructor(canvas, onPick) {
    this.canvas = canvas;
    const resized = () => canvas.clientWidth !== this.view.width || canvas.clientHeight !== this.view.height;
    new ResizeObserver(() => (!this.#baseView || resized()) && this.paint()).observe(canvas);
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.#pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
      this.#draggedPx = 0;
    };
    canvas.onpointermove = (event) => this.#pointerMoved(event.pointerId, event.offsetX, event.offsetY);
    canvas.onpointerup = canvas.onpointercancel = (event) => this.#pointers.delete(event.pointerId);
    canvas.onclick = (event) => this.#draggedPx < CLICK_PX && onPick(this.#nearest(event.offsetX, event.offsetY));
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.zoom(2 ** (-event.deltaY / (event.deltaMode ? 8 : 250)), event.offsetX, event.offsetY);
    };
    canvas.onkeydown = (event) => {
      const step = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] }[event.key];
      const factor = { "+": 2, "=": 2, "-": 0.5 }[event.key];
      if (event.ctrlKey || event.metaKey || event.altKey || !(step || factor)) return;
      event.preventDefault();
      step ? this.pan(...step) : this.zoom(factor);
    };
  }

  pan(dx, dy) {
    this.view.centreX -= dx / this.view.scale;
    this.view.centreY -= dy / this.view.scale;
    this.following = false;
    this.overlay();
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.paint(), REPAINT_MS);
  }

  zoom(factor, x = this.view.width / 2, y = this.view.height / 2) {
    const view = this.view;
    const [atX, atY] = view.at(x, y);
    view.scale = Math.max(1, Math.min(pixelsPerDegree(30), view.scale * factor));
    this.pan(x - view.x(atX), y - view.y(atY));
  }

  goTo(xy) {
    this.following = false;
    this.#fit(boundsOf([xy]), Math.max(this.view.scale, pixelsPerDegree(1)));
    this.paint();
  }

  paint() {
    const { canvas, view, shown } = this;
    Object.assign(view, { width: canvas.clientWidth || 1, height: canvas.clientHeight || 1 });
    const corners = shown.sections.map((section) => section.bounds).filter((bounds) => isFinite(bounds[0]));
    const flown = corners.length ? corners : shown.drones.map((drone) => drone.xy);
    const bounds = boundsOf([...flown, ...shown.area, ...shown.finds.map((find) => find.xy)]);
    const placed = isFinite(bounds[0]);
    $("empty").hidden = placed;
    $("scale").hidden = $("pointer").hidden = !placed;
    if (this.following && placed) this.#fit(bounds, pixelsPerDegree(3));
    for (const each of [canvas, this.#base]) {
      each.width = Math.ceil(view.width * devicePixelRatio);
      each.height = Math.ceil(view.height * devicePixelRatio);
      each.getContext("2d").scale(devicePixelRatio, devicePixelRatio);
    }
    paintMap(this.#base.getContext("2d"), view, shown, this.colouring);
    this.#baseView = new View(view);
    this.overlay();
  }

  overlay() {
    const { view } = this;
    const pen = this.canvas.getContext("2d");
    const base = this.#baseView;
    const [left, top] = base.at(0, 0);
    const stretch = view.scale / base.scale;
    pen.clearRect(0, 0, view.width, view.height);
    pen.drawImage(this.#base, view.x(left), view.y(top), base.width * stretch, base.height * stretch);
    paintOverlay(pen, view, this.shown.drones, this.chosen);
    const metresPerPx = view.metresPerPx();
    const decade = 10 ** Math.floor(Math.log10(metresPerPx * 160));
    const metres = decade * ([5, 2].find((step) => step * decade <= metresPerPx * 160) ?? 1);
    $("scale").textContent = distance(metres);
    $("scale").style.width = `${metres / metresPerPx}px`;
  }

  #fit([left, top, right, bottom], maxScale) {
    const view = this.view;
    const fits = Math.min((view.width - 70) / (right - left), (view.height - 70) / (bottom - top), maxScale);
    Object.assign(view, { centreX: (left + right) / 2, centreY: (top + bottom) / 2, scale: Math.max(fits, 1) });
  }

  #pointerMoved(id, x, y) {
    $("pointer").textContent = `North is up · ${place(projection.point(...this.view.at(x, y)))}`;
    if (!this.#pointers.has(id)) return;
    const [lastX, lastY] = this.#pointers.get(id);
    const other = [...this.#pointers].find(([each]) => each !== id)?.[1];
    this.#pointers.set(id, [x, y]);
    this.#draggedPx += Math.hypot(x - lastX, y - lastY);
    if (!other) return this.pan(x - lastX, y - lastY);
    const apart = (fromX, fromY) => Math.max(Math.hypot(fromX - other[0], fromY - other[1]), 1);
    this.zoom(apart(x, y) / apart(lastX, lastY), ...other);
  }

  // The find under the pointer, or else the gap. Of finds at one spot, it is the one with the best score.
  #nearest(x, y) {
    for (const items of [this.shown.finds, this.shown.gaps]) {
      let [best, bestPx] = [null, PICK_PX];
      for (const item of items) {
        const px = this.#distancePx(item.xy, x, y);
        if (px < bestPx || (px === bestPx && item.score > best?.score)) [best, bestPx] = [item, px];
      }
      if (best) return best;
    }
    return null;
  }

  #distancePx(xy, x, y) {
    const [atX, atY] = this.view.at(x, y);
    let least = Infinity;
    for (let i = 0; i < xy.length; i += 2) {
      const [toX, toY] = [atX - xy[i], atY - xy[i + 1]];
      const [legX, legY] = [(xy[i + 2] ?? xy[i]) - xy[i], (xy[i + 3] ?? xy[i + 1]) - xy[i + 1]];
      const along = Math.max(0, Math.min(1, (toX * legX + toY * legY) / (legX ** 2 + legY ** 2) || 0));
      least = Math.min(least, Math.hypot(toX - along * legX, toY - along * legY));
    }
    return least * this.view.scale;
  }
}
