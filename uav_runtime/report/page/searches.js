// The search's name, starting the next one, and the way to earlier ones.

import { closeDialog, confirmThen, openDialog, telling } from "./dialogs.js";
import { $, badge, button, el, small } from "./dom.js";
import { earlierSearch, isLive, post } from "./edge.js";
import { announce, on } from "./events.js";
import { scene } from "./scene.js";
import { counted, megabytes, moment, own } from "./text.js";

const ENDS = "The drones let go of what they keep for it. Its results stay at this edge, and it cannot be resumed.";

export function setName(name) {
  if (name === scene.name) return;
  scene.name = name;
  announce("name");
}

const change = telling("The search was not changed", async (command, body) => {
  await post(`edge/${command}`, body);
  closeDialog();
  if (earlierSearch) location.assign(location.pathname);
});

function askName(title, explanation, verb, value, command) {
  const field = Object.assign(el("input"), {
    id: "search-name",
    value,
    required: true,
    dir: "auto",
    autocomplete: "off",
  });
  const actions = el(
    "div",
    "actions",
    button(verb, null, { type: "submit", className: "primary", id: "confirm" }),
    button("Cancel", closeDialog),
  );
  const form = el("form", "", el("label", "field", "Name", field), explanation && el("p", "", explanation), actions);
  form.onsubmit = (event) => {
    event.preventDefault();
    change(command, { name: field.value });
  };
  openDialog(title, form);
  field.select();
}

function entry({ id, title, started_s: startedS, current, pictures, bytes }) {
  const about = small(startedS && moment([startedS, true]), counted(pictures, "picture"), megabytes(bytes / 1e6));
  const href = current ? location.pathname : `?${new URLSearchParams({ search: id })}`;
  return Object.assign(el("a", "option", el("b", "", own(title), " "), current && badge("present", "caution"), about), {
    href,
  });
}

const openSearches = telling("The searches could not be listed", async () => {
  const { searches } = await post("edge/searches");
  const { name, title } = searches.find((each) => each.current);
  const start = () => askName("Start a new search", `This ends “${own(title)}”. ${ENDS}`, "Start", "", "search-start");
  const rename = () => askName("Name this search", "", "Save", name, "search-rename");
  const end = () => confirmThen(`End “${own(title)}”?`, ENDS, "End it", () => change("search-end"));
  const actions = [
    button("Start a new search", start, { className: "primary", id: "start-search" }),
    button(name ? "Rename" : "Name this one", rename, { id: "rename-search" }),
    button("End", end, { id: "end-search" }),
  ];
  openDialog("Searches", el("div", "actions", ...actions), el("div", "options", ...searches.reverse().map(entry)));
});

export const nameEarlierSearch = telling("The search's name is unknown", async () => {
  setName((await post("edge/searches")).searches.find(({ id }) => id === earlierSearch)?.title ?? "Earlier search");
});

on("name", () => ($("title").textContent = own(scene.name)));
$("title").disabled = !isLive;
$("title").onclick = openSearches;
