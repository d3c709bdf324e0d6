// Draws the ground, the tracks and the gaps. What is examined has solid lines in cool colours; gaps differ in pattern too.

import { el } from "./dom.js";
import { paintLinks } from "./links.js";
import { Grid, INK, fill, isCrowded, outlineOf, pathOf, squares, stroke } from "./pen.js";
import { boundsOf } from "./projection.js";

export const TRACK = "#b4bac3";
export const MISSED = "#d55e00";
export const ROUTES = { local: ["on board", "#332288"], wifi: ["Wi-Fi", "#56b4e9"], lte: ["LTE", "#009e73"] };
const RAMP = ["#7fcdbb", "#2fa0c4", "#225ea8", "#081d58"];
const signalColours = (weak, good) => [
  ["unknown", "#b9a6d1"],
  ["link down", RAMP[3]],
  [`under −${weak} dBm`, RAMP[2]],
  [`to −${good} dBm`, RAMP[1]],
  ["stronger", RAMP[0]],
];
export const COLOURINGS = {
  route: Object.values(ROUTES),
  latency: ["to 0.25 s", "to 1 s", "to 4 s", "longer"].map((name, index) => [name, RAMP[index]]),
  wifi: signalColours(80, 67),
  lte: signalColours(110, 95),
};
export const GAPS = {
  no_pictures: { name: "Flown with no pictures", colour: "#6b7280", width: 1.8, dash: [7, 4] },
  no_record: { name: "Track unknown", colour: MISSED, width: 3, dash: [3, 4] },
  lost: { name: "Records missing", colour: "#a3306f", width: 3, dash: [9, 3, 2, 3] },
  missed: { name: "Pictures missed", colour: MISSED, width: 2.5, dash: [] },
  unexamined: { name: "Ground not examined", colour: MISSED, width: 1.2, dash: [], fill: "#fbd9c3" },
};
export const EXAMINED = "#d5ebdc";
const EXAMINED_OVER_TILES = "#6fd394";
const HATCHED = "#7fb893";
export const TRAIL_PX = 3;
const CROSSES_APART_PX = 14;

export const strokeGap = (pen, path, { colour, width, dash }) => stroke(pen, path, colour, width, dash);

export function cross(pen, x, y) {
  const path = new Path2D(`M${x - 4} ${y - 4}l8 8m0 -8l-8 8`);
  stroke(pen, path, "#fff", 4.5);
  stroke(pen, path, MISSED, 2.6);
}

// Of provisional ground.
export function hatchingFor(pen) {
  const tile = Object.assign(el("canvas"), { width: 8, height: 8 });
  stroke(tile.getContext("2d"), new Path2D("M-1 5l6 -6M3 9l6 -6"), HATCHED, 1.2);
  return pen.createPattern(tile, "repeat");
}

// A piece is outlined too, so that the smallest shows.
function paintGround(pen, view, sections, shown, { link, overTiles }) {
  const hatching = hatchingFor(pen);
  const pieces = shown.gaps
    .filter((gap) => gap.rings && view.shows(gap.bounds))
    .map(({ rings }) => outlineOf(view, rings));
  for (const { provisional } of sections) fill(pen, outlineOf(view, provisional), hatching);
  for (const { examined } of sections) fill(pen, outlineOf(view, examined), overTiles ? EXAMINED_OVER_TILES : EXAMINED);
  if (link) paintLinks(pen, view, shown.sections, link);
  for (const path of pieces) fill(pen, path, GAPS.unexamined.fill);
  if (overTiles) {
    // Thinned all at once, so that ground which two sections show is no darker.
    Object.assign(pen, { globalCompositeOperation: "destination-out", fillStyle: "#00000090" });
    pen.fillRect(0, 0, view.width, view.height);
    pen.globalCompositeOperation = "source-over";
  }
  for (const path of pieces) strokeGap(pen, path, GAPS.unexamined);
  stroke(pen, outlineOf(view, shown.area), "#fff", 4);
  stroke(pen, outlineOf(view, shown.area), INK, 1.5);
}

