// Holds what the edge or the report sent, ready to draw.
// Its forms are defined in records/sections.py, tracks/drones.py and finds/located.py.

import { boundsOf, projectLine, projectPoint, projectSteps } from "./projection.js";
import { byName, own, said } from "./text.js";

export const byNumber = (a, b) => a.number - b.number;
export const flightKey = (drone, run) => `${run} ${drone}`;

const gapKey = (run, [kind, when, end, line, , count]) => `${kind} ${when} ${end} ${line[0]} ${count} ${run}`;

function readGap(drone, run, gap) {
  const [kind, when, end, line, lengthM, count, why, pictures] = gap;
  const key = gapKey(run, gap);
  return { key, kind, drone, run, when, end, point: line[0], xy: projectLine(line), lengthM, count, why, pictures };
}

// A piece of unexamined ground is a gap too. Its `xy` is its outline, and its other `rings` are holes.
function readPiece([outlines, areaM2, point]) {
  const rings = outlines.map(projectSteps);
  const bounds = boundsOf(rings.slice(0, 1));
  return { key: `${bounds} ${areaM2}`, kind: "unexamined", when: [null], point, xy: rings[0], rings, bounds, areaM2 };
}

const readLinkPlace = ([link, lon, lat, ringM, state]) => ({ link, xy: projectPoint([lon, lat]), ringM, state });

class Scene {
  sections = new Map();
  drones = new Map();
  flights = new Map();
  finds = new Map(); // by number; each stays one object for as long as it lasts
  coverage = { known: false, notes: [], area: [], pieces: [], detectors: [], closed: new Set() };
  name = ""; // of the search
  epoch = ""; // It changes when the edge starts afresh.
  store = ""; // names the store that gave the numbers
  hasAllFinds = false; // The stored finds come first,
  complete = false; // and then all else that the edge has.
  notices = []; // what could not be read or is left out
  fleet = { drones: [], faults: [] }; // the present state, as in edge/fleet/view.py
  lost = null; // while the edge does not answer: for how many `seconds`, and `why` if it has said
  inDoubt = false; // Something could not be read, so there may be gaps that are not listed.
  #joined = new Map(); // from each other number that a find has had, to its present one

  addSection(raw, epoch) {
    const { drone, run, totals } = raw;
    const { steps, ...trail } = raw.trail;
    trail.xy = projectSteps(steps);
    const [track, examined, provisional] = [raw.track, raw.examined, raw.provisional].map((lines) =>
      lines.map(projectSteps),
    );
    const gaps = raw.gaps.map((gap) => readGap(drone, run, gap));
    const bounds = boundsOf([trail.xy, ...track, ...examined, ...provisional, ...gaps.map((gap) => gap.xy)]);
    const section = {
      epoch,
      drone,
      run,
      when: raw.ends.when,
      trail,
      track,
      examined,
      provisional,
      gaps,
      totals,
      bounds,
    };
    this.sections.set(`${raw.number} ${run} ${drone}`, { ...section, links: raw.links.map(readLinkPlace) });
  }

  // Each sighting is [drone, run, task, cell], the best first. A find with none has joined another.
  // `unsaved` holds what the operator has changed and the edge has not yet answered for.
  setFind([number, label, score, point, errorM, standing, sightings, when, verdict, note, unread, also], epoch) {
    if (!sightings.length) return this.#drop(number);
    const xy = projectPoint(point);
    const fresh = {
      kind: "find",
      key: number,
      number,
      label,
      score,
      point,
      xy,
      errorM,
      standing,
      sightings,
      when,
      verdict,
      note,
      unread,
      also,
      epoch,
    };
    const known = this.finds.get(number);
    known ? Object.assign(known, fresh, known.unsaved) : this.finds.set(number, fresh);
    for (const other of also) this.#joined.set(other, number);
  }

  #drop(number) {
    if (this.finds.has(number)) this.finds.get(number).gone = true;
    this.finds.delete(number);
  }

  // The find that any number ever given leads to.
  find(number) {
    return this.finds.get(number) ?? this.finds.get(this.#joined.get(number));
  }

  // `closed` are the gaps whose ground other pictures show.
  setCoverage({ area, pieces, ...rest }, closed = []) {
    const keys = new Set(closed.map(([run, gap]) => gapKey(run, gap)));
    this.coverage = { ...rest, area: area.map(projectSteps), pieces: pieces.map(readPiece), closed: keys };
  }

  setDrones(drones, flights) {
    this.drones = new Map();
    for (const drone of drones.sort((a, b) => byName(a.name, b.name))) {
      const gapsBetween = drone.gaps_between.map(([run, gap]) => readGap(drone.name, run, gap));
      this.drones.set(drone.name, { ...drone, gapsBetween, xy: projectPoint(drone.fix?.point) });
    }
    this.flights = new Map(flights.map((flight) => [flightKey(flight.drone, flight.run), flight]));
  }

  // After the edge restarts, what it has not sent again is no longer in its store.
  keepOnly(epoch) {
    for (const [key, section] of this.sections) if (section.epoch !== epoch) this.sections.delete(key);
    for (const find of this.finds.values()) if (find.epoch !== epoch) this.#drop(find.number);
  }

  // Pictures are kept under a drone's own name, without the number that tells it from others of that name.
  ownName(drone) {
    return this.drones.get(drone)?.own_name ?? drone;
  }

  flightName(drone, run) {
    const number = this.flights.get(flightKey(drone, run))?.number;
    return number ? `${own(drone)}, flight ${number}` : own(drone);
  }

  isEmulated(drone, run) {
    return this.drones.get(drone)?.emulated_runs.includes(run);
  }

  // Why there may be more finds and gaps than are shown, for each drone but those that are named.
  doubts(except = []) {
    const drones = [...this.drones.values()].filter(({ name }) => !except.includes(name));
    return drones.flatMap(({ name, doubts }) => doubts.map((why) => `${own(name)}: ${said(why)}`));
  }

  // What the operator must know of the records before trusting the map.
  warnings(except) {
    const faults = new Set([...this.drones.values()].map((drone) => drone.fault).filter(Boolean));
    return [...[...faults].map(said), ...this.doubts(except), ...this.coverage.notes];
  }
}

export const scene = new Scene();
