// How much ground is examined, and by what, and the list of the gaps.

import { fillRow } from "./describe.js";
import { $, el, show, small } from "./dom.js";
import { on } from "./events.js";
import { alone, shown } from "./filter.js";
import { GAPS } from "./paint.js";
import { Rows } from "./rows.js";
import { scene } from "./scene.js";
import { choice, choose } from "./tabs.js";
import { own, whole } from "./text.js";

// Ground comes first, the largest piece at the top, and then the rest as it was flown.
const gapOrder = (a, b) => (b.areaM2 ?? 0) - (a.areaM2 ?? 0) || a.when[0] - b.when[0];

export const gapRows = new Rows($("gaps"), fillRow, (gap) => choose(gap));

export const gapsInOrder = () => shown.gaps.toSorted(gapOrder);

// It is a plain number only if no record, position or footprint is missing.
export function gapCount() {
  const { length } = shown.gaps.filter((gap) => GAPS[gap.kind]);
  const inDoubt =
    scene.inDoubt || !scene.complete || !scene.coverage.known || shown.drones.some((drone) => drone.doubts.length);
  if (!inDoubt && length === shown.gaps.length) return whole(length);
  return length ? `${whole(length)} or more` : "unknown";
}

export function coverageLines() {
  const { summary, detectors, caution } = scene.coverage;
  const whose = summary && alone.drone !== null ? "Of all flights: " : "";
  return [
    el("b", "covered", whose + (summary ?? (scene.complete ? "Coverage is unknown" : "Coverage is not known yet"))),
    detectors.length > 0 && el("small", "detectors", `Detector: ${detectors.map(own).join("; ")}`),
    caution ? el("small", "caution", `${caution}.`) : summary && small("A detector can miss what is in a picture."),
  ];
}

on("ground flights", (topics) => {
  for (const id of ["coverage", "caption"]) show($(id), ...coverageLines());
  topics.has("flights") ? gapRows.reset(gapsInOrder()) : gapRows.update(gapsInOrder(), gapOrder, false);
  const count = gapCount();
  $("gap-count").textContent = `Gaps (${count})`;
  show($("doubts"), ...scene.doubts().map((text) => small(text)));
  $("no-gaps").hidden = shown.gaps.length > 0;
  $("no-gaps").textContent =
    count === "0" ? "None." : "None can be told: some records, positions or footprints are unknown.";
});
on("chosen", () => gapRows.reveal(choice.item));
