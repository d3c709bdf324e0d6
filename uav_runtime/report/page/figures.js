// The figures of routes, latency, energy and data.

import { $, el, show, small, table } from "./dom.js";
import { on } from "./events.js";
import { shown } from "./filter.js";
import { MISSED, ROUTES } from "./paint.js";
import { currentTab } from "./tabs.js";
import { counted, megabytes, own, said, seconds, sum, whole } from "./text.js";

const BINS_PER_DECADE = 24;
const ENERGY_SOURCES = { dvfs: "from clock speeds" };
const REASONS_SHOWN = 15;

const binS = (bin) => 10 ** (bin / BINS_PER_DECADE) / 1000;
const addTo = (counts, key, value) => counts.set(key, (counts.get(key) ?? 0) + value);
export const total = (counts) => sum([...counts.values()]);

export function totalsOf(sections) {
  const [latency, routes, energy, missed] = [new Map(), new Map(), new Map(), new Map()];
  const sentInRun = { wifi: new Map(), lte: new Map() };
  for (const { totals, drone, run } of sections) {
    for (const [route, bins] of Object.entries(totals.latency)) {
      if (!latency.has(route)) latency.set(route, new Map());
      for (const bin in bins) addTo(latency.get(route), +bin, bins[bin]);
      addTo(routes, route, sum(Object.values(bins)));
    }
    for (const [source, joules] of Object.entries(totals.energy_j)) addTo(energy, source, joules);
    for (const [why, count] of Object.entries(totals.missed)) addTo(missed, why, count);
    for (const [link, sent] of Object.entries(sentInRun)) {
      const [key, bytes] = [`${run} ${drone}`, totals.bytes_sent[link]];
      if (bytes != null) sent.set(key, Math.max(sent.get(key) ?? 0, bytes));
    }
  }
  const count = (name) => sum(sections.map((section) => section.totals[name]));
  const [retried, repeated, provisional] = ["retried", "repeated", "provisional"].map(count);
  return { latency, routes, energy, missed, sentInRun, retried, repeated, provisional };
}

function percentile(histograms, share) {
  const bins = histograms.flatMap((each) => [...each]).sort((a, b) => a[0] - b[0]);
  let left = share * sum(bins.map(([, count]) => count));
  const found = bins.find(([, count]) => (left -= count) <= 0);
  return found ? seconds(+binS(found[0] + 0.5).toPrecision(2)) : "–";
}

function totalsRow(name, { latency, routes, energy, missed, sentInRun }) {
  const tasks = total(routes) + total(missed);
  const share = (count) => (tasks ? `${whole(count)} (${+((100 * count) / tasks).toFixed(1)} %)` : "0");
  const joules = total(energy);
  const sources = [...energy].filter(([, each]) => each > 0);
  const source = ([kind, each]) =>
    `${sources.length > 1 ? `${whole((100 * each) / joules)} % ` : ""}${ENERGY_SOURCES[kind] ?? kind}`;
  return [
    name,
    whole(tasks),
    ...Object.keys(ROUTES).map((route) => share(routes.get(route) ?? 0)),
    el("span", missed.size ? "bad" : "", share(total(missed))),
    [0.5, 0.95].map((each) => percentile([...latency.values()], each)).join(" / "),
    tasks ? [`${joules < 100 ? joules.toFixed(1) : whole(joules)} J`, small(...sources.map(source))] : "–",
    ...Object.values(sentInRun).map((sent) => (sent.size ? megabytes(total(sent) / 1e6) : "–")),
  ];
}

function totalsTable({ drones, sections }, all) {
  const rows = drones.map((drone) =>
    totalsRow(el("b", "", own(drone.name)), totalsOf(sections.filter((each) => each.drone === drone.name))),
  );
  if (drones.length > 1) rows.push(totalsRow(el("b", "", "All"), all));
  const latency = "Latency, median / 95 %";
  return table(
    ["Drone", "Tasks", "On board", "Wi-Fi", "LTE", "Missed", latency, "Energy", "Wi-Fi sent", "LTE sent"],
    rows,
  );
}

function bar(parts, most) {
  const pieces = parts.map(([count, colour]) => {
    const piece = el("span");
    Object.assign(piece.style, { width: `${(100 * count) / most}%`, minWidth: count ? "1px" : 0, background: colour });
    return piece;
  });
  return el("div", "bar", ...pieces);
}

function latencyTables({ latency, routes }) {
  const used = Object.keys(ROUTES).filter((route) => latency.has(route));
  if (!used.length) return ["No picture has been examined."];
  const band = BINS_PER_DECADE / 4;
  const bands = new Map();
  for (const route of used) {
    for (const [bin, count] of latency.get(route)) {
      const end = (Math.floor(bin / band) + 1) * band;
      if (!bands.has(end)) bands.set(end, new Map());
      addTo(bands.get(end), route, count);
    }
  }
  const most = Math.max(...[...bands.values()].map(total));
  const spread = [...bands]
    .sort((a, b) => a[0] - b[0])
    .map(([end, counts]) => [
      `${seconds(+binS(end - band).toPrecision(2))} to ${seconds(+binS(end).toPrecision(2))}`,
      whole(total(counts)),
      bar(
        used.map((route) => [counts.get(route) ?? 0, ROUTES[route][1]]),
        most,
      ),
    ]);
  const byRoute = used.map((route) => [
    ROUTES[route][0],
    ...[0.5, 0.95].map((share) => percentile([latency.get(route)], share)),
    bar([[routes.get(route), ROUTES[route][1]]], total(routes)),
  ]);
  return [table(["Route", "Median", "95 %", "Share"], byRoute), el("br"), table(["Latency", "Pictures", ""], spread)];
}

function reasonsTable({ missed, retried }) {
  if (!missed.size) return ["No task was missed."];
  const reasons = [...missed].sort((a, b) => b[1] - a[1]);
  const rest = reasons.splice(REASONS_SHOWN);
  if (rest.length) reasons.push([counted(rest.length, "other reason"), sum(rest.map(([, count]) => count))]);
  const rows = reasons.map(([why, count]) => [said(why), whole(count), bar([[count, MISSED]], total(missed))]);
  const note = `${whole(retried)} of these were tried again: each such picture is on the map once, by its best attempt.`;
  return [table(["Reason", "Tasks", ""], rows), retried > 0 && small(note)];
}

on("ground filter tab", () => {
  if (currentTab() !== "figures") return;
  const all = totalsOf(shown.sections);
  show($("totals"), totalsTable(shown, all));
  show($("latency"), ...latencyTables(all));
  show($("reasons"), ...reasonsTable(all));
});
