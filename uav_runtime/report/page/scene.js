// The data, projected for drawing. The shapes that arrive are those of chunks.py and overview.py.

const METRES_PER_DEG = 111195;
const RADIANS = Math.PI / 180;
const CHUNK_S = 240;

// Mercator, in degrees of longitude from the first point seen (so the date line splits nothing); y grows southward.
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

function readFind(drone, run, [task, when, point, heightM, headingDeg, workload, route, picture, detections]) {
  const shot = { task, heightM, headingDeg, workload, route, picture };
  const xy = point ? projectLine([point]) : [];
  return detections.map(([label, score], cell) => {
    return { key: `${task} ${cell} ${run} ${drone}`, kind: "find", drone, run, when, point, xy, label, score, cell, shot };
  });
}

class Scene {
  chunks = new Map();
  drones = new Map();

  add(raw, epoch) {
    const { drone, run, totals } = raw;
    const { steps, ...trail } = raw.trail;
    trail.xy = projectSteps(steps);
    const track = raw.track.map(projectSteps);
    const gaps = raw.gaps.map((gap) => readGap(drone, run, gap));
    const finds = raw.finds.flatMap((find) => readFind(drone, run, find));
    const bounds = boundsOf([trail.xy, ...track, ...gaps.map((gap) => gap.xy)]);
    const chunk = { epoch, drone, run, when: raw.ends.when, trail, track, gaps, finds, totals, bounds };
    this.chunks.set(`${raw.number} ${run} ${drone}`, chunk);
    return chunk;
  }

  // After the edge restarts, what it has not sent again is no longer in its store.
  keepOnly(epoch) {
    for (const [key, chunk] of this.chunks) if (chunk.epoch !== epoch) this.chunks.delete(key);
  }

  setDrones(drones) {
    this.drones = new Map();
    for (const drone of drones.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }))) {
      const holes = drone.holes.map(([run, gap]) => readGap(drone.name, run, gap));
      this.drones.set(drone.name, { ...drone, holes, xy: drone.fix ? projectLine([drone.fix.point]) : [] });
    }
  }

  // The name under which its crops are kept, which has no number to tell it from its namesakes.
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

  // One drone's part or everyone's. The period runs back from the newest GPS time, and keeps whatever has none.
  select(name, periodS) {
    const all = [...this.chunks.values()];
    const newestS = all.reduce((newest, { when }) => (when[1] ? Math.max(newest, when[0]) : newest), 0);
    const recent = ([timeS, gps]) => !gps || timeS >= newestS - periodS;
    const chunks = all.filter((chunk) => (!name || chunk.drone === name) && recent(chunk.when));
    const drones = [...this.drones.values()].filter((drone) => !name || drone.name === name);
    const holes = drones.flatMap((drone) => drone.holes).filter((hole) => recent([hole.end[0] + CHUNK_S, hole.end[1]]));
    const gaps = chunks.flatMap((chunk) => chunk.gaps).concat(holes);
    return { chunks, drones, gaps, finds: chunks.flatMap((chunk) => chunk.finds) };
  }
}
