// One find in full: its sightings, its position to hand over, its verdict and its note.

import { crop, cropWithScale, surroundings } from "./crops.js";
import { CAUTIONS, badgesOf, labelAndScore, placeOf } from "./describe.js";
import { confirmThen, telling, toast } from "./dialogs.js";
import { $, badge, button, el, show, small } from "./dom.js";
import { isLive } from "./edge.js";
import { on } from "./events.js";
import { canUndo, judge, markSeen, setNote, split, undo } from "./judging.js";
import { map } from "./map.js";
import { ROUTES } from "./paint.js";
import { projectPoint } from "./projection.js";
import { detailOf } from "./records.js";
import { scene } from "./scene.js";
import { choose, chosenFind } from "./tabs.js";
import { counted, moment, own, place, said, unit, whole } from "./text.js";
import { openPicture } from "./viewer.js";

const FORMS = { degrees: "Degrees", minutes: "Minutes", utm: "UTM", mgrs: "MGRS" };
const CROPS_AT_FIRST = 23;
const GLANCE_MS = 300; // A find that is stepped past sooner has not been seen.
const [NOTE_PAUSE_MS, RETRY_MS] = [800, 3000];

// `looking` and `marked` name sightings, as `nameOf` does. `marked` is null unless the operator is splitting the find.
let open = null; // { find, version, detail, failure, looking, marked, crops }
let form = "degrees"; // the one that was last copied
const drafts = new Map(); // notes that are not yet saved, by their finds
const refused = new Set(); // the finds of those that have been tried
let noteTimer = 0;

const nameOf = (seen) => JSON.stringify(seen);
const lookedAt = () => open?.detail?.sightings.find(({ seen }) => nameOf(seen) === open.looking);

// The clipboard's own interface is missing where the page is not on loopback.
async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  const field = document.body.appendChild(Object.assign(el("textarea", "unseen"), { value: text, readOnly: true }));
  field.focus({ preventScroll: true });
  field.select();
  const copied = document.execCommand("copy");
  field.remove();
  if (!copied) throw new Error("the browser does not allow it");
}

export const copyPosition = telling("It was not copied", async (which = form) => {
  const text = open?.detail?.positions?.[(form = which)];
  if (!text) return;
  await copy(text);
  toast(`Copied ${text}`);
});

function showPosition({ find, detail, failure }) {
  const line = ([which, name]) => {
    const copier = button("Copy", () => copyPosition(which), { ariaLabel: `Copy as ${name}`, value: which });
    return el("div", "form", el("span", "", name), el("code", "", detail.positions[which]), copier);
  };
  const from = detail?.sightings.find(({ dronePoint }) => dronePoint)?.dronePoint;
  const byDrone = find.point && detail?.sightings.length > 0 && !detail.sightings.some(({ posed }) => posed);
  const unplaced = from ? `No position: it is near the horizon, seen from ${place(from)}.` : "Its position is unknown.";
  show(
    $("position"),
    ...(detail?.positions ? Object.entries(FORMS).map(line) : [el("p", "", find.point ? placeOf(find) : unplaced)]),
    byDrone && el("p", "bad", "This is where the drone was. The radius reaches all that its picture could show."),
    find.point && !byDrone && small("It is within that radius 9 times in 10, if the ground is level."),
    failure && el("p", "bad", `Its details could not be loaded: ${said(failure)}`),
  );
}

function showLook() {
  const sighting = lookedAt();
  const state = `${open.looking} ${!!sighting}`;
  if ($("look").dataset.of === state) return;
  $("look").dataset.of = state;
  $("full-picture").disabled = !sighting;
  if (!sighting) {
    $("look").replaceChildren(crop(JSON.parse(open.looking)));
    return show($("facts"));
  }
  const { drone, run, when, heightM, headingDeg, detector, route, file } = sighting;
  const parts = [cropWithScale(sighting), isLive && surroundings(sighting)].filter(Boolean);
  $("look").replaceChildren(...parts);
  show(
    $("facts"),
    small(scene.flightName(drone, run), moment(when), own(file)),
    small(unit(heightM, "m above home"), headingDeg != null && `heading ${whole(headingDeg)}°`, ROUTES[route]?.[0]),
    small(`Detector: ${own(detector)}`),
  );
}

function tapSighting(name) {
  open.looking = name;
  if (open.marked && !open.marked.delete(name)) open.marked.add(name);
  render();
}

function showSightings({ find, looking, marked, crops }) {
  const all = find.sightings;
  const names = all.slice(0, crops).map(nameOf);
  const held = new Map([...$("sightings").children].map((each) => [each.value, each]));
  const made = (name, index) =>
    button(crop(all[index]), () => tapSighting(name), { value: name, ariaLabel: `Sighting ${index + 1}` });
  const buttons = names.map((name, index) => held.get(name) ?? made(name, index));
  if (String(names) !== String([...held.keys()])) $("sightings").replaceChildren(...buttons);
  for (const each of buttons) each.ariaPressed = marked ? marked.has(each.value) : each.value === looking;
  $("sightings").classList.toggle("marking", !!marked);
  $("sighting-count").textContent = counted(find.sightings.length, "sighting");
  $("more-sightings").hidden = all.length <= crops;
  $("split").hidden = find.sightings.length < 2 || !!marked;
  $("splitting").hidden = !marked;
  $("split-off").disabled = !marked?.size || marked.size >= find.sightings.length;
}

