// The search area: drawn on the map, or loaded from a file.

import { confirmThen, telling, toast } from "./dialogs.js";
import { $ } from "./dom.js";
import { post } from "./edge.js";
import { on } from "./events.js";
import { map } from "./map.js";
import { circle, fill, marker, outlineOf, stroke } from "./pen.js";
import { projectLine } from "./projection.js";
import { scene } from "./scene.js";
import { currentTab } from "./tabs.js";
import { area } from "./text.js";

let corners = null; // while it is being drawn

const send = telling("The search area was not changed", async (body, query) => {
  const { area_m2: m2 } = await post("area", body, { query });
  toast(m2 ? `The search area is ${area(m2)}.` : "There is no search area now.");
  stopDrawing();
  if (query) map.fitAll();
});

function sketch(pen, view) {
  if (!corners.length) return;
  const xy = projectLine(corners);
  const outline = outlineOf(view, [xy]);
  fill(pen, outline, "#0b62c422");
  stroke(pen, outline, "#0b62c4", 2);
  for (let i = 0; i < xy.length; i += 2) marker(pen, circle(view.x(xy[i]), view.y(xy[i + 1]), 5), "#fff", "#0b62c4");
}

function setCorners(points) {
  corners = points;
  map.onTap = corners && ((point) => setCorners([...corners, point]));
  corners ? map.sketches.add(sketch) : map.sketches.delete(sketch);
  if (corners) map.following = false;
  $("drawing").hidden = !corners;
  $("ground-actions").hidden = !!corners;
  $("map").classList.toggle("drawing", !!corners);
  $("finish-area").disabled = !(corners?.length >= 3);
  $("undo-corner").disabled = !corners?.length;
  map.redraw();
}

export const stopDrawing = () => corners && setCorners(null);

$("draw-area").onclick = () =>
  map.bounds ? setCorners([]) : toast("The map has no place yet. Load a file, or wait for a drone's position.");
$("undo-corner").onclick = () => setCorners(corners.slice(0, -1));
$("cancel-area").onclick = stopDrawing;
$("finish-area").onclick = () => send({ corners });
$("load-area").onclick = () => $("area-file").click();
$("area-file").onchange = async ({ target }) => {
  const [file] = target.files;
  if (file) await send(file, { name: file.name });
  target.value = "";
};
$("clear-area").onclick = () => {
  confirmThen("Clear the search area?", "Coverage will then be of the ground between the lanes.", "Clear", () =>
    send({ clear: true }),
  );
};
on("ground", () => ($("clear-area").hidden = !scene.coverage.area.length));
on("tab", () => currentTab() === "ground" || stopDrawing());
