// Holds what the edge or the report sent, ready to draw. sections.py and overview.py define the forms that arrive.

const METRES_PER_DEG = 111195;
const RADIANS = Math.PI / 180;
const SECTION_S = 240;

// Mercator, with y growing southward. x counts degrees from the first point seen, so the date line splits nothing.
const projection = {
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
const projectLine = (points) => points.flatMap(([lon, lat]) => [projection.x(lon), projection.y(lat)]);

function projectSteps(steps) {
  const xy = new Float64Array(steps.length);
  for (let i = 0, lon = 0, lat = 0; i < steps.length; i += 2) {
    xy[i] = projection.x((lon += steps[i]) / 1e6);
    xy[i + 1] = projection.y((lat += steps[i + 1]) / 1e6);
  }
  return xy;
}

function boundsOf(lines) {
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

const gapKey = (run, [kind, when, end, line, , count]) => `${kind} ${when} ${end} ${line[0]} ${count} ${run}`;

function readGap(drone, run, gap) {
  const [kind, when, end, line, lengthM, count, why, pictures] = gap;
  const key = gapKey(run, gap);
  return { key, kind, drone, run, when, end, point: line[0], xy: projectLine(line), lengthM, count, why, pictures };
}

// A piece of unexamined ground is a gap too. Its `xy` is its outline, and its other `rings` are holes.
function readPiece([outlines, areaM2]) {
  const rings = outlines.map(projectSteps);
  const bounds = boundsOf(rings.slice(0, 1));
  const point = projection.point((bounds[0] + bounds[2]) / 2, (bounds[1] + bounds[3]) / 2);
  return { key: `${bounds} ${areaM2}`, kind: "unexamined", when: [null], point, xy: rings[0], rings, bounds, areaM2 };
}

const detectionKey = (drone, run, task, cell) => `${task} ${cell} ${run} ${drone}`;

// `source` is the picture that a detection is in, and `cell` is its place in that picture's sheet of crops.
function readDetections(drone, run, picture) {
  const [task, when, dronePoint, heightM, headingDeg, workload, route, name, detections, sightings, posed, standings] = picture;
  const source = { task, dronePoint, heightM, headingDeg, workload, route, picture: name, posed };
  return detections.flatMap(([label, score], cell) => {
    const standing = standings[cell] ?? "final";
    if (standing === "replaced") return [];
    const point = sightings[cell] && [sightings[cell].lon_deg, sightings[cell].lat_deg];
    const place = { point, xy: point ? projectLine([point]) : [], errorM: sightings[cell]?.error_m };
    return { key: detectionKey(drone, run, task, cell), drone, run, when, ...place, label, score, cell, source, standing };
  });
}

class Scene {
  sections = new Map();
  drones = new Map();
  coverage = { known: false, notes: [], area: [], pieces: [], closed: new Set() };
  #finds = new Map(); // by number
  #findOf = new Map(); // by the key of a detection
  #arrived = new Map(); // by find, so that one is not news again when its exact sighting replaces the light one

  add(raw, epoch) {
    const { drone, run, totals } = raw;
    const { steps, ...trail } = raw.trail;
    trail.xy = projectSteps(steps);
    const track = raw.track.map(projectSteps);
    const gaps = raw.gaps.map((gap) => readGap(drone, run, gap));
    const detections = raw.with_detections.flatMap((picture) => readDetections(drone, run, picture));
    const [examined, provisional] = [raw.examined.map(projectSteps), raw.provisional.map(projectSteps)];
    const bounds = boundsOf([trail.xy, ...track, ...examined, ...provisional, ...gaps.map((gap) => gap.xy)]);
    const section = { epoch, drone, run, when: raw.ends.when, trail, track, examined, gaps, detections, totals, bounds };
    Object.assign(section, { provisional, links: raw.links.map(readLinkPlace) });
    this.sections.set(`${raw.number} ${run} ${drone}`, section);
    return section;
  }

  // A find with no sightings has joined another.
  setFind([number, , , point, errorM, standing, sightings], epoch) {
    const find = { epoch, number, point, errorM, standing, xy: point ? projectLine([point]) : [] };
    this.#finds.set(number, find);
    for (const sighting of sightings) this.#findOf.set(detectionKey(...sighting), number);
  }

  // `closed` are the gaps whose ground other pictures show.
  setCoverage({ area, pieces, ...rest }, closed = []) {
    const keys = new Set(closed.map(([run, gap]) => gapKey(run, gap)));
    this.coverage = { ...rest, area: area.map(projectSteps), pieces: pieces.map(readPiece), closed: keys };
  }

  // Each find that these detections are of, shown by its best one. One that has no number yet stands alone.
  findsOf(detections) {
    const finds = new Map();
    for (const detection of detections) {
      const key = this.#findOf.get(detection.key) ?? detection.key;
      if (!finds.has(key)) finds.set(key, []);
      finds.get(key).push(detection);
    }
    return [...finds].map(([key, sightings]) => {
      const best = sightings.reduce((a, b) => ((b.score ?? 0) > (a.score ?? 0) ? b : a));
      const arrived = sightings.reduce((first, each) => Math.min(first, each.arrived ?? 0), this.#arrived.get(key) ?? Infinity);
      this.#arrived.set(key, arrived);
      return { ...best, ...this.#finds.get(key), key, kind: "find", sightings, arrived };
    });
  }

  // After the edge restarts, what it has not sent again is no longer in its store.
  keepOnly(epoch) {
    for (const [key, section] of this.sections) if (section.epoch !== epoch) this.sections.delete(key);
    for (const [key, number] of this.#findOf) if (this.#finds.get(number).epoch !== epoch) this.#findOf.delete(key);
  }

  setDrones(drones) {
    this.drones = new Map();
    for (const drone of drones.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }))) {
      const gapsBetween = drone.gaps_between.map(([run, gap]) => readGap(drone.name, run, gap));
      this.drones.set(drone.name, { ...drone, gapsBetween, xy: drone.fix ? projectLine([drone.fix.point]) : [] });
    }
  }

  // Crops are kept under a drone's own name, without the number that tells it from others of that name.
  ownName(drone) {
    return this.drones.get(drone)?.own_name ?? drone;
  }

  // What the operator must know of the drones before trusting the map.
  warnings() {
    const drones = [...this.drones.values()];
    const doubts = drones.flatMap(({ name, doubts }) => doubts.map((why) => `${name}: ${why}`));
    return [...new Set(drones.map((drone) => drone.fault).filter(Boolean)), ...doubts, ...this.coverage.notes];
  }

  isEmulated({ drone, run }) {
    return this.drones.get(drone)?.emulated_runs.includes(run);
  }

  // What to show of one drone, or of all. The period runs back from the newest GPS time. What has none is always shown.
  select(name, periodS) {
    const all = [...this.sections.values()];
    const newestS = all.reduce((newest, { when }) => (when[1] ? Math.max(newest, when[0]) : newest), 0);
    const recent = ([timeS, gps]) => !gps || timeS >= newestS - periodS;
    const sections = all.filter((section) => (!name || section.drone === name) && recent(section.when));
    const drones = [...this.drones.values()].filter((drone) => !name || drone.name === name);
    const between = drones.flatMap((drone) => drone.gapsBetween).filter(({ end }) => recent([end[0] + SECTION_S, end[1]]));
    const { area, pieces, closed } = this.coverage; // These are of the whole search, whatever is selected.
    const gaps = sections.flatMap((section) => section.gaps).concat(between).filter(({ key }) => !closed.has(key));
    const detections = sections.flatMap((section) => section.detections);
    return { sections, drones, area, gaps: gaps.concat(pieces), detections };
  }
}
