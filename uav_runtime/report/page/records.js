// A find's pictures and details: asked of the edge, or taken from the report's own data.

import { $ } from "./dom.js";
import { address, get, isLive } from "./edge.js";
import { scene } from "./scene.js";

const carried = { pictures: new Map(), sheets: new Map(), lines: null, positions: {} };
const pictureKey = (drone, run, task) => `${task} ${run} ${drone}`;
const pictureQuery = ([drone, run, task]) => ({ drone: scene.ownName(drone), run, task });

export function carry({ sections, sheets, positions }) {
  sheets.forEach((sheet, index) => carried.sheets.set(pictureKey(...sheet), index));
  for (const { drone, run, with_detections: pictures } of sections) {
    for (const picture of pictures) carried.pictures.set(pictureKey(drone, run, picture[0]), picture);
  }
  carried.positions = positions;
}

// Of the crops of the sighting's picture. A report may have none.
export function sheetUrl(seen) {
  const query = pictureQuery(seen);
  if (isLive) return address("crops", query);
  const index = carried.sheets.get(pictureKey(query.drone, query.run, query.task));
  if (index === undefined) return null;
  carried.lines ??= $("sheets").textContent.split("\n");
  return `data:image/jpeg;base64,${carried.lines[index]}`;
}

export const overviewUrl = (seen) => (isLive ? address("overview", pictureQuery(seen)) : null);
export const picturePath = (seen) => `pictures/${Object.values(pictureQuery(seen)).map(encodeURIComponent).join("/")}`;

function readSighting({ drone, run, cell, picture }) {
  const [
    task,
    when,
    dronePoint,
    heightM,
    headingDeg,
    workload,
    route,
    file,
    detections,
    places,
    posed,
    ,
    size,
    pixelsM,
    madeBy,
  ] = picture;
  const [label, score, box] = detections[cell];
  const point = places[cell] && [places[cell].lon_deg, places[cell].lat_deg];
  const source = { when, dronePoint, heightM, headingDeg, route, file, posed, size, detector: madeBy ?? workload };
  return { seen: [drone, run, task, cell], drone, run, label, score, box, point, pixelM: pixelsM[cell], ...source };
}

// Its position in each form, or null, and its sightings.
export async function detailOf(find) {
  if (isLive) {
    const { positions, sightings } = await get(`finds/${find.number}`);
    return { positions, sightings: sightings.map(readSighting) };
  }
  const pictured = ([drone, run, task, cell]) => ({
    drone,
    run,
    cell,
    picture: carried.pictures.get(pictureKey(drone, run, task)),
  });
  return {
    positions: carried.positions[find.number],
    sightings: find.sightings
      .map(pictured)
      .filter(({ picture }) => picture)
      .map(readSighting),
  };
}
