// The key to the map.

import { el, penFor } from "./dom.js";
import { LINK_STATES } from "./links.js";
import { FIND_STYLES, droneMarker, findMarker } from "./markers.js";
import { COLOURINGS, EXAMINED, GAPS, ROUTES, TRACK, TRAIL_PX, cross, hatchingFor, strokeGap } from "./paint.js";
import { INK, fill, marker, stroke } from "./pen.js";

const PATCH = new Path2D("M4 4h22v12h-22z");
const LINE = new Path2D("M3 10h24");

function swatch(draw) {
  const canvas = el("canvas", "swatch");
  draw(penFor(canvas, { width: 30, height: 20 }, 3));
  return canvas;
}

export function gapSwatch(kind) {
  return swatch((pen) => {
    if (GAPS[kind]?.fill) marker(pen, PATCH, GAPS[kind].fill, GAPS[kind].colour);
    else if (GAPS[kind]) strokeGap(pen, LINE, GAPS[kind]);
    if (kind === "missed") cross(pen, 15, 10);
  });
}

const entry = (name, draw) => el("span", "", swatch(draw), name);
const group = (name, ...entries) => el("div", "key", name && el("b", "", name), ...entries);
const patch = ([name, colour]) => entry(name, (pen) => fill(pen, PATCH, colour));
const gap = (kind) => el("span", "", gapSwatch(kind), GAPS[kind].name.toLowerCase());
const find = (style) => entry(FIND_STYLES[style].name, (pen) => findMarker(pen, 18, 10, style));

export const shortLegend = () =>
  group("", patch(["examined", EXAMINED]), gap("unexamined"), ...["kept", "unread", "unjudged"].map(find));

export function legend({ colouring, link }) {
  const trail = ([name, colour]) => entry(name, (pen) => stroke(pen, LINE, colour, TRAIL_PX));
  const hatched = entry("provisionally", (pen) => fill(pen, PATCH, hatchingFor(pen)));
  const provisional = entry("provisional", (pen) => findMarker(pen, 18, 10, "unjudged", "provisional"));
  const drones = [false, true].map((silent) =>
    entry(silent ? "silent" : "last position", (pen) => droneMarker(pen, 18, 10, silent)),
  );
  return [
    group("Finds", ...Object.keys(FIND_STYLES).map(find), provisional),
    group("Examined", patch(["pictures' footprints", EXAMINED]), hatched, ...COLOURINGS[colouring].map(trail)),
    group("Not examined", ...Object.keys(GAPS).reverse().map(gap)),
    group(
      "Drones",
      ...drones,
      entry("flown track", (pen) => stroke(pen, LINE, TRACK, 1)),
    ),
    group(
      "Search area",
      entry("its edge", (pen) => stroke(pen, PATCH, INK, 1.5)),
    ),
    link && group(ROUTES[link][0], ...Object.values(LINK_STATES).map(patch)),
  ];
}
