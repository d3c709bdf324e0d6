// The counts at the top of the page, which follow the filter, and the alerts under them.

import { CAUTIONS } from "./describe.js";
import { $, el, show } from "./dom.js";
import { earlierSearch, isLive, isPresent } from "./edge.js";
import { on } from "./events.js";
import { total, totalsOf } from "./figures.js";
import { aloneName, showAlone, shown, shownFlights } from "./filter.js";
import { scene } from "./scene.js";
import { counted, duration, moment, own, said, whole } from "./text.js";

// A drone's other warnings, such as one radio being down, are everyday: they show in the header and the fleet's table.
const GRAVE_WARNINGS = /^(battery|backlog)\.|^camera\.(blind|stalled|ended)$|^autopilot\.(silent|gps)$/;

let totals = totalsOf([]);

export function findCounts() {
  const counts = {
    kept: 0,
    "to judge": 0,
    dismissed: 0,
    ...Object.fromEntries(Object.keys(CAUTIONS).map((name) => [name, 0])),
  };
  for (const { verdict, standing } of shown.flown) {
    counts[verdict ?? "to judge"]++;
    if (standing in CAUTIONS) counts[standing]++;
  }
  const hidden = shown.flown.length - shown.finds.length;
  // That the dismissed ones are hidden goes without saying.
  if (hidden !== counts.dismissed || $("verdicts").value !== "open") counts["hidden by the filter"] = hidden;
  const parts = Object.entries(counts)
    .filter(([, count]) => count)
    .map(([what, count]) => `${whole(count)} ${what}`);
  return counted(shown.flown.length, "find") + (parts.length ? `: ${parts.join(", ")}` : "");
}

export function pictureCounts() {
  const provisional = totals.provisional ? ` (${whole(totals.provisional)} provisionally)` : "";
  return `${counted(total(totals.routes) - totals.repeated, "picture")} examined${provisional}, ${whole(total(totals.missed) - totals.retried)} missed`;
}

export function timeFlown() {
  const times = shownFlights()
    .flatMap(({ start, end }) => [start, end])
    .filter((when) => when[1])
    .sort((a, b) => a[0] - b[0]);
  if (times.length < 2) return times.length ? `from ${moment(times[0])}` : "";
  return `${moment(times[0])} to ${moment(times.at(-1))}`;
}

// Each is a level and a sentence. The gravest come first.
// A drone in contact always has something yet to send, so on screen its doubts are left to the list of gaps.
export function alerts(inFull) {
  const { lost, fleet } = scene;
  if (lost)
    return [
      [
        "fail",
        `Lost the edge ${duration(lost.seconds)} ago${lost.why ? `: ${said(lost.why)}` : ""}. This page is out of date; trying again.`,
      ],
    ];
  const sentence = ({ message, fix }) => said(message) + (fix ? `; ${said(fix)}` : "");
  const standsOut = ({ level, code }) => level === "fail" || GRAVE_WARNINGS.test(code);
  const grave = ({ name, faults }) =>
    faults.filter(standsOut).map(({ level, message }) => [level, `${own(name)}: ${said(message)}`]);
  const present = isPresent
    ? [...fleet.drones.flatMap(grave), ...fleet.faults.map((fault) => [fault.level, sentence(fault)])]
    : [];
  present.sort(([a], [b]) => (b === "fail") - (a === "fail"));
  const inContact = fleet.drones.filter(({ state }) => isPresent && state === "heard").map(({ name }) => name);
  const ofRecords = scene.complete
    ? scene.warnings(inFull ? [] : inContact)
    : ["Loading earlier results: the map is not complete yet."];
  const earlier = earlierSearch ? ["This is an earlier search. Its name, above, leads back to the present one."] : [];
  const isNew = (text) => !present.some(([, told]) => told.includes(text));
  return [
    ...present,
    ...[...earlier, ...scene.notices.map(said), ...ofRecords].filter(isNew).map((text) => ["warn", text]),
  ];
}

function showAlerts() {
  const lines = alerts().map(([level, text]) => el("div", level, text));
  const opened = $("more-alerts").ariaExpanded === "true";
  const room = opened ? Infinity : innerWidth < 700 || innerHeight < 600 ? 1 : 3;
  show($("alert-lines"), ...lines.slice(0, room));
  $("more-alerts").hidden = !opened && lines.length <= room;
  $("more-alerts").textContent = opened ? "Fewer" : `${whole(lines.length - room)} more`;
  $("alerts").hidden = !lines.length;
  document.body.classList.toggle("lost", !!scene.lost);
}

on("ground flights", () => {
  totals = totalsOf(shown.sections);
  $("picture-counts").textContent = pictureCounts();
  $("emulated").hidden = !shownFlights().some((flight) => flight.emulated);
  $("alone").hidden = !aloneName();
  $("alone").textContent = `Only ${aloneName()} ×`;
  if (!isLive) $("time-flown").textContent = timeFlown();
});
on("finds filter", () => ($("find-counts").textContent = findCounts()));
on("contact fleet ground", showAlerts);
$("alone").onclick = () => showAlone();
$("more-alerts").onclick = ({ target }) => {
  target.ariaExpanded = target.ariaExpanded !== "true";
  showAlerts();
};
