// Verdicts, notes and splits. A change shows at once, and is taken back, with a message, if the edge does not store it.

import { toast } from "./dialogs.js";
import { isLive, post } from "./edge.js";
import { announce, announceSoon } from "./events.js";
import { scene } from "./scene.js";
import { choose } from "./tabs.js";
import { said } from "./text.js";

const SAVE_MS = 8000;

const done = []; // this device's verdicts, each with the one that it replaced
let sending = Promise.resolve(); // Changes reach the edge in the order in which they were made.

function changed() {
  announce("find");
  announceSoon("finds");
}

function take({ finds }) {
  for (const find of finds) scene.setFind(find, scene.epoch);
  changed();
}

// Says whether the edge has stored it. A failure is told if the change has a name, `what`.
function change(finds, fields, path, body, what) {
  const mine = finds.map((find) => {
    const before = Object.fromEntries(Object.keys(fields).map((name) => [name, find[name]]));
    find.stored = { ...before, ...find.stored };
    Object.assign(find, (find.unsaved = { ...find.unsaved, ...fields }));
    return find.unsaved;
  });
  changed();
  const settle = (saved) => {
    finds.forEach((find, index) => {
      if (saved) Object.assign(find.stored, fields);
      if (find.unsaved === mine[index]) Object.assign(find, find.stored, { unsaved: null, stored: null });
    });
  };
  return (sending = sending.then(async () => {
    try {
      const answer = await post(path, { ...body, store: scene.store }, { withinMs: SAVE_MS });
      settle(true);
      take(answer);
      return true;
    } catch (error) {
      settle(false);
      changed();
      if (what) toast(`${what} was not saved: ${said(error.message)}`, true);
      return false;
    }
  }));
}

function setVerdict(find, verdict) {
  const body = { verdict, sightings: find.sightings.length };
  return change(
    [find],
    { verdict, unread: false },
    `finds/${find.number}/verdict`,
    body,
    `The verdict on No. ${find.number}`,
  );
}

export async function judge(find, verdict) {
  if (!isLive || !find || find.verdict === verdict) return;
  const step = { number: find.number, before: find.verdict, verdict };
  done.push(step);
  if (!(await setVerdict(find, verdict)) && done.includes(step)) done.splice(done.indexOf(step), 1);
}

export const canUndo = (open) => !!open.verdict || done.length > 0;

// The `open` find's verdict, whoever gave it. If it has none, this device's last, unless someone has changed that since.
export function undo(open) {
  const index = open?.verdict
    ? done.findLastIndex((step) => scene.find(step.number) === open && step.verdict === open.verdict)
    : done.length - 1;
  const step = index < 0 ? open?.verdict && { ...open, before: null } : done.splice(index, 1)[0];
  const find = step && scene.find(step.number);
  if (!find) return;
  if (find !== open) choose(find);
  if (find.verdict !== step.verdict)
    return toast(`No. ${find.number} has been judged again since, so nothing was undone.`);
  toast(`Undone: No. ${find.number} is ${step.before ?? "not judged"}.`);
  setVerdict(find, step.before);
}

export function setNote(find, note, tellFailure) {
  return change(
    [find],
    { note },
    `finds/${find.number}/note`,
    { note },
    tellFailure && `The note on No. ${find.number}`,
  );
}

export function markSeen(finds) {
  const unread = finds.filter((find) => find.unread);
  if (unread.length) change(unread, { unread: false }, "finds/seen", { numbers: unread.map(({ number }) => number) });
}

// Gives the new find.
export async function split(find, sightings) {
  const answer = await post(`finds/${find.number}/split`, { sightings, store: scene.store });
  take(answer);
  return scene.find(answer.number);
}