// Each examined picture is drawn half way to the neighbours it is joined to.
function paintTrails(pen, view, sections, colouring) {
  const colours = COLOURINGS[colouring].map(([, colour]) => colour);
  const grid = new Grid(view, 2);
  const dots = [];
  for (const { trail } of sections) {
    const { xy, joined, route } = trail;
    const classes = trail[colouring];
    const paths = [];
    for (let i = 0; i < route.length; i++) {
      if (route[i] === "-") continue;
      const before = joined[i] === "1" && i > 0 ? i - 1 : i;
      const after = joined[i + 1] === "1" ? i + 1 : i;
      const x = view.x(xy[2 * i]);
      const y = view.y(xy[2 * i + 1]);
      const x0 = (x + view.x(xy[2 * before])) / 2;
      const y0 = (y + view.y(xy[2 * before + 1])) / 2;
      const x1 = (x + view.x(xy[2 * after])) / 2;
      const y1 = (y + view.y(xy[2 * after + 1])) / 2;
      if (Math.abs(x1 - x0) + Math.abs(y1 - y0) < 2) {
        if (grid.claim(x, y)) (dots[classes[i]] ??= []).push([x, y]);
        continue;
      }
      const path = (paths[classes[i]] ??= new Path2D());
      path.moveTo(x0, y0);
      path.lineTo(x, y);
      path.lineTo(x1 + 0.01, y1);
    }
    paths.forEach((path, index) => stroke(pen, path, colours[index], TRAIL_PX));
  }
  dots.forEach((points, index) => squares(pen, points, colours[index], TRAIL_PX));
}

// The lines and crosses to draw for the gaps in view. A gap is left out only where another of its kind already shows.
function layOutGaps(view, gaps) {
  const [lines, crosses] = [[], []];
  for (const [kind, style] of Object.entries(GAPS)) {
    const [dots, marks] = [new Grid(view, 2), new Grid(view, 2)];
    for (const { xy } of gaps.filter((gap) => gap.kind === kind && gap.point && !gap.rings)) {
      const bounds = boundsOf([xy]);
      if (!view.shows(bounds)) continue;
      const spanPx = (bounds[2] - bounds[0] + bounds[3] - bounds[1]) * view.scale;
      if (spanPx > 2 || dots.claim(view.x(xy[0]), view.y(xy[1]))) lines.push([pathOf(view, xy), style]);
      if (kind !== "missed" && !(kind === "lost" && spanPx < CROSSES_APART_PX)) continue;
      let last = null;
      for (let i = xy.length > 4 ? 2 : 0; i < xy.length; i += 2) {
        const at = [view.x(xy[i]), view.y(xy[i + 1])];
        if (last && (i === xy.length - 2 || Math.hypot(at[0] - last[0], at[1] - last[1]) < CROSSES_APART_PX)) continue;
        if (marks.claim(...(last = at))) crosses.push(at);
      }
    }
  }
  return { lines, crosses };
}

// `layers` has the trails' `colouring`, the `link` whose map is wanted, and whether this lies `overTiles`.
export function paintMap(pen, view, shown, layers) {
  const sections = shown.sections.filter((section) => view.shows(section.bounds));
  paintGround(pen, view, sections, shown, layers);
  for (const section of sections) for (const xy of section.track) stroke(pen, pathOf(view, xy, 3), TRACK, 1);
  paintTrails(pen, view, sections, layers.colouring);
  const { lines, crosses } = layOutGaps(view, shown.gaps);
  // Gaps go on top, with a white edge that sets them off from the examined track.
  for (const [path, style] of lines) stroke(pen, path, "#fff", style.width + 2, style.dash);
  for (const line of lines) strokeGap(pen, ...line);
  if (isCrowded(crosses, view)) squares(pen, crosses, MISSED, 3);
  else for (const at of crosses) cross(pen, ...at);
}
