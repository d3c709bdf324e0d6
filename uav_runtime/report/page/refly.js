// A mission over the gaps, for the pilot to review.

import { telling } from "./dialogs.js";
import { $, button, el, save } from "./dom.js";
import { post } from "./edge.js";
import { on } from "./events.js";
import { map } from "./map.js";
import { circle, marker, pathOf, stroke } from "./pen.js";
import { boundsOf, projectLine } from "./projection.js";
import { currentTab } from "./tabs.js";
import { said } from "./text.js";

const COLOURS = ["#7b1fa2", "#00695c", "#5d4037", "#1b1f23"]; // of each mission's path and its button
const colourOf = (index) => COLOURS[index % COLOURS.length];
let paths = [];

function sketch(pen, view) {
  for (const [index, xy] of paths.entries()) {
    stroke(pen, pathOf(view, xy), "#fff", 5);
    stroke(pen, pathOf(view, xy), colourOf(index), 2.5);
    marker(pen, circle(view.x(xy[0]), view.y(xy[1]), 6), colourOf(index), "#fff");
  }
}

function showPlan(plan) {
  paths = (plan?.missions ?? []).map(({ path }) => projectLine(path));
  $("plan").hidden = !plan;
  $("ground-overview").hidden = !!plan;
  map.redraw();
  if (!plan) return;
  const offer = ({ name, text, about }, index) => {
    const download = button(`Download ${name}`, () => save(name, new Blob([text])), { className: "primary" });
    download.style.setProperty("--blue", colourOf(index));
    return el("div", "mission", el("p", "", said(about)), download);
  };
  // The warnings come first, so that no screen shows the button without them.
  $("missions").replaceChildren(
    el("ul", "", ...plan.notes.map((note) => el("li", "", said(note)))),
    ...plan.missions.map(offer),
  );
  if (paths.length) map.frame(boundsOf(paths));
}

const plan = telling("No mission was made", async () => showPlan(await post("refly")));

$("refly").onclick = async () => {
  $("refly").disabled = true;
  await plan();
  $("refly").disabled = false;
};
$("close-plan").onclick = () => showPlan(null);
map.sketches.add(sketch);
on("tab", () => currentTab() === "ground" || showPlan(null));
