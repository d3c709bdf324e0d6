// Makes a new find hard to miss, whatever the filter: a button in the header, a card on the map, the title and a chime.

import { crop } from "./crops.js";
import { labelAndScore } from "./describe.js";
import { confirmThen } from "./dialogs.js";
import { $, el, small } from "./dom.js";
import { isLive } from "./edge.js";
import { on } from "./events.js";
import { inListOrder } from "./find_list.js";
import { markSeen } from "./judging.js";
import { scene } from "./scene.js";
import { choice, choose } from "./tabs.js";
import { counted, own, whole } from "./text.js";

const CHIME_APART_MS = 3000;
const CARD_MS = 60000; // The card covers some of the map. The button in the header stays.

let unread = [];
let opened = false; // The finds that were there when the page opened get no card.
let latest = null; // the find on the card
let [audio, chimedAt, cardTimer] = [null, 0, 0];

function chime() {
  if (!audio || !$("sound").checked || Date.now() - chimedAt < CHIME_APART_MS) return;
  chimedAt = Date.now();
  const [tone, volume, now] = [
    new OscillatorNode(audio, { frequency: 880 }),
    new GainNode(audio, { gain: 0.2 }),
    audio.currentTime,
  ];
  tone.frequency.setValueAtTime(1320, now + 0.12);
  volume.gain.setTargetAtTime(0, now + 0.2, 0.08);
  tone.connect(volume).connect(audio.destination);
  tone.start();
  tone.stop(now + 0.6);
  navigator.vibrate?.(200);
}

function noteArrivals() {
  if (!scene.hasAllFinds) return;
  const arrived = unread.filter((find) => !find.announced);
  for (const find of arrived) find.announced = true;
  const areNews = opened;
  opened = true;
  if (!areNews || !arrived.length) return;
  latest = arrived.at(-1);
  $("arrival").replaceChildren(
    crop(latest.sightings[0]),
    el("span", "", el("b", "", `New: No. ${latest.number}`), small(labelAndScore(latest))),
  );
  $("arrival").hidden = false;
  clearTimeout(cardTimer);
  cardTimer = setTimeout(() => ($("arrival").hidden = true), CARD_MS);
  $("news").animate({ scale: [1, 1.15, 1] }, { duration: 400, iterations: 3 });
  chime();
}

function showNews() {
  unread = [...scene.finds.values()].filter((find) => find.unread);
  noteArrivals();
  $("news").hidden = $("all-seen").hidden = !unread.length;
  $("news").textContent = `${whole(unread.length)} new`;
  if (!latest?.unread || latest.gone) $("arrival").hidden = true;
  document.title = `${unread.length ? `(${whole(unread.length)}) ` : ""}${own(scene.name)}`;
}

export function openNextNew() {
  const [find] = inListOrder(unread.filter((each) => each.unread && each !== choice.item));
  if (find) choose(find);
}

on("finds name", showNews);
$("news").onclick = openNextNew;
$("arrival").onclick = () => choose(latest);
$("all-seen").onclick = () => {
  const finds = unread; // not those that arrive while the question is open
  confirmThen(
    `Mark ${counted(finds.length, "new find")} as seen?`,
    "They stay in the list, to be judged.",
    "Mark as seen",
    () => markSeen(finds),
  );
};
// A browser allows sound only once the page has been touched.
if (isLive)
  for (const type of ["click", "keydown"]) addEventListener(type, () => (audio ??= new AudioContext()), { once: true });
