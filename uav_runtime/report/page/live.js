// Follows the edge: the fleet each second, and the search's records as they come.

import { toast } from "./dialogs.js";
import { earlierSearch, get, pause, viewing } from "./edge.js";
import { announce, announceSoon } from "./events.js";
import { map } from "./map.js";
import { scene } from "./scene.js";
import { nameEarlierSearch, setName } from "./searches.js";
import { said } from "./text.js";

const FLEET_MS = 1000;
const RETRY_MS = 1000;
const FLEET_WITHIN_MS = 4000;
const UPDATE_WITHIN_MS = 30000; // It may be megabytes, over a poor link.

const failures = new Map(); // of each of the two loops, while it fails: since when, and the edge's reason

function noteContact(loop, error, answeredAt) {
  error
    ? failures.set(loop, { answeredAt, why: error.status && error.message.replace(/\.$/, "") })
    : failures.delete(loop);
  const [failure] = failures.values();
  if (!failure && !scene.lost) return;
  scene.lost = failure && { seconds: Math.max((Date.now() - failure.answeredAt) / 1000, 1), why: failure.why };
  announce("contact");
}

async function follow(ask, take) {
  for (let answeredAt = Date.now(); ;) {
    const [answer, error] = await ask().then(
      (got) => [got],
      (failed) => [null, failed],
    );
    if (!error) answeredAt = Date.now();
    noteContact(take, error, answeredAt);
    await (error ? pause(RETRY_MS) : take(answer));
  }
}

let version = "";
let stateText = "";

function takeUpdate(update) {
  const { epoch, finds, sections, coverage, drones, flights, fault, more } = update;
  const before = `${scene.hasAllFinds} ${scene.complete}`;
  if (epoch !== scene.epoch) scene.complete = false;
  Object.assign(scene, { epoch, store: update.store, inDoubt: !!fault || update.notices.length > 0 });
  version = update.version;
  for (const find of finds) scene.setFind(find, epoch);
  for (const section of sections) scene.addSection(section, epoch);
  for (const { shown, closed } of coverage) scene.setCoverage(shown, closed);
  scene.setDrones(drones, flights);
  scene.notices = [fault && [fault.message, fault.fix].filter(Boolean).join("; "), ...(update.notices ?? [])].filter(
    Boolean,
  );
  if (!more && !scene.complete) scene.keepOnly(epoch);
  scene.complete ||= !more;
  scene.hasAllFinds ||= !more;
  const advanced = before !== `${scene.hasAllFinds} ${scene.complete}`;
  const stateBefore = stateText;
  stateText = JSON.stringify([
    scene.notices,
    flights,
    drones.map((each) => [each.name, each.doubts, each.fault, each.gaps_between.length]),
  ]);
  if (finds.length) announce("find");
  if (finds.length || advanced) announceSoon("finds");
  if (sections.length || coverage.length || advanced || stateText !== stateBefore) announceSoon("ground");
}

let started = false;

function takeFleet(fleet) {
  scene.fleet = fleet;
  announce("fleet");
  if (!earlierSearch) {
    if ((viewing.search ??= fleet.search.id) !== fleet.search.id) location.reload();
    setName(fleet.search.title);
  }
  if (!started) start();
  return pause(FLEET_MS);
}

// This waits for the fleet's first answer, which names the search.
function start() {
  started = true;
  follow(() => get("updates", { epoch: scene.epoch, since: version, wait: 1 }, UPDATE_WITHIN_MS), takeUpdate);
  if (earlierSearch) nameEarlierSearch();
  const useTiles = ({ tiles, fault }) => (fault && toast(said(fault), true), tiles && map.setTiles(tiles));
  get("tiles", {}, UPDATE_WITHIN_MS).then(useTiles, () => {});
}

export const followEdge = () => follow(() => get("fleet", {}, FLEET_WITHIN_MS), takeFleet);
