// Draws the map and its legend. Examined ground has solid lines in cool colours, and gaps differ in pattern too.

const INK = "#1b1f23";
const TRACK = "#b4bac3";
const MISSED = "#d55e00";
const ROUTES = { local: ["on board", "#332288"], wifi: ["Wi-Fi", "#56b4e9"], lte: ["LTE", "#009e73"] };
const RAMP = ["#7fcdbb", "#2fa0c4", "#225ea8", "#081d58"];
const signalColours = (weak, good) => [
  ["unknown", "#b9a6d1"],
  ["link down", RAMP[3]],
  [`under −${weak} dBm`, RAMP[2]],
  [`to −${good} dBm`, RAMP[1]],
  ["stronger", RAMP[0]],
];
const COLOURINGS = {
  route: Object.values(ROUTES),
  latency: ["to 0.25 s", "to 1 s", "to 4 s", "longer"].map((name, index) => [name, RAMP[index]]),
  wifi: signalColours(80, 67),
  lte: signalColours(110, 95),
};
const GAPS = {
  no_pictures: { name: "Flown with no pictures", colour: "#6b7280", width: 1.8, dash: [7, 4] },
  no_record: { name: "Track unknown", colour: MISSED, width: 3, dash: [3, 4] },
  lost: { name: "Records missing", colour: "#a3306f", width: 3, dash: [9, 3, 2, 3] },
  missed: { name: "Pictures missed", colour: MISSED, width: 2.5, dash: [] },
  unexamined: { name: "Ground not examined", colour: MISSED, width: 1.2, dash: [], fill: "#f6b78a" },
};
const EXAMINED = "#e3f1e8";
const HATCHED = "#9cc7ab";
const TRAIL_PX = 4;
const CROSSES_APART_PX = 14;
const FOUND = "#f0e442";
const CROWDED_PX2 = 600; // with less of the map than this for each marker, they shrink to dots

function stroke(pen, path, colour, width, dash = []) {
  Object.assign(pen, { strokeStyle: colour, lineWidth: width, lineJoin: "round", lineCap: dash.length ? "butt" : "round" });
  pen.setLineDash(dash);
  pen.stroke(path);
}

const strokeGap = (pen, path, { colour, width, dash }) => stroke(pen, path, colour, width, dash);

function cross(pen, x, y) {
  const path = new Path2D(`M${x - 4} ${y - 4}l8 8m0 -8l-8 8`);
  stroke(pen, path, "#fff", 4.5);
  stroke(pen, path, MISSED, 2.6);
}

// Crowds of points are drawn as squares, which is many times quicker than any path.
function squares(pen, points, colour, size) {
  pen.fillStyle = colour;
  for (const [x, y] of points) pen.fillRect(Math.round(x - size / 2), Math.round(y - size / 2), size, size);
}

function marker(pen, path, colour, edge) {
  pen.fillStyle = colour;
  pen.fill(path);
  stroke(pen, path, edge, 1.3);
}

function circle(x, y, radius) {
  const path = new Path2D();
  path.arc(x, y, radius, 0, 2 * Math.PI);
  return path;
}

// One that only light copies show is a ring.
function findMarker(pen, x, y, standing) {
  marker(pen, circle(x, y, 5.5), FOUND, INK);
  if (standing !== "final") marker(pen, circle(x, y, 2.2), "#fff", INK);
}

const droneMarker = (pen, x, y) => marker(pen, new Path2D(`M${x} ${y - 8}l8 8l-8 8l-8 -8z`), INK, "#fff");

