// Which part of the page is open, and which find or gap is chosen in it.

import { $ } from "./dom.js";
import { announce, on } from "./events.js";
import { scene } from "./scene.js";

export const currentTab = () => document.body.dataset.tab;

// `item` is a find, a gap or null. `among` lists all that lie at the spot on the map where it was picked.
export const choice = { item: null, among: null, fromMap: false };

export const chosenFind = () => (choice.item?.kind === "find" ? choice.item : null);

export function openTab(name) {
  document.body.dataset.tab = name;
  for (const each of $("tabs").children) each.ariaCurrent = each.value === name;
  announce("tab");
}

export function choose(item, { among = null, fromMap = false } = {}) {
  Object.assign(choice, { item, among, fromMap });
  const tab = (item ?? among?.[0])?.kind === "find" ? "finds" : "ground";
  $("panel").hidden = !item && !among;
  if (!$("panel").hidden && tab !== currentTab()) openTab(tab);
  announce("chosen");
}

for (const each of $("tabs").children) {
  each.onclick = () => {
    $("enlarge").ariaPressed = false; // The larger map would cover what is asked for.
    choose(null);
    openTab(each.value);
  };
}

// A find that joins another is followed there.
on("finds", () => {
  const joined = choice.item?.gone && scene.find(choice.item.number);
  if (joined) choose(joined, { fromMap: true });
});
