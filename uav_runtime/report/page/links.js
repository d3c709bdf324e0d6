// The layer of where a radio is good, weak or dead: LTE's squares, or Wi-Fi's rings around the base.

import { circle, squares, stroke } from "./pen.js";

const LINK_CELL_M = 30; // as in routing/link_map/cells.py
export const LINK_STATES = {
  good: ["good", "#cfe3f5"],
  up: ["up, rate unknown", "#e4e0ee"],
  weak: ["under 3 Mbit/s", "#f3e29a"],
  dead: ["dead", "#dc8fd0"],
};

// Later sections go on top, so a place shows as it last was. A first, wider coat fills the ground between lanes.
export function paintLinks(pen, view, sections, link) {
  const cellPx = LINK_CELL_M / view.metresPerPx();
  const places = [...sections].sort((a, b) => a.when[0] - b.when[0]).flatMap((section) => section.links);
  for (const coatPx of [2.4 * cellPx, cellPx]) {
    for (const { xy, ringM, state } of places.filter((place) => place.link === link)) {
      const [x, y, colour] = [view.x(xy[0]), view.y(xy[1]), LINK_STATES[state][1]];
      if (ringM) stroke(pen, circle(x, y, ringM / view.metresPerPx()), colour, cellPx + 1);
      else squares(pen, [[x, y]], colour, Math.ceil(coatPx) + 1);
    }
  }
}
