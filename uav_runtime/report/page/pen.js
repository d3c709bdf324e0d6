// Lines, shapes and labels on a canvas.

export const INK = "#1b1f23";
const CROWDED_PX2 = 2000; // with less of the map than this for each marker, they shrink to dots

export const isCrowded = (markers, view) => markers.length * CROWDED_PX2 > view.width * view.height;

export function stroke(pen, path, colour, width, dash = []) {
  Object.assign(pen, {
    strokeStyle: colour,
    lineWidth: width,
    lineJoin: "round",
    lineCap: dash.length ? "butt" : "round",
  });
  pen.setLineDash(dash);
  pen.stroke(path);
}

// Crowds of points are drawn as squares, which is many times quicker than any path.
export function squares(pen, points, colour, size) {
  pen.fillStyle = colour;
  for (const [x, y] of points) pen.fillRect(Math.round(x - size / 2), Math.round(y - size / 2), size, size);
}

export function marker(pen, path, colour, edge) {
  pen.fillStyle = colour;
  pen.fill(path);
  stroke(pen, path, edge, 1.3);
}

export function circle(x, y, radius) {
  const path = new Path2D();
  path.arc(x, y, radius, 0, 2 * Math.PI);
  return path;
}

// Remembers where something has been drawn, so that ten hours of track cost no more than the pixels they cover.
export class Grid {
  constructor(view, cellPx) {
    this.cellPx = cellPx;
    this.columns = Math.ceil(view.width / cellPx);
    this.rows = Math.ceil(view.height / cellPx);
    this.taken = new Uint8Array(this.columns * this.rows);
  }

  // Whether the point is in view and the first in its cell.
  claim(x, y) {
    const column = Math.floor(x / this.cellPx);
    const row = Math.floor(y / this.cellPx);
    if (!(column >= 0 && row >= 0 && column < this.columns && row < this.rows)) return false;
    const cell = row * this.columns + column;
    return !this.taken[cell] && (this.taken[cell] = 1);
  }
}

// Leaves out points close to the last one drawn, but never a line's ends.
export function pathOf(view, xy, closePx = 1) {
  const path = new Path2D();
  let [lastX, lastY] = [view.x(xy[0]), view.y(xy[1])];
  path.moveTo(lastX, lastY);
  for (let i = 0; i < xy.length; i += 2) {
    const x = view.x(xy[i]);
    const y = view.y(xy[i + 1]);
    if (i === xy.length - 2 || Math.abs(x - lastX) + Math.abs(y - lastY) > closePx) {
      [lastX, lastY] = [x, y];
      path.lineTo(x + 0.01, y);
    }
  }
  return path;
}

export function outlineOf(view, rings) {
  const outline = new Path2D();
  for (const xy of rings) {
    const ring = pathOf(view, xy);
    ring.closePath();
    outline.addPath(ring);
  }
  return outline;
}

export function fill(pen, path, colour) {
  pen.fillStyle = colour;
  pen.fill(path, "evenodd");
}

// With a pale edge, and no box that could cover a gap.
export function label(pen, text, x, y, colour = INK, edge = "#ffffffe0") {
  Object.assign(pen, { fillStyle: colour, strokeStyle: edge, lineWidth: 3.5, lineJoin: "round" });
  pen.setLineDash([]);
  pen.strokeText(text, x, y);
  pen.fillText(text, x, y);
}
