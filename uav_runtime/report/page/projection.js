// From degrees to the map's plane, and from there to pixels.

const METRES_PER_DEG = 111195;
const RADIANS = Math.PI / 180;

// Mercator, with y growing southward. x counts degrees from the first point seen, so the date line splits nothing.
export const projection = {
  origin: null,
  x(lon) {
    this.origin ??= lon;
    return ((lon - this.origin + 540) % 360) - 180;
  },
  y: (lat) => -Math.atanh(Math.sin(Math.max(-89, Math.min(89, lat)) * RADIANS)) / RADIANS,
  lat: (y) => Math.atan(Math.sinh(-y * RADIANS)) / RADIANS,
  point(x, y) {
    return [((x + this.origin + 540) % 360) - 180, this.lat(y)];
  },
};

// A projected line, named `xy` throughout, is one flat list: x, y, x, y and so on.
export const projectPoint = (point) => (point ? [projection.x(point[0]), projection.y(point[1])] : []);
export const projectLine = (points) => points.flatMap(projectPoint);

export function projectSteps(steps) {
  const xy = new Float64Array(steps.length);
  for (let i = 0, lon = 0, lat = 0; i < steps.length; i += 2) {
    xy[i] = projection.x((lon += steps[i]) / 1e6);
    xy[i + 1] = projection.y((lat += steps[i + 1]) / 1e6);
  }
  return xy;
}

export function boundsOf(lines) {
  let [left, top, right, bottom] = [Infinity, Infinity, -Infinity, -Infinity];
  for (const xy of lines) {
    for (let i = 0; i < xy.length; i += 2) {
      left = Math.min(left, xy[i]);
      right = Math.max(right, xy[i]);
      top = Math.min(top, xy[i + 1]);
      bottom = Math.max(bottom, xy[i + 1]);
    }
  }
  return [left, top, right, bottom];
}

export const pixelsPerDegree = (pixelsPerMetre) => pixelsPerMetre * METRES_PER_DEG;

// Turns a plane's points into pixels, and with `at` back again. On the map, `scale` is in pixels a degree.
export class View {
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

  // Whether any of the box is in view, or within so many pixels of it.
  shows([left, top, right, bottom], px = 9) {
    return (
      this.x(right) > -px && this.x(left) < this.width + px && this.y(bottom) > -px && this.y(top) < this.height + px
    );
  }

  pan(dx, dy) {
    this.centreX -= dx / this.scale;
    this.centreY -= dy / this.scale;
  }

  // What is at the pixel stays there.
  zoomTo(scale, x = this.width / 2, y = this.height / 2) {
    const [atX, atY] = this.at(x, y);
    this.scale = scale;
    this.pan(x - this.x(atX), y - this.y(atY));
  }

  fit([left, top, right, bottom], mostScale, marginPx) {
    const [width, height] = [this.width, this.height].map((px) => Math.max(px - 2 * marginPx, 1));
    const scale = Math.min(width / (right - left), height / (bottom - top), mostScale);
    Object.assign(this, { centreX: (left + right) / 2, centreY: (top + bottom) / 2, scale });
  }
}