// Remembers where something has been drawn, so that ten hours of track cost no more than the pixels they cover.
class Grid {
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
function pathOf(view, xy, closePx = 1) {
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

function outlineOf(view, rings) {
  const outline = new Path2D();
  for (const xy of rings) {
    const ring = pathOf(view, xy);
    ring.closePath();
    outline.addPath(ring);
  }
  return outline;
}

function fill(pen, path, colour) {
  pen.fillStyle = colour;
  pen.fill(path, "evenodd");
}

// Of provisional ground.
function hatchingFor(pen) {
  const tile = Object.assign(el("canvas"), { width: 8, height: 8 });
  stroke(tile.getContext("2d"), new Path2D("M-1 5l6 -6M3 9l6 -6"), HATCHED, 1.2);
  return pen.createPattern(tile, "repeat");
}

// A piece is outlined too, so that the smallest shows.
function paintGround(pen, view, sections, shown) {
  const hatching = hatchingFor(pen);
  for (const { provisional } of sections) fill(pen, outlineOf(view, provisional), hatching);
  for (const { examined } of sections) fill(pen, outlineOf(view, examined), EXAMINED);
  if (shown.link) paintLinks(pen, view, shown.sections, shown.link);
  for (const { rings } of shown.gaps.filter((gap) => gap.rings && view.shows(gap.bounds))) {
    const path = outlineOf(view, rings);
    fill(pen, path, GAPS.unexamined.fill);
    strokeGap(pen, path, GAPS.unexamined);
  }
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

function paintMap(pen, view, shown, colouring) {
  pen.fillStyle = "#fff";
  pen.fillRect(0, 0, view.width, view.height);
  const sections = shown.sections.filter((section) => view.shows(section.bounds));
  paintGround(pen, view, sections, shown);
  for (const section of sections) for (const xy of section.track) stroke(pen, pathOf(view, xy, 3), TRACK, 1);
  paintTrails(pen, view, sections, colouring);
  const grid = new Grid(view, 3);
  const finds = shown.finds.map(({ xy, standing }) => [view.x(xy[0]), view.y(xy[1]), standing]).filter((at) => grid.claim(...at));
  const { lines, crosses } = layOutGaps(view, shown.gaps);
  const crowded = (markers) => markers.length * CROWDED_PX2 > view.width * view.height;
  // Gaps go on top, with a white edge that sets them off from the examined track.
  for (const [path, style] of lines) stroke(pen, path, "#fff", style.width + 2, style.dash);
  if (crowded(finds)) {
    squares(pen, finds, INK, 4);
    squares(pen, finds, FOUND, 2);
  } else for (const at of finds) findMarker(pen, ...at);
  for (const line of lines) strokeGap(pen, ...line);
  if (crowded(crosses)) squares(pen, crosses, MISSED, 3);
  else for (const at of crosses) cross(pen, ...at);
}

function paintOverlay(pen, view, drones, chosen) {
  pen.font = "600 12px system-ui, sans-serif";
  for (const { name, xy } of drones.filter((drone) => drone.fix)) {
    const [x, y] = [view.x(xy[0]), view.y(xy[1])];
    const width = Math.min(pen.measureText(name).width, 200);
    const left = x + width + 16 > view.width && x < view.width ? x - width - 4 : x + 4;
    Object.assign(pen, { fillStyle: INK, strokeStyle: "#ffffffb3", lineWidth: 3, lineJoin: "round" });
    pen.strokeText(name, left, y - 11, 200); // above the track, and with no box that could cover a gap
    pen.fillText(name, left, y - 11, 200);
    droneMarker(pen, x, y);
  }
  if (!chosen?.point) return;
  if (chosen.xy.length > 2) return stroke(pen, pathOf(view, chosen.xy), "#e69f0066", 16);
  const [x, y] = [view.x(chosen.xy[0]), view.y(chosen.xy[1])];
  if (chosen.errorM) {
    const within = circle(x, y, chosen.errorM / view.metresPerPx());
    fill(pen, within, "#f0e44233");
    stroke(pen, within, INK, 1, [4, 3]);
    squares(pen, chosen.sightings.map(({ xy }) => [view.x(xy[0]), view.y(xy[1])]), INK, 4);
  }
  const ring = circle(x, y, 14);
  stroke(pen, ring, "#fff", 6);
  stroke(pen, ring, INK, 2.5);
}

const PATCH = "M4 2h22v12h-22z";

function swatch(draw) {
  const canvas = Object.assign(el("canvas"), { width: 60, height: 32 });
  const pen = canvas.getContext("2d");
  pen.scale(2, 2);
  draw(pen, new Path2D("M3 8h24"));
  return canvas;
}

function gapSwatch(kind) {
  return swatch((pen, line) => {
    if (GAPS[kind]?.fill) marker(pen, new Path2D(PATCH), GAPS[kind].fill, GAPS[kind].colour);
    else if (GAPS[kind]) strokeGap(pen, line, GAPS[kind]);
    if (kind === "missed") cross(pen, 15, 8);
  });
}

function legend(colouring) {
  const entry = (picture, name) => el("span", "", picture, name);
  const line = ([name, colour]) => entry(swatch((pen, path) => stroke(pen, path, colour, TRAIL_PX)), name);
  const gaps = Object.entries(GAPS).map(([kind, { name }]) => entry(gapSwatch(kind), name.toLowerCase()));
  const ground = entry(swatch((pen) => fill(pen, new Path2D(PATCH), EXAMINED)), "ground");
  const provisional = entry(swatch((pen) => fill(pen, new Path2D(PATCH), hatchingFor(pen))), "provisionally");
  const found = (standing, name) => entry(swatch((pen) => findMarker(pen, 20, 8, standing)), name);
  const finds = [found("final", "find"), found("provisional", "provisional find")];
  const drone = entry(swatch((pen) => droneMarker(pen, 20, 8)), "last position");
  return [
    el("div", "", el("b", "", "Examined:"), ground, provisional, ...COLOURINGS[colouring].map(line)),
    el("div", "", el("b", "", "Not examined:"), ...gaps.reverse()),
    el("div", "", ...finds, drone, entry(swatch((pen, path) => stroke(pen, path, TRACK, 1)), "flown track")),
  ];
}
