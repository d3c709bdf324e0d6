// Every drone's state: in the header, on the map, and in the fleet's table. A report has only each one's last record.

import { $, el, show, small, table } from "./dom.js";
import { isPresent } from "./edge.js";
import { on } from "./events.js";
import { alone, shown } from "./filter.js";
import { map } from "./map.js";
import { ROUTES } from "./paint.js";
import { projectPoint } from "./projection.js";
import { scene } from "./scene.js";
import { choose, currentTab, openTab } from "./tabs.js";
import { byName, counted, duration, megabytes, moment, own, place, said, unit, whole } from "./text.js";

const STALE_S = 45; // A drone at rest reports every half minute.
const LEVELS = ["fail", "warn", "ok"];
const ANSWERS = { yes: ["Yes", "good"], no: ["No", "bad"], unknown: ["Unknown", "unsure"] };

const pointOf = ({ position }) => position && [position.lon_deg, position.lat_deg];
const faultsOf = ({ faults = [] }) => faults.filter(({ level }) => level !== "ok");
const levelOf = (drone) => faultsOf(drone)[0]?.level ?? (drone.state === "heard" ? "ok" : "warn");
const inOrder = () => scene.fleet.drones.toSorted((a, b) => byName(a.name, b.name));

function contactOf({ state, heard_s_ago: heardS }) {
  if (scene.lost) return "unknown";
  const silent = heardS == null ? "silent" : `silent ${duration(heardS)}`;
  return { heard: "in contact", silent, never_heard: "not heard yet", refused: "refused" }[state];
}

// Those in trouble are named, the worst first, and the rest are counted.
function showHeader() {
  const drones = inOrder().filter(({ state }) => state !== "never_heard");
  const troubled = drones
    .filter((each) => levelOf(each) !== "ok")
    .sort((a, b) => LEVELS.indexOf(levelOf(a)) - LEVELS.indexOf(levelOf(b)));
  const trouble = (drone) => (drone.state === "heard" ? said(faultsOf(drone)[0].message) : contactOf(drone));
  const chips = troubled.map((drone) =>
    el("span", `chip ${levelOf(drone)}`, el("b", "", own(drone.name)), ` ${trouble(drone)}`),
  );
  const [well, silent] = [drones.length - troubled.length, drones.filter(({ state }) => state === "silent").length];
  if (silent > 1) chips.unshift(el("span", `chip ${levelOf(troubled[0])}`, el("b", "", `${silent} silent`)));
  if (well) chips.push(el("span", "chip ok", `${counted(well, "drone")} in contact`));
  const lost = el("span", "chip fail", el("b", "", "Not live"));
  show($("fleet-state"), ...(scene.lost ? [lost] : chips.length ? chips : [el("span", "chip", "No drone in contact")]));
}

function markOnMap() {
  const marks = new Map(shown.drones.map(({ name, xy }) => [name, { xy, text: own(name), silent: false }]));
  for (const drone of isPresent ? scene.fleet.drones : []) {
    if ((alone.drone ?? drone.name) !== drone.name) continue;
    const silent = drone.state !== "heard" || !!scene.lost;
    const xy = drone.position ? projectPoint(pointOf(drone)) : (marks.get(drone.name)?.xy ?? []);
    const stale = !silent && drone.position_age_s > STALE_S && `position ${duration(drone.position_age_s)} old`;
    const remark = silent ? contactOf(drone).replace("not heard yet", "silent") : stale;
    const elsewhere = silent && !marks.has(drone.name); // It may have been last heard on another day, far away.
    marks.set(drone.name, { xy, text: own(drone.name) + (remark ? `: ${remark}` : ""), silent, elsewhere });
  }
  const before = JSON.stringify(map.drones);
  map.drones = [...marks.values()];
  if (before !== JSON.stringify(map.drones)) map.refresh();
}

const faultLine = ({ level, message, fix }) => el("div", `fault ${level}`, said(message), fix && small(said(fix)));

const faultsCell = (drone, otherwise) => (faultsOf(drone).length ? faultsOf(drone).map(faultLine) : otherwise);

function linkLine(name, { up, budget_left_mb: left }, tense = "") {
  const state = up == null ? "unknown" : tense + (up ? "up" : "down");
  const budget = left != null && el("small", left > 0 ? "" : "bad", `${megabytes(Math.max(left, 0))} left`);
  return el("div", "", `${ROUTES[name][0]} `, el("span", up === false ? "bad" : "", state), budget);
}

function answerCell({ answer, why }) {
  const [text, kind] = ANSWERS[scene.lost ? "unknown" : answer];
  return [el("b", kind, text), !scene.lost && small(said(why))];
}

function liveRow(drone) {
  const { position, position_age_s: ageS, following } = drone;
  const heard = drone.state === "heard" && !scene.lost;
  const offered = scene.fleet.workloads ?? {};
  const workload = ([name, madeBy]) => el("small", (offered[name] ?? madeBy) === madeBy ? "" : "bad", own(madeBy));
  const links = Object.entries(drone.links).map(([name, link]) => linkLine(name, heard ? link : { ...link, up: null }));
  return [
    [
      el("b", "", own(drone.name)),
      el("div", heard ? "good" : "bad", contactOf(drone)),
      heard && drone.flying != null && small(drone.flying ? "flying" : "on the ground"),
    ],
    answerCell(drone.ready),
    answerCell(drone.safe_to_switch_off),
    faultsCell(drone, heard ? "none" : "unknown"),
    unit(drone.battery_pct, "%") || "unknown",
    links.length ? links : "unknown",
    [
      drone.backlog == null ? "unknown" : whole(drone.backlog),
      drone.unsent_finds > 0 && el("small", "bad", `${counted(drone.unsent_finds, "find")} not sent`),
    ],
    position
      ? [
          place(pointOf(drone)),
          small(unit(position.height_m, "m up"), ageS != null && `${duration(ageS + (scene.lost?.seconds ?? 0))} ago`),
        ]
      : "unknown",
    [
      drone.release ? `release ${own(drone.release)}` : "release unknown",
      ...Object.entries(drone.workloads ?? {}).map(workload),
      drone.actor && small(`actor ${own(drone.actor.slice(0, 8))}`),
      following && el("small", ["current", "off"].includes(following.state) ? "" : "unsure", said(following.text)),
    ],
  ];
}

function recordedRow({ name, fix, sample }) {
  return [
    el("b", "", own(name)),
    fix ? [place(fix.point), small(unit(fix.height_m, "m up"), moment(fix.when))] : "unknown",
    unit(sample?.battery_pct, "%") || "unknown",
    Object.entries(sample?.links ?? {}).map(([link, state]) => linkLine(link, state, "was ")),
    sample ? faultsCell(sample, "none") : "unknown",
  ];
}

function showTable() {
  const live = [
    "Drone",
    "Ready to fly",
    "Safe to switch off",
    "Faults",
    "Battery",
    "Radios",
    "Backlog",
    "Last position",
    "Software",
  ];
  const rows = isPresent ? inOrder().map(liveRow) : [...scene.drones.values()].map(recordedRow);
  const headings = isPresent ? live : ["Drone", "Last position", "Battery", "Radios", "Faults"];
  show($("drones"), rows.length ? table(headings, rows) : "No drone has reported yet.");
}

on("fleet contact ground flights tab", () => {
  if (isPresent) showHeader();
  markOnMap();
  if (currentTab() === "fleet") showTable();
});
$("fleet-state").hidden = !isPresent;
$("fleet-state").onclick = () => (choose(null), openTab("fleet"));
