// The team's own base map, in web Mercator tiles.

import { projection } from "./projection.js";

const TILE_PX = 256;
const MOST_HELD = 500;
const MOST_IN_VIEW = 200;
const RETRY_MS = 30000;

export class Tiles {
  #held = new Map(); // the latest used is last

  // `source` is as the edge's /tiles gives it.
  constructor(source, onLoad) {
    Object.assign(this, { source, onLoad });
  }

  // Draws those that are here, and asks for the rest unless the map is `moving`. Gives a promise for each.
  paint(pen, view, moving = false) {
    const { min_zoom: least, max_zoom: most } = this.source;
    const zoom = Math.max(least, Math.min(most, Math.round(Math.log2((view.scale * 360) / TILE_PX))));
    const [count, west] = [2 ** zoom, -180 - projection.origin];
    const side = 360 / count;
    const indices = ([x, y]) => [Math.floor((x - west) / side), Math.floor((y + 180) / side)];
    const [[left, top], [right, bottom]] = [view.at(0, 0), view.at(view.width, view.height)].map(indices);
    if ((right - left + 1) * (bottom - top + 1) > MOST_IN_VIEW) return [];
    const loading = [];
    for (let row = Math.max(top, 0); row <= Math.min(bottom, count - 1); row++) {
      for (let column = left; column <= right; column++) {
        const wrapped = ((column % count) + count) % count;
        if (!moving) loading.push(this.#load(zoom, wrapped, row));
        const [x0, x1] = [column, column + 1].map((each) => Math.round(view.x(west + each * side)));
        const [y0, y1] = [row, row + 1].map((each) => Math.round(view.y(each * side - 180)));
        this.#draw(pen, zoom, wrapped, row, [x0, y0, x1 - x0, y1 - y0]);
      }
    }
    return loading;
  }

  // A part of a coarser tile stands in for one that has not come.
  #draw(pen, zoom, column, row, target) {
    for (let up = 0; up <= zoom; up++) {
      const { image } = this.#held.get(`${zoom - up}/${column >> up}/${row >> up}`) ?? {};
      if (!image?.naturalWidth || !image.complete) continue;
      const px = image.naturalWidth / 2 ** up;
      return pen.drawImage(image, (column % 2 ** up) * px, (row % 2 ** up) * px, px, px, ...target);
    }
  }

  #load(z, x, y) {
    const key = `${z}/${x}/${y}`;
    let tile = this.#held.get(key);
    if (!tile || tile.failedAt < Date.now() - RETRY_MS) {
      const src = this.source.url.replace(/{([zxy])}/g, (_, name) => ({ z, x, y })[name]);
      tile = { image: Object.assign(new Image(), { referrerPolicy: "no-referrer", src }) };
      tile.done = tile.image.decode().then(this.onLoad, () => (tile.failedAt = Date.now()));
    }
    this.#held.delete(key);
    this.#held.set(key, tile);
    if (this.#held.size > MOST_HELD) this.#held.delete(this.#held.keys().next().value);
    return tile.done;
  }
}
