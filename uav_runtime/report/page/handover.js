// Downloads of what the filter shows, and the way to the printed briefing.

import { printBriefing } from "./briefing.js";
import { closeDialog, openDialog, telling, toast } from "./dialogs.js";
import { $, button, el, save, small } from "./dom.js";
import { isLive, request } from "./edge.js";
import { alone, filterInWords, shown, shownFlights } from "./filter.js";
import { counted, whole } from "./text.js";

const FORMATS = {
  gpx: ["GPX", "waypoints for a handheld GPS or CalTopo"],
  kml: ["KML", "waypoints for Google Earth or CalTopo"],
  geojson: ["GeoJSON", "every sighting, and the gaps"],
  csv: ["CSV", "every sighting, for a spreadsheet"],
};

const download = telling("Nothing was downloaded", async (format) => {
  const runs = alone.drone === null ? null : shownFlights().map(({ drone, run }) => [drone, run]);
  const reply = await request(`export/${format}`, { body: { finds: shown.finds.map(({ number }) => number), runs } });
  const [, name] = reply.headers.get("Content-Disposition").match(/filename="(.+)"/);
  const unplaced = +reply.headers.get("X-Unplaced");
  save(name, await reply.blob());
  toast(
    unplaced ? `Saved ${name}, without ${counted(unplaced, "find")} of unknown position.` : `Saved ${name}.`,
    unplaced > 0,
  );
});

const option = (value, name, about, onclick) =>
  button(el("span", "", el("b", "", name), small(about)), onclick, { className: "option", value });

function openHandover() {
  const files = Object.entries(FORMATS).map(([format, [name, about]]) =>
    option(format, name, about, () => download(format)),
  );
  const paper = option(
    "print",
    "Print a briefing",
    "the map to scale, the finds and the gaps",
    () => (closeDialog(), printBriefing()),
  );
  const what = small(
    `${whole(shown.finds.length)} of ${counted(shown.flown.length, "find")}, by the filter: ${filterInWords()}`,
  );
  openDialog("Hand over", what, el("div", "options", paper, ...files));
}

$("hand-over").textContent = isLive ? "Hand over" : "Print";
$("hand-over").onclick = isLive ? openHandover : printBriefing;
