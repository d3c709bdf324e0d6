// Draws what lies over the ground: finds, drones, and whatever is chosen.

import { Grid, INK, circle, fill, isCrowded, label, marker, pathOf, squares, stroke } from "./pen.js";
import { sum } from "./text.js";

const FONT = "600 12px system-ui, sans-serif";
const APART_PX = 12; // Finds that are closer share a marker.
const MOST_LABELS = 400;
const MOST_COVERED = 2000; // With more finds than this under others, numbers would mislead.
const SILENT = "#b3261e";

// Where they overlap, the earlier shows. They differ in shape or size too, for paper.
export const FIND_STYLES = {
  kept: { name: "kept", colour: "#c2185b" },
  unread: { name: "new", colour: "#ff9100" },
  unjudged: { name: "not judged", colour: "#f0e442" },
  dismissed: { name: "dismissed", colour: "#c3c8cf" },
};

const styleOf = ({ verdict, unread }) => verdict ?? (unread ? "unread" : "unjudged");

const overlap = (a, b) => a[0] < b[2] && a[2] > b[0] && a[1] < b[3] && a[3] > b[1]; // each is left, top, right, bottom

// One that only light copies show is a ring.
export function findMarker(pen, x, y, style, standing = "final") {
  const { colour } = FIND_STYLES[style];
  if (style === "unread") fill(pen, circle(x, y, 11), `${colour}55`);
  if (style === "kept") marker(pen, new Path2D(`M${x - 6.5} ${y - 6.5}h13v13h-13z`), colour, "#fff");
  else marker(pen, circle(x, y, style === "dismissed" ? 4 : 5.5), colour, INK);
  if (standing !== "final") marker(pen, circle(x, y, 2.2), "#fff", INK);
}

export function droneMarker(pen, x, y, silent) {
  const diamond = new Path2D(`M${x} ${y - 9}l9 9l-9 9l-9 -9z`);
  marker(pen, diamond, silent ? "#fff" : INK, "#fff");
  if (silent) stroke(pen, diamond, SILENT, 3);
}

// A spot for each marker to draw, with the find that it shows and how many others it covers.
function spotsOf(view, finds) {
  const byStyle = Object.fromEntries(Object.keys(FIND_STYLES).map((style) => [style, []]));
  for (const find of finds) if (find.point) byStyle[styleOf(find)].push(find);
  const spots = new Map();
  for (const [style, its] of Object.entries(byStyle)) {
    for (const find of its) {
      const [x, y] = [view.x(find.xy[0]), view.y(find.xy[1])];
      if (x < -9 || y < -9 || x > view.width + 9 || y > view.height + 9) continue;
      const cell = Math.floor(x / APART_PX + 1) * 4096 + Math.floor(y / APART_PX + 1);
      spots.has(cell) ? spots.get(cell).others++ : spots.set(cell, { x, y, find, style, others: 0 });
    }
  }
  return [...spots.values()];
}

// Each number goes on the first side of its marker that is free, if any is.
function paintNumbers(pen, view, spots, taken) {
  const boxes = taken.concat(spots.map(({ x, y }) => [x - 5, y - 5, x + 5, y + 5]));
  const isFree = (box) => box[0] > 0 && box[2] < view.width && !boxes.some((other) => overlap(box, other));
  for (const { x, y, find, others, clearPx = 9 } of spots) {
    const text = others ? `${find.number} +${others}` : `${find.number}`;
    const { width } = pen.measureText(text);
    const sides = [
      [x + clearPx, y - 6],
      [x - clearPx - width, y - 6],
      [x - width / 2, y - clearPx - 11],
      [x - width / 2, y + clearPx],
    ];
    const box = sides.map(([left, top]) => [left, top, left + width, top + 12]).find(isFree);
    if (!box) continue;
    boxes.push(box);
    label(pen, text, box[0], box[1] + 10);
  }
}

function paintDots(pen, view, finds, sizePx) {
  const layers = Object.fromEntries(
    ["dismissed", "unjudged", "unread"].map((style) => [style, [new Grid(view, 3), []]]),
  );
  for (const find of finds) {
    const [grid, dots] = layers[styleOf(find)] ?? [];
    const [x, y] = [view.x(find.xy[0]), view.y(find.xy[1])];
    if (grid?.claim(x, y)) dots.push([x, y]);
  }
  for (const [style, [, dots]] of Object.entries(layers)) {
    squares(pen, dots, INK, sizePx + 2);
    squares(pen, dots, FIND_STYLES[style].colour, sizePx);
  }
}

// In a crowd, or to be `quiet`, all but the kept ones shrink to dots. The `chosen` one shows whatever the filter.
function paintFinds(pen, view, finds, taken, { chosen, quiet }) {
  const spots = spotsOf(view, chosen ? finds.filter((find) => find !== chosen) : finds);
  if (chosen) spots.unshift(...spotsOf(view, [chosen]).map((spot) => ({ ...spot, clearPx: 15 })));
  const tooMany = quiet || spots.length > MOST_LABELS || sum(spots.map(({ others }) => others)) > MOST_COVERED;
  const marked =
    tooMany || isCrowded(spots, view) ? spots.filter(({ style, find }) => style === "kept" || find === chosen) : spots;
  if (marked !== spots) paintDots(pen, view, finds, tooMany ? 2 : 4);
  for (const { x, y, find, style } of marked.toReversed()) findMarker(pen, x, y, style, find.standing);
  paintNumbers(pen, view, (tooMany ? marked : spots).slice(0, MOST_LABELS), taken);
}

// A name goes above its drone, and above any other name that is there.
function layOutDrones(pen, view, drones) {
  const laidOut = [];
  for (const drone of drones.filter(({ xy }) => view.shows([...xy, ...xy])).sort((a, b) => a.silent - b.silent)) {
    const [x, y] = [view.x(drone.xy[0]), view.y(drone.xy[1])];
    const { width } = pen.measureText(drone.text);
    const left = x + width + 16 > view.width ? x - width - 4 : x + 4;
    let box = [left - 3, y - 24, left + width + 3, y - 10];
    while (laidOut.some((other) => overlap(box, other.box))) box = [box[0], box[1] - 14, box[2], box[3] - 14];
    laidOut.push({ ...drone, x, y, box });
  }
  return laidOut;
}

// Each drone has its `xy`, the `text` to write by it, and whether it is `silent`.
export function paintMarkers(pen, view, finds, drones, options = {}) {
  pen.font = FONT;
  const laidOut = layOutDrones(pen, view, drones);
  paintFinds(
    pen,
    view,
    finds,
    laidOut.map(({ box }) => box),
    options,
  );
  for (const { x, y, box, text, silent } of laidOut) {
    label(pen, text, box[0] + 3, box[1] + 11, silent ? SILENT : INK);
    droneMarker(pen, x, y, silent);
  }
}

// `sighted` are the places of a find's sightings.
export function paintChosen(pen, view, chosen, sighted) {
  if (!chosen?.point) return;
  if (chosen.xy.length > 2) return stroke(pen, pathOf(view, chosen.xy), "#0b62c455", 14);
  const [x, y] = [view.x(chosen.xy[0]), view.y(chosen.xy[1])];
  if (chosen.errorM) {
    const within = circle(x, y, chosen.errorM / view.metresPerPx());
    fill(pen, within, "#0b62c418");
    stroke(pen, within, "#0b62c4", 1, [4, 3]);
    squares(
      pen,
      sighted.map((xy) => [view.x(xy[0]), view.y(xy[1])]),
      "#0b62c4",
      3,
    );
  }
  stroke(pen, circle(x, y, 11), "#0b62c4", 3);
}
