// What is printed: the map to scale, every kept or unjudged find, the gaps, and the filter in force.

import { crop } from "./crops.js";
import { CAUTIONS, gapLines, gapName, labelAndScore, placeOf } from "./describe.js";
import { toast } from "./dialogs.js";
import { $, el, penFor, small, table } from "./dom.js";
import { pause } from "./edge.js";
import { filterInWords, shown, shownFlights } from "./filter.js";
import { coverageLines, gapCount, gapsInOrder } from "./ground.js";
import { alerts, findCounts, pictureCounts, timeFlown } from "./header.js";
import { legend } from "./legend.js";
import { map } from "./map.js";
import { paintMarkers } from "./markers.js";
import { paintMap } from "./paint.js";
import { View, pixelsPerDegree, projection } from "./projection.js";
import { detailOf } from "./records.js";
import { scaleBar } from "./scale.js";
import { byNumber, scene } from "./scene.js";
import { counted, dotted, moment, own, place, whole } from "./text.js";

const [WIDTH_PX, LEAST_HEIGHT_PX, MOST_HEIGHT_PX, DENSITY] = [700, 300, 620, 3];
const MOST_IN_FULL = 300; // Finds past these, the kept ones being first, have no crop. A kept one with a crop has a grid reference.
const WAIT_MS = 8000; // for tiles, crops and grid references

let prepared = false;

function paintChart(canvas, view, finds) {
  const ground = el("canvas");
  paintMap(penFor(ground, view, DENSITY), view, shown, map.layers);
  const pen = penFor(canvas, view, DENSITY);
  const loading = map.tiles?.paint(pen, view) ?? [];
  pen.drawImage(ground, 0, 0, view.width, view.height);
  paintMarkers(pen, view, finds, map.drones);
  return loading;
}

// The canvas keeps its shape at any width of paper, and the bar is a share of that width.
function chart(finds, waits) {
  const { bounds } = map;
  if (!bounds) return el("p", "", "No position has been recorded, so there is no map.");
  const shape = (bounds[3] - bounds[1]) / (bounds[2] - bounds[0]) || 1;
  const view = new View({
    width: WIDTH_PX,
    height: Math.round(Math.max(LEAST_HEIGHT_PX, Math.min(MOST_HEIGHT_PX, WIDTH_PX * shape))),
  });
  view.fit(bounds, pixelsPerDegree(3), 45);
  const canvas = el("canvas");
  const loading = paintChart(canvas, view, finds);
  if (loading.length) waits.push(Promise.all(loading).then(() => paintChart(canvas, view, finds)));
  const corners = [view.at(0, 0), view.at(view.width, view.height)].map((xy) => place(projection.point(...xy)));
  return el(
    "figure",
    "",
    el("div", "chart", canvas, scaleBar(view.metresPerPx() * view.width, 0.25), el("span", "north", "↑ North")),
    small(
      `North-west corner ${corners[0]}`,
      `south-east corner ${corners[1]}`,
      "WGS 84",
      map.tiles && $("credit").textContent,
    ),
    el("div", "legend", ...legend(map.layers)),
  );
}

function findRow(find, inFull, waits) {
  const [picture, grid] = [inFull && crop(find.sightings[0]), small()];
  const addGrid = ({ positions }) => grid.append(positions ? `MGRS ${positions.mgrs}` : "");
  if (inFull) waits.push(picture.loaded, find.verdict && detailOf(find).then(addGrid, () => {}));
  return [
    el("b", "number", `No. ${find.number}`),
    picture,
    [
      labelAndScore(find),
      CAUTIONS[find.standing] && small(find.standing),
      find.note && el("div", "note", own(find.note)),
    ],
    el("div", "place", placeOf(find), grid),
    [moment(find.when, false), small(own(find.sightings[0][0]), counted(find.sightings.length, "sighting"))],
  ];
}

// Gives promises of the parts that are still to come.
function build() {
  const waits = [];
  const listed = shown.finds.filter(({ verdict }) => verdict !== "dismissed").sort(byNumber);
  const [kept, unjudged] = [listed.filter(({ verdict }) => verdict), listed.filter(({ verdict }) => !verdict)];
  const printed = new Set(listed);
  const hidden = [...scene.finds.values()]
    .filter((find) => find.verdict !== "dismissed" && !printed.has(find))
    .sort(byNumber);
  const findsTable = (finds, inFull) =>
    table(
      ["Find", "", "What", "Position and radius", "First seen"],
      finds.map((find, index) => findRow(find, index < inFull, waits)),
    );
  const section = (title, rows, make) => [el("h2", "", title), rows.length ? make() : el("p", "", "None.")];
  const gaps = gapsInOrder();
  const parts = [
    el("h1", "", `Briefing: ${own(scene.name)}`),
    small(
      `Printed ${moment([Date.now() / 1000, true])}`,
      timeFlown() && `flown ${timeFlown()}`,
      shownFlights().some((each) => each.emulated) && "includes emulated flights",
    ),
    el("p", "", dotted(findCounts(), pictureCounts()), el("br"), el("b", "", "Filter: "), filterInWords()),
    el("p", "", ...coverageLines()),
    ...alerts(true).map(([, text]) => el("p", "alert", text)),
    chart(listed, waits),
    small(
      "A find is within its radius 9 times in 10, if the ground is level. “4 +2” on the map is No. 4 and two more finds.",
    ),
    ...section(`Kept (${whole(kept.length)})`, kept, () => findsTable(kept, MOST_IN_FULL)),
    ...section(`Not judged (${whole(unjudged.length)})`, unjudged, () =>
      findsTable(unjudged, MOST_IN_FULL - kept.length),
    ),
    hidden.length > 0 && el("h2", "", `Hidden by the filter (${whole(hidden.length)})`),
    hidden.length > 0 &&
      el("p", "", hidden.map(({ number, verdict }) => `No. ${number}${verdict ? " (kept)" : ""}`).join(", ")),
    el("h2", "", `Gaps (${gapCount()})`),
    gaps.length > 0 &&
      table(
        ["Kind", "Size and cause", "Where"],
        gaps.map((gap) => [gapName(gap), ...gapLines(gap)]),
      ),
  ];
  $("briefing").replaceChildren(...parts.filter(Boolean));
  return waits;
}

export async function printBriefing() {
  toast("Preparing the briefing…");
  await Promise.race([Promise.all(build()), pause(WAIT_MS)]);
  prepared = true;
  print();
}

// From the browser's own menu there is no time to wait for what the edge has yet to send.
addEventListener("beforeprint", () => prepared || build());
addEventListener("afterprint", () => (prepared = false));
