// The list of finds, and the ways to step through it.

import { fillRow } from "./describe.js";
import { toast } from "./dialogs.js";
import { $ } from "./dom.js";
import { announce, on } from "./events.js";
import { shown } from "./filter.js";
import { Rows } from "./rows.js";
import { byNumber, scene } from "./scene.js";
import { choice, choose } from "./tabs.js";

const ORDERS = {
  number: byNumber,
  newest: (a, b) => b.when[0] - a.when[0] || b.number - a.number,
  score: (a, b) => b.score - a.score || a.number - b.number,
};

export const findRows = new Rows($("finds"), fillRow, (find) => choose(scene.find(find.number) ?? null));

export const inListOrder = (finds) => [...finds].sort(ORDERS[$("order").value]);

let settled = false; // Until all the stored finds are here, the list is put in order afresh.

function showFinds(topics) {
  const finds = inListOrder(shown.finds);
  const untouched = !settled && !$("finds").scrollTop && !choice.item;
  topics.has("filter") || untouched ? findRows.reset(finds) : findRows.update(finds, ORDERS[$("order").value]);
  settled ||= scene.hasAllFinds;
  $("no-finds").hidden = findRows.items.length > 0;
  $("no-finds").textContent = scene.finds.size
    ? "The filter hides every find."
    : scene.hasAllFinds
      ? "Nothing has been found."
      : "Loading…";
}

$("go-to").onsubmit = (event) => {
  event.preventDefault();
  const typed = $("number").value.trim();
  const number = Number(typed.replace(/^(no\.?|#)\s*/i, ""));
  const find = scene.find(number);
  if (!find) return typed && toast(`There is no find with the number ${typed}.`);
  if (find.number !== number) toast(`No. ${number} is now part of No. ${find.number}.`);
  $("number").value = "";
  $("number").blur();
  choose(find);
};
$("more-filters").onclick = ({ target }) => (target.ariaExpanded = target.ariaExpanded !== "true");
$("order").onchange = () => announce("filter");
on("finds filter", showFinds);
on("find", () => findRows.refresh());
on("chosen", () => findRows.reveal(choice.item));
