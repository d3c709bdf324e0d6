// The keyboard.

import { stopDrawing } from "./area.js";
import { printBriefing } from "./briefing.js";
import { openDialog } from "./dialogs.js";
import { $, el, table } from "./dom.js";
import { isLive } from "./edge.js";
import { copyPosition, openFullPicture, startSplit } from "./find_panel.js";
import { judge, undo } from "./judging.js";
import { openNextNew } from "./news.js";
import { back, step } from "./panel.js";
import { choice, choose, chosenFind, currentTab, openTab } from "./tabs.js";

function focus(id) {
  if (!$(id).checkVisibility()) (choose(null), openTab("finds"));
  $(id).focus();
}

// By key: how it is written, what it does, the action, and whether that needs the edge.
const KEYS = {
  arrowdown: ["↓", "Next in the list", () => step(1)],
  arrowup: ["↑", "Previous", () => step(-1)],
  n: ["N", "Next new find", openNextNew, true],
  k: ["K", "Keep", () => judge(chosenFind(), "kept"), true],
  d: ["D", "Dismiss", () => judge(chosenFind(), "dismissed"), true],
  u: ["U", "Undo this find's verdict, or else your last one", () => undo(chosenFind()), true],
  t: ["T", "Type a note", () => chosenFind() && $("note").focus(), true],
  s: ["S", "Split", startSplit, true],
  f: ["F", "Full picture", () => ($("viewer").open ? $("viewer").close() : openFullPicture()), true],
  c: ["C", "Copy the position, in the form last used", () => copyPosition()],
  g: ["G", "Go to a number", () => focus("number")],
  escape: ["Esc", "Close", () => (choice.item || choice.among ? back() : currentTab() === "ground" && stopDrawing())],
  "?": ["?", "These keys", showKeys],
};
const IN_VIEWER = ["k", "d", "f"];
const REPEATING = ["arrowdown", "arrowup"];

function showKeys() {
  const rows = Object.values(KEYS).filter(([, , , needsEdge]) => isLive || !needsEdge);
  openDialog(
    "Keys",
    table(
      ["Key", ""],
      rows.map(([name, what]) => [el("kbd", "", name), what]),
    ),
  );
}

addEventListener("keydown", (event) => {
  const key = event.key?.toLowerCase();
  const commanding = event.ctrlKey || event.metaKey;
  if (commanding && key === "p" && !event.shiftKey) return (event.preventDefault(), printBriefing());
  if (commanding || event.altKey || event.defaultPrevented || $("dialog").open || $("layers").matches(":popover-open"))
    return;
  if (event.target.matches("input:not([type=checkbox]), textarea, select"))
    return key === "escape" && event.target.blur();
  const [, , action, needsEdge] = KEYS[key] ?? [];
  if (!action || (needsEdge && !isLive) || ($("viewer").open && !IN_VIEWER.includes(key))) return;
  if (REPEATING.includes(key) ? !["finds", "ground"].includes(currentTab()) : event.repeat) return;
  event.preventDefault();
  action();
});
$("keys").onclick = showKeys;
// A menu that was opened by the pointer gives the keys back, or K and D would choose from it.
for (const menu of document.querySelectorAll("select")) {
  menu.onpointerdown = () => menu.addEventListener("change", () => menu.blur(), { once: true });
}
