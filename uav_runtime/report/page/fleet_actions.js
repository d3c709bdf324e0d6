// What the operator can ask of the whole fleet. Each action is offered only while it applies.

import { confirmThen, telling, toast } from "./dialogs.js";
import { $, button, el, show, small } from "./dom.js";
import { isPresent, post } from "./edge.js";
import { on } from "./events.js";
import { scene } from "./scene.js";
import { currentTab } from "./tabs.js";
import { counted, megabytes, moment, own, said } from "./text.js";

let [offer, again, asking] = [null, null, false]; // the edge's answers to `offer` and `examine_again_status`

const command = (name, done) =>
  telling("The fleet was not asked", async () => {
    await post(`edge/${name}`);
    toast(done);
    refresh();
  });

const ACTIONS = {
  waiting_for_wifi: {
    text: "waiting for Wi-Fi to fetch a large file",
    name: "Let it use LTE",
    explanation: "Each drone that lacks the file will fetch it over LTE, if its budget has room.",
    run: command("offer.lte", "Large files may now go over LTE."),
  },
  kept: {
    text: "keeping files that may be newer than this edge's",
    name: "Turn the fleet back to this edge's files",
    explanation: "Those drones will give up their detector or actor for this edge's, which may be older.",
    run: command("offer.insist", "The drones will take this edge's files."),
  },
  failed: {
    text: "unable to load what this edge offers",
    name: "Try again",
    explanation: "Those drones will load it on trial once more, and keep what they have if it fails.",
    run: command("offer.retry", "The drones will try again."),
  },
};

function actionLine([state, { text, name, explanation, run }]) {
  const names = scene.fleet.drones
    .filter(({ following }) => following?.state === state)
    .map((drone) => own(drone.name));
  const ask = () => confirmThen(`${name}?`, explanation, name, run);
  return (
    names.length > 0 &&
    el("div", "offer", el("span", "", `${names.join(", ")}: ${text}.`), button(name, ask, { value: state }))
  );
}

function render() {
  const workload = ({ made_by: madeBy, bytes }) => small(own(madeBy), bytes > 1e5 && megabytes(bytes / 1e6));
  const { release } = scene.fleet;
  show(
    $("offered"),
    release && small(`release ${release}`),
    ...Object.values(offer?.workloads ?? {}).map(workload),
    offer?.actor && small(`actor ${offer.actor.hash.slice(0, 8)}`),
  );
  show($("offers"), ...Object.entries(ACTIONS).map(actionLine));
  const answer = ({ name, state, pictures, reason }) =>
    small(
      own(name),
      state === "taken" ? `took up ${counted(pictures, "picture")}` : "has not answered yet",
      said(reason),
    );
  show(
    $("examining"),
    ...(again?.asked_at_s ? [small(`Asked at ${moment([again.asked_at_s, true])}`), ...again.drones.map(answer)] : []),
  );
}

async function refresh() {
  if (!isPresent || currentTab() !== "fleet") return;
  render();
  if (asking) return;
  asking = true;
  // The page already says so if the edge does not answer.
  [offer, again] = await Promise.all(
    ["offer", "examine_again_status"].map((name) => post(`edge/${name}`).catch(() => null)),
  );
  asking = false;
  render();
}

$("examine-again").onclick = () => {
  const explanation =
    "Every picture that the drones still hold goes back into their backlogs, for the detectors that they have now. Finds and verdicts stay.";
  confirmThen(
    "Examine the pictures again?",
    explanation,
    "Examine again",
    command("examine_again", "The drones are asked to examine their pictures again."),
  );
};
$("fleet-actions").hidden = !isPresent;
on("fleet tab", refresh);
