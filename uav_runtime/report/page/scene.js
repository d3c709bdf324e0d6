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

function readGap(drone, run, [kind, when, end, line, lengthM, count, why, pictures]) {
  const key = `${kind} ${when} ${end} ${line[0]} ${count} ${run} ${drone}`;
  return { key, kind, drone, run, when, end, point: line[0], xy: projectLine(line), lengthM, count, why, pictures };
}

// `source` is the picture that a detection is in, and `cell` is its place in that picture's sheet of crops.
function readDetections(drone, run, [task, when, point, heightM, headingDeg, workload, route, picture, detections]) {
  const source = { task, heightM, headingDeg, workload, route, picture };
  const xy = point ? projectLine([point]) : [];
  return detections.map(([label, score], cell) => {
    const key = `${task} ${cell} ${run} ${drone}`;
    return { key, kind: "detection", drone, run, when, point, xy, label, score, cell, source };
  });
}

class Scene {
  sections = new Map();
  drones = new Map();

  add(raw, epoch) {
    const { drone, run, totals } = raw;
    const { steps, ...trail } = raw.trail;
    trail.xy = projectSteps(steps);
    const track = raw.track.map(projectSteps);
    const gaps = raw.gaps.map((gap) => readGap(drone, run, gap));
    const detections = raw.with_detections.flatMap((picture) => readDetections(drone, run, picture));
    const bounds = boundsOf([trail.xy, ...track, ...gaps.map((gap) => gap.xy)]);
    const section = { epoch, drone, run, when: raw.ends.when, trail, track, gaps, detections, totals, bounds };
    this.sections.set(`${raw.number} ${run} ${drone}`, section);
    return section;
  }

  // After the edge restarts, what it has not sent again is no longer in its store.
  keepOnly(epoch) {
    for (const [key, section] of this.sections) if (section.epoch !== epoch) this.sections.delete(key);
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
    return [...new Set(drones.map((drone) => drone.fault).filter(Boolean)), ...doubts];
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
    const gaps = sections.flatMap((section) => section.gaps).concat(between);
    return { sections, drones, gaps, detections: sections.flatMap((section) => section.detections) };
  }
}
