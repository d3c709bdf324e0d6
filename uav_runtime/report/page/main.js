// Ties the parts together. A report carries its data; the live page asks the edge for what is new.

const POLL_MS = 1500;
const GIVE_UP_MS = 6000;
const ALERTS_SHOWN = 8;

const isLive = !$("data");
const scene = new Scene();
const map = new SearchMap($("map"), (item) => choose(item, false));
const lists = new Lists(scene, isLive ? liveSheetUrl : embeddedSheetUrl, isLive, (item) => choose(item, true));
const sheets = { lines: null, index: new Map() };

function liveSheetUrl({ drone, run, source }) {
  return `crops?${new URLSearchParams({ drone: scene.ownName(drone), run, task: source.task })}`;
}

function embeddedSheetUrl({ drone, run, source }) {
  const index = sheets.index.get(`${source.task} ${run} ${scene.ownName(drone)}`);
  if (index === undefined) return null;
  sheets.lines ??= $("sheets").textContent.split("\n");
  return `data:image/jpeg;base64,${sheets.lines[index]}`;
}

function showChosen(item) {
  map.chosen = lists.chosen = item;
  $("chosen").hidden = !item;
  if (item) {
    const close = Object.assign(el("button", "", "×"), { ariaLabel: "Close", onclick: () => choose(null) });
    $("chosen").replaceChildren(lists.row(item, true), close);
  }
}

function choose(item, goThere) {
  showChosen(item);
  goThere && item.point ? map.goTo(item.xy) : map.overlay();
  lists.render();
}

function renderDrones(lostS = 0) {
  const drones = [...scene.drones.values()];
  const names = [...$("drone").options].slice(1).map((option) => option.value);
  if (!$("drone").length || JSON.stringify(names) !== JSON.stringify([...scene.drones.keys()])) {
    const option = ({ name }) => new Option(name, name, false, name === $("drone").value);
    $("drone").replaceChildren(new Option("all", ""), ...drones.map(option));
  }
  $("emulated").hidden = !drones.some((drone) => drone.emulated_runs.length);
  show($("drones"), dronesTable(drones, isLive, lostS));
}

function showAlerts(alerts) {
  const rest = alerts.length - ALERTS_SHOWN;
  const lines = alerts.map((text) => el("div", "", text));
  const more = rest > 0 && el("details", "", el("summary", "", `${whole(rest)} more`), ...lines.splice(ALERTS_SHOWN));
  if (more) more.open = !!$("alerts").querySelector("details")?.open;
  show($("alerts"), ...lines, more);
}

function render() {
  const shown = scene.select($("drone").value, +$("period").value);
  const all = totalsOf(shown.sections);
  const finds = scene.findsOf(shown.detections);
  const [label, score] = [$("label").value.trim().toLowerCase(), $("score").valueAsNumber];
  const wanted = (each) => each.label.toLowerCase().includes(label) && !((each.score ?? score) < score);
  shown.finds = finds.filter(wanted);
  const counts = Object.keys(CAUTIONS).map((name) => [finds.filter(({ standing }) => standing === name).length, name]);
  counts.push([finds.length - shown.finds.length, "hidden by the filter"]);
  const ofFinds = counts.filter(([count]) => count).map(([count, what]) => `${whole(count)} ${what}`);
  $("summary").textContent = [
    counted(shown.drones.length, "drone"),
    `${counted(total(all.routes) - all.repeated, "picture")} examined` +
      (all.provisional ? ` (${whole(all.provisional)} provisionally)` : ""),
    `${whole(total(all.missed) - all.retried)} missed`,
    `${counted(finds.length, "find")} in ${counted(shown.detections.length, "detection")}` +
      (ofFinds.length ? ` (${ofFinds.join(", ")})` : ""),
  ].join(" · ");
  $("coverage").textContent = scene.coverage.summary ?? "Coverage is unknown";
  const isChosen = ({ key }) => key === lists.chosen?.key || key === lists.chosen?.sightings?.[0].key;
  const chosen = shown.finds.find((find) => isChosen(find) || find.sightings.some(isChosen));
  if (chosen && lists.version(chosen) !== lists.version(lists.chosen)) showChosen(chosen);
  shown.link = $("links").value;
  if (map.colouring !== $("colour").value || map.shown.link !== shown.link) {
    $("legend").replaceChildren(...legend((map.colouring = $("colour").value)));
    if (shown.link) $("legend").append(linksLegend(shown.link));
  }
  lists.render(shown);
  show($("totals"), totalsTable(shown, all));
  show($("latency"), ...latencyTables(all));
  show($("reasons"), ...reasonsTable(all));
  map.shown = shown;
  map.paint();
}

