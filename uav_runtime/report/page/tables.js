// The tables under the map.

const BINS_PER_DECADE = 24;
const STALE_S = 45; // a drone at rest reports every half minute
const ENERGY_SOURCES = { dvfs: "from clock speeds" };
const REASONS_SHOWN = 15;

const binS = (bin) => 10 ** (bin / BINS_PER_DECADE) / 1000;
const addTo = (counts, key, value) => counts.set(key, (counts.get(key) ?? 0) + value);
const total = (counts) => sum([...counts.values()]);

function totalsOf(sections) {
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

function linkCell(drone, name, strength) {
  const link = drone.sample?.links[name];
  const connected = drone.live?.links.includes(name);
  if (!link) return connected ? "up" : "–";
  const up = drone.live ? connected : link.up;
  const readings = [unit(link.rate_mbps, "Mbit/s", 1), unit(link.rtt_ms, "ms"), unit(link.loss_pct, "% loss", 1)];
  const left = link.budget_left_mb;
  return [
    el("span", up ? "" : "bad", (drone.live ? "" : "was ") + (up ? "up" : "down")),
    left != null && el("span", left > 0 ? "" : "bad", ` · ${megabytes(Math.max(left, 0))} left`),
    small(unit(drone.sample.senses[strength], "dBm"), ...readings),
  ];
}

function contactCell({ live, heard_s_ago: heardS }, lostS) {
  if (lostS) return bad("unknown");
  if (live) return ["connected", small(`heard ${duration(live.heard_s_ago)} ago`)];
  return [bad("not connected"), heardS != null && small(`heard ${duration(heardS)} ago`)];
}

function positionCell({ fix, fix_age_s: ageS, fix_age_at_least: atLeast }, lostS) {
  if (!fix) return "unknown";
  const age = ageS != null && ` · ${atLeast ? "at least " : ""}${duration(ageS + lostS)} old`;
  const stale = ageS + lostS > STALE_S;
  return [place(fix.point), el("span", stale ? "bad" : "", age), small(unit(fix.height_m, "m up"), moment(fix.when))];
}

function faultsCell({ live, sample }) {
  const faults = (sample?.faults ?? []).filter(({ code, level }) => level !== "ok" && !(live && code === "workload.mismatch"));
  const mismatches = (live?.mismatches ?? []).map((text) => `Workload mismatch: ${text}`);
  return [...mismatches, ...faults.map((fault) => fault.message)].map(bad);
}

const nameCell = (drone) => [el("b", "", drone.name), " ", drone.emulated_runs.length > 0 && emulatedBadge()];

// `lostS` is how long the edge has not answered.
function dronesTable(drones, live, lostS) {
  if (!drones.length) return "No drone has reported yet.";
  const rows = drones.map((known) => {
    const drone = lostS ? { ...known, live: null } : known;
    return [
      nameCell(drone),
      ...(live ? [contactCell(drone, lostS)] : []),
      positionCell(drone, lostS),
      unit(drone.sample?.battery_pct, "%") || "unknown",
      linkCell(drone, "wifi", "rssi_dbm"),
      linkCell(drone, "lte", "rsrp_dbm"),
      faultsCell(drone),
    ];
  });
  return table(["Drone", ...(live ? ["Contact"] : []), "Last position", "Battery", "Wi-Fi", "LTE", "Faults"], rows);
}

function totalsRow(name, { latency, routes, energy, missed, sentInRun }) {
  const tasks = total(routes) + total(missed);
  const share = (count) => (tasks ? `${whole(count)} (${+((100 * count) / tasks).toFixed(1)} %)` : "0");
  const joules = total(energy);
  const sources = [...energy].filter(([, each]) => each > 0);
  const source = ([kind, each]) => `${sources.length > 1 ? `${whole((100 * each) / joules)} % ` : ""}${ENERGY_SOURCES[kind] ?? kind}`;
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
  const rows = drones.map((drone) => totalsRow(nameCell(drone), totalsOf(sections.filter((each) => each.drone === drone.name))));
  if (drones.length > 1) rows.push(totalsRow(el("b", "", "All"), all));
  const latency = "Latency, median / 95 %";
  return table(["Drone", "Tasks", "On board", "Wi-Fi", "LTE", "Missed", latency, "Energy", "Wi-Fi sent", "LTE sent"], rows);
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
  const spread = [...bands].sort((a, b) => a[0] - b[0]).map(([end, counts]) => [
    `${seconds(+binS(end - band).toPrecision(2))} to ${seconds(+binS(end).toPrecision(2))}`,
    whole(total(counts)),
    bar(used.map((route) => [counts.get(route) ?? 0, ROUTES[route][1]]), most),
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
  const rows = reasons.map(([why, count]) => [why, whole(count), bar([[count, MISSED]], total(missed))]);
  const note = `${whole(retried)} of these were tried again: each such picture is on the map once, by its best attempt.`;
  return [table(["Reason", "Tasks", ""], rows), retried > 0 && small(note)];
}
