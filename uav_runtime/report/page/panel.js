// The panel for whatever is chosen: a find, a gap, or all that lies at one spot.

import { fillRow, gapLines, gapName } from "./describe.js";
import { $, el, show, small } from "./dom.js";
import { on } from "./events.js";
import { findRows } from "./find_list.js";
import { gapRows } from "./ground.js";
import { Rows } from "./rows.js";
import { scene } from "./scene.js";
import { choice, choose, currentTab } from "./tabs.js";
import { counted, own } from "./text.js";

const NAMES_SHOWN = 300;

const spotRows = new Rows($("spot"), fillRow, pick);

function pick(item, fromMap = true) {
  choose(item.gone ? (scene.find(item.number) ?? null) : item, { among: choice.among, fromMap });
}

// To the next row, or with -1 the one before: of the spot if one is open, and otherwise of the list.
export function step(by) {
  const rows = choice.among ? spotRows : { finds: findRows, ground: gapRows }[currentTab()];
  const item = rows?.beside(choice.item, by);
  if (item) pick(item, !!choice.among);
}

// From an item back to the spot that it was picked from, and from there to nothing.
export const back = () => choose(null, { among: choice.item && choice.among, fromMap: true });

function showGap(gap) {
  const names = gap.pictures ?? [];
  const others = names.length > NAMES_SHOWN ? ` and ${names.length - NAMES_SHOWN} more` : "";
  show($("panel-title"), el("b", "", gapName(gap)));
  show(
    $("gap"),
    ...gapLines(gap).map((line) => el("p", "", line)),
    small(names.slice(0, NAMES_SHOWN).map(own).join(", ") + others),
  );
}

on("chosen", () => {
  const { item, among } = choice;
  const part = item ? (item.kind === "find" ? "find" : "gap") : "spot";
  for (const each of ["find", "gap", "spot"]) $(each).hidden = each !== part;
  $("previous").hidden = $("next").hidden = !item;
  $("judging").hidden = part !== "find";
  if (among && spotRows.items !== among) spotRows.reset(among);
  if (part === "gap") showGap(item);
  if (part === "spot" && among)
    show(
      $("panel-title"),
      el("b", "", `${counted(among.length, among[0].kind === "find" ? "find" : "gap")} at this spot`),
    );
});
on("find chosen", () => choice.among && spotRows.refresh());
$("previous").onclick = () => step(-1);
$("next").onclick = () => step(1);
$("close-panel").onclick = back;
