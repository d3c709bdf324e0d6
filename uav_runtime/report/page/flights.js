// The list of flights, by which one drone or one flight is shown alone.

import { $, badge, button, el, show, small } from "./dom.js";
import { on } from "./events.js";
import { total, totalsOf } from "./figures.js";
import { alone, findsByFlight, showAlone } from "./filter.js";
import { flightKey, scene } from "./scene.js";
import { currentTab } from "./tabs.js";
import { counted, duration, moment, own } from "./text.js";

function option(drone, run, ...content) {
  const ariaPressed = alone.drone === drone && alone.run === run;
  const node = button(el("span", "", ...content), () => showAlone(drone, run), { ariaPressed });
  node.className = run === null ? "option" : "option flight";
  node.value = flightKey(drone, run);
  return node;
}

on("ground flights finds tab", () => {
  if (currentTab() !== "flights") return;
  const finds = findsByFlight();
  const sections = [...scene.sections.values()];
  const flightOption = ({ drone, run, number, start, end, emulated }) => {
    const { routes, repeated } = totalsOf(sections.filter((each) => each.drone === drone && each.run === run));
    const lasted = start[0] != null && start[1] === end[1] && end[0] >= start[0] && duration(end[0] - start[0]);
    const counts = small(
      counted(total(routes) - repeated, "picture"),
      counted(finds.get(flightKey(drone, run)) ?? 0, "find"),
    );
    return option(
      drone,
      run,
      el("b", "", `Flight ${number} `),
      emulated && badge("emulated"),
      small(moment(start), lasted),
      counts,
    );
  };
  const options = [...scene.drones.keys()].flatMap((name) => {
    const its = [...scene.flights.values()].filter(({ drone }) => drone === name).sort((a, b) => a.number - b.number);
    return its.length ? [option(name, null, el("b", "", own(name))), ...its.map(flightOption)] : [];
  });
  show(
    $("flights"),
    option(null, null, el("b", "", "All flights")),
    ...options,
    !options.length && el("p", "none", "Nothing has flown yet."),
  );
});
