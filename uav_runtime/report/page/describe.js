// How a find or a gap reads, in a row, in the panel and on paper.

import { crop } from "./crops.js";
import { badge, el, show, small } from "./dom.js";
import { gapSwatch } from "./legend.js";
import { GAPS } from "./paint.js";
import { scene } from "./scene.js";
import { choice } from "./tabs.js";
import { area, counted, distance, dotted, duration, moment, own, place, said } from "./text.js";

export const CAUTIONS = {
  provisional: "Seen only in a light copy. The exact picture is still to be examined.",
  "not confirmed": "Seen in a light copy, but the detector found nothing there in the exact picture.",
};

export const labelAndScore = ({ label, score }) => dotted(own(label), score?.toFixed(2));
export const placeOf = ({ point, errorM }) =>
  point ? `${place(point)} ±${distance(Math.ceil(errorM))}` : "position unknown";

export function badgesOf({ verdict, unread, standing }) {
  return [unread && badge("new"), verdict && badge(verdict), CAUTIONS[standing] && badge(standing, "caution")];
}

export const gapName = ({ kind }) => GAPS[kind]?.name ?? "Examined, but not on the map";

// Its size, its place and its cause.
export function gapLines(gap) {
  if (gap.rings) return [area(gap.areaM2), `around ${place(gap.point)}`];
  const lasted = gap.when[0] != null && gap.end[0] > gap.when[0] + 1 && duration(gap.end[0] - gap.when[0]);
  return [
    dotted(gap.count && counted(gap.count, "picture"), gap.lengthM && distance(gap.lengthM), lasted, said(gap.why)),
    dotted(
      scene.flightName(gap.drone, gap.run),
      moment(gap.when, false),
      gap.point ? `drone at ${place(gap.point)}` : "position unknown",
    ),
  ];
}

function findLines(find) {
  const title = el(
    "span",
    "title",
    el("b", "", `No. ${find.number}`),
    el("span", "label", labelAndScore(find)),
    ...badgesOf(find),
  );
  if (find.gone)
    return [
      title,
      small(scene.find(find.number) ? `now part of No. ${scene.find(find.number).number}` : "no longer at the edge"),
    ];
  const seen = small(
    moment(find.when, false),
    own(find.sightings[0][0]),
    find.sightings.length > 1 && `seen ${find.sightings.length}×`,
  );
  return [title, seen, find.note ? el("small", "note", own(find.note)) : small(placeOf(find))];
}

export function fillRow(row, item) {
  const isFind = item.kind === "find";
  const isChosen = item.key === choice.item?.key;
  row.className = ["row", item.gone ? "dismissed" : item.verdict, item.unread && "unread", isChosen && "chosen"]
    .filter(Boolean)
    .join(" ");
  if (!row.firstChild || (isFind && row.firstChild.dataset.of !== JSON.stringify(item.sightings[0]))) {
    row.replaceChildren(isFind ? crop(item.sightings[0]) : gapSwatch(item.kind), el("span", "lines"));
  }
  if (isFind) row.dataset.number = item.number;
  show(
    row.lastChild,
    ...(isFind ? findLines(item) : [el("b", "", gapName(item)), ...gapLines(item).map((line) => small(line))]),
  );
}