async function ask(epoch, since) {
  const reply = await fetch(`updates?${new URLSearchParams({ epoch, since })}`, { signal: AbortSignal.timeout(GIVE_UP_MS) });
  if (!reply.ok) throw Object.assign(new Error(), { said: await reply.text() });
  return reply.json();
}

async function follow() {
  let [epoch, version, names] = ["", 0, ""];
  let answeredAt = Date.now();
  let opening = true; // until all that the edge had when the page was opened is here
  let catchingUp = true; // the same, and again after the edge restarts
  for (;;) {
    let update = null;
    try {
      update = await ask(epoch, version);
    } catch (error) {
      const lostS = Math.max((Date.now() - answeredAt) / 1000, 1);
      const cause = error.said ? `: ${error.said}` : "";
      show($("alerts"), el("div", "lost", `Lost the edge ${duration(lostS)} ago${cause}. This page is out of date; trying again.`));
      $("connection").textContent = "Not live";
      renderDrones(lostS);
    }
    document.body.classList.toggle("lost", !update);
    if (update) {
      answeredAt = Date.now();
      catchingUp ||= update.epoch !== epoch;
      ({ epoch, version } = update);
      for (const section of update.sections) lists.noteArrivals(scene.add(section, epoch).detections, opening ? 0 : answeredAt);
      for (const find of update.finds) scene.setFind(find, epoch);
      for (const { shown, closed } of update.coverage) scene.setCoverage(shown, closed);
      if (!update.more) scene.keepOnly(epoch);
      scene.setDrones(update.drones);
      renderDrones();
      const namesBefore = names;
      names = JSON.stringify(update.drones.map((drone) => [drone.name, drone.doubts]));
      lists.inDoubt = !!update.fault || (catchingUp && update.more);
      const news = update.sections.length + update.finds.length + update.coverage.length;
      catchingUp || news || names !== namesBefore ? render() : lists.render();
      opening &&= update.more;
      catchingUp &&= update.more;
      const fault = update.fault && [update.fault.message, update.fault.fix].filter(Boolean).join("; ");
      const loading = catchingUp && "Loading earlier results: the map is not complete yet.";
      showAlerts([fault, loading, ...update.notices, ...(catchingUp ? [] : scene.warnings())].filter(Boolean));
      $("connection").textContent = "● Live";
    }
    if (!update?.more) await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

function openReport() {
  const data = JSON.parse($("data").textContent);
  data.sheets.forEach(([drone, run, task], index) => sheets.index.set(`${task} ${run} ${drone}`, index));
  for (const section of data.sections) scene.add(section, "");
  for (const find of data.finds) scene.setFind(find, "");
  scene.setCoverage(data.coverage);
  scene.setDrones(data.drones);
  lists.inDoubt = data.unread.length > 0;
  showAlerts([...scene.warnings(), ...data.unread, ...data.notes]);
  const times = data.sections.flatMap(({ ends }) => [ends.first?.when, ends.when]).filter((when) => when?.[1]);
  times.sort((a, b) => a[0] - b[0]);
  if (times.length) $("connection").textContent = `${moment(times[0])} to ${moment(times.at(-1))}`;
  $("order").value = "score";
  renderDrones();
  render();
}

function fitAll() {
  map.following = true;
  render();
}

document.title = $("title").textContent = isLive ? "Live search map" : "Search report";
for (const id of ["colour", "links", "label", "score", "order"]) $(id)[$(id).options ? "onchange" : "oninput"] = render;
$("drone").onchange = $("period").onchange = $("fit").onclick = fitAll;
$("zoom-in").onclick = () => map.zoom(2);
$("zoom-out").onclick = () => map.zoom(0.5);
isLive ? follow() : openReport();