function render() {
  const { find } = open;
  const emulated = scene.isEmulated(...find.sightings[0]) && badge("emulated");
  show($("panel-title"), el("b", "", `No. ${find.number}`), el("span", "label", labelAndScore(find)));
  show(
    $("remarks"),
    ...badgesOf(find),
    emulated,
    find.also.length > 0 && small(`Also No. ${find.also.join(", ")}`),
    CAUTIONS[find.standing] && small(CAUTIONS[find.standing]),
  );
  for (const each of document.querySelectorAll("[data-verdict]"))
    each.ariaPressed = each.dataset.verdict === find.verdict;
  $("undo").disabled = !canUndo(find);
  const note = drafts.get(find) ?? find.note;
  if ($("note").value !== note) $("note").value = note;
  $("note").hidden = !isLive && !note;
  showLook();
  showPosition(open);
  showSightings(open);
}

async function load(opened) {
  const { version } = opened;
  const [detail, failure] = await detailOf(opened.find).then(
    (got) => [got],
    (error) => [opened.detail, error.message],
  );
  if (open !== opened || version !== opened.version) return;
  Object.assign(opened, { detail, failure });
  if (failure) setTimeout(() => open === opened && load(opened), RETRY_MS);
  if (detail?.sightings.length && !lookedAt()) opened.looking = nameOf(detail.sightings[0].seen);
  map.sighted = (detail?.sightings ?? []).map(({ point }) => projectPoint(point));
  map.redraw();
  render();
}

// A note that the edge did not take stays in its box, and is sent again until it does.
async function saveNote([find, note]) {
  const present = scene.find(find.number) ?? find;
  if (present.unsaved?.note === note) return;
  if (await setNote(present, note, !refused.has(find))) {
    if (drafts.get(find) === note) drafts.delete(find);
    if (refused.delete(find)) toast(`The note on No. ${present.number} is saved.`);
  } else {
    refused.add(find);
    saveNotesIn(RETRY_MS);
  }
}

const saveNotes = () => [...drafts].forEach(saveNote);

function saveNotesIn(ms) {
  clearTimeout(noteTimer);
  noteTimer = setTimeout(saveNotes, ms);
}

export function startSplit() {
  if (!isLive || !(open?.find.sightings.length > 1)) return;
  Object.assign(open, { marked: open.marked ? null : new Set(), crops: Infinity });
  render();
  $("sightings").firstChild.focus();
  $("splitting").scrollIntoView({ block: "nearest" });
}

function confirmSplit() {
  const { find, marked } = open;
  const go = telling(`No. ${find.number} was not split`, async () => {
    const part = await split(
      find,
      [...marked].map((name) => JSON.parse(name)),
    );
    choose(part);
    toast(`No. ${part.number} is split off from No. ${find.number}.`);
  });
  const explanation = `${counted(marked.size, "sighting")} will get a new number, with no verdict. This cannot be undone.`;
  confirmThen(`Split No. ${find.number}?`, explanation, "Split", go);
}

export const openFullPicture = () => isLive && lookedAt() && openPicture(open.find, lookedAt());

on("chosen find finds", (topics) => {
  const find = chosenFind();
  if (find !== open?.find) {
    saveNotes();
    open = find && { find, looking: nameOf(find.sightings[0]), marked: null, crops: CROPS_AT_FIRST };
    $("find").scrollTop = 0;
  }
  if (!open) return;
  const version = `${find.sightings.length} ${find.point} ${find.errorM} ${find.standing}`;
  if (version !== open.version || topics.has("chosen")) load(Object.assign(open, { version }));
  if (topics.has("chosen") && find.unread) setTimeout(() => open?.find === find && markSeen([find]), GLANCE_MS);
  render();
});

for (const each of document.querySelectorAll("[data-verdict]")) {
  each.onclick = () => judge(open?.find, each.dataset.verdict);
}
$("undo").onclick = () => undo(open?.find);
$("note").readOnly = !isLive;
$("note").onblur = saveNotes;
$("note").oninput = () => {
  drafts.set(open.find, $("note").value);
  saveNotesIn(NOTE_PAUSE_MS);
};
$("note").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("note").blur();
};
$("more-sightings").onclick = () => ((open.crops = Infinity), render());
$("split").onclick = $("cancel-split").onclick = startSplit;
$("split-off").onclick = confirmSplit;
$("full-picture").onclick = $("look").onclick = openFullPicture;
addEventListener("beforeunload", (event) => drafts.size && (saveNotes(), event.preventDefault()));
