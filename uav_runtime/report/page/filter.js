// What the operator wants shown, and what that leaves. The list, the map, the header, downloads and paper all follow it.

import { $ } from "./dom.js";
import { announce, on } from "./events.js";
import { flightKey, scene } from "./scene.js";
import { own } from "./text.js";

const VERDICTS = {
  open: (find) => find.verdict !== "dismissed",
  unjudged: (find) => !find.verdict,
  kept: (find) => find.verdict === "kept",
  dismissed: (find) => find.verdict === "dismissed",
  all: () => true,
};

// One drone's flights, or with a `run` one of them. Both are null for the whole search.
export const alone = { drone: null, run: null };

// `flown` are the finds of the flights that are shown, and `finds` those of them that pass the rest of the filter.
export const shown = { sections: [], drones: [], area: [], gaps: [], flown: [], finds: [] };

const isShownFlight = (drone, run) => alone.drone === null || (drone === alone.drone && (alone.run ?? run) === run);

export function showAlone(drone = null, run = null) {
  Object.assign(alone, { drone, run });
  announce("filter", "flights");
}

export const aloneName = () =>
  alone.drone !== null && (alone.run === null ? own(alone.drone) : scene.flightName(alone.drone, alone.run));

export function filterInWords() {
  const [words, score] = [$("words").value.trim(), $("score").valueAsNumber];
  const parts = [
    $("verdicts").selectedOptions[0].text.toLowerCase(),
    words && `label or note has “${own(words)}”`,
    !isNaN(score) && `score at least ${score}`,
    aloneName() ? `only ${aloneName()}` : "all flights",
  ];
  return parts.filter(Boolean).join("; ");
}

function selectGround() {
  const { area, pieces, closed } = scene.coverage; // These are of the whole search, whatever is selected.
  const wanted = ({ drone, run }) => isShownFlight(drone, run);
  const sections = [...scene.sections.values()].filter(wanted);
  const drones = [...scene.drones.values()].filter(({ name }) => (alone.drone ?? name) === name);
  const between = drones.flatMap((drone) => drone.gapsBetween).filter(wanted);
  const lines = sections
    .flatMap((section) => section.gaps)
    .concat(between)
    .filter(({ key }) => !closed.has(key));
  Object.assign(shown, { sections, drones, area, gaps: pieces.concat(lines) });
}

function selectFinds() {
  const [words, score] = [$("words").value.trim().toLowerCase(), $("score").valueAsNumber];
  const hasWords = ({ label, note }) =>
    !words || label.toLowerCase().includes(words) || note.toLowerCase().includes(words);
  const hasVerdict = VERDICTS[$("verdicts").value];
  const all = [...scene.finds.values()];
  shown.flown =
    alone.drone === null ? all : all.filter(({ sightings }) => sightings.some((each) => isShownFlight(...each)));
  shown.finds = shown.flown.filter((find) => hasVerdict(find) && !((find.score ?? score) < score) && hasWords(find));
}

export const shownFlights = () => [...scene.flights.values()].filter(({ drone, run }) => isShownFlight(drone, run));

export function findsByFlight() {
  const counts = new Map();
  for (const { sightings } of scene.finds.values()) {
    for (const key of new Set(sightings.map((each) => flightKey(...each)))) counts.set(key, (counts.get(key) ?? 0) + 1);
  }
  return counts;
}

on("ground flights", selectGround);
on("finds filter", selectFinds);
$("words").oninput = $("score").oninput = $("verdicts").onchange = () => announce("filter");
