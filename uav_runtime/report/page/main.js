// Starts the page. A report carries its data; the live page follows the edge. Each part ties itself to its elements.

import "./filter.js"; // first, since the others show what it selects
import "./area.js";
import "./fleet.js";
import "./fleet_actions.js";
import "./flights.js";
import "./handover.js";
import "./keys.js";
import "./refly.js";
import { $ } from "./dom.js";
import { isLive } from "./edge.js";
import { announce } from "./events.js";
import { followEdge } from "./live.js";
import { carry } from "./records.js";
import { scene } from "./scene.js";
import { setName } from "./searches.js";
import { openTab } from "./tabs.js";

function openReport() {
  const data = JSON.parse($("data").textContent);
  carry(data);
  for (const section of data.sections) scene.addSection(section);
  for (const find of data.finds) scene.setFind(find);
  scene.setCoverage(data.coverage);
  scene.setDrones(data.drones, data.flights);
  Object.assign(scene, {
    hasAllFinds: true,
    complete: true,
    inDoubt: data.unread.length > 0,
    notices: [...data.unread, ...data.notes],
  });
  setName(data.name);
  $("order").value = "score";
}

document.body.classList.add(isLive ? "live" : "report");
isLive ? followEdge() : openReport();
openTab("finds");
announce("ground", "finds");
