// The lists beside the map: finds, gaps, and whatever has no position.

const PAGE_ROWS = 50;
const CELL_PX = 64;
const CELLS_IN_ROW = 8;
const NEW_FOR_MS = 60000;
const NAMES_SHOWN = 300;
const CROPS_SHOWN = 12; // of a find's other sightings
const CAUTIONS = {
  provisional: "Seen only in a light copy. The exact picture is still to be examined.",
  "not confirmed": "Seen in a light copy, but the detector found nothing there in the exact picture.",
};

class Lists {
  tab = "finds";
  limit = PAGE_ROWS;
  chosen = null;
  inDoubt = false; // Something could not be read, so there may be gaps that are not listed.
  arrivals = new Map(); // when each detection came, by key; 0 if it was there when the page was opened
  #shown = null;
  #rows = new Map(); // kept across updates, so that crops load once

  // `sheetUrl(detection)` gives the address of its picture's crops, if any. On the `live` page they may arrive later.
  constructor(scene, sheetUrl, live, onChoose) {
    Object.assign(this, { scene, sheetUrl, live, onChoose });
    this.buttons = {};
    for (const tab of ["finds", "gaps", "unplaced"]) {
      const button = (this.buttons[tab] = $("tabs").appendChild(el("button")));
      button.id = `tab-${tab}`;
      button.onclick = () => {
        Object.assign(this, { tab, limit: PAGE_ROWS });
        $("scroller").scrollTop = 0;
        this.render();
      };
    }
    $("more").onclick = () => {
      this.limit += 4 * PAGE_ROWS;
      this.render();
    };
  }

  render(shown = this.#shown) {
    this.#shown = shown;
    const unplaced = [...shown.finds, ...shown.gaps].filter((item) => !item.point);
    const tabs = {
      finds: ["Finds", shown.finds],
      gaps: ["Gaps", shown.gaps.filter((gap) => GAPS[gap.kind])],
      unplaced: ["No position", unplaced],
    };
    const inDoubt = this.inDoubt || !this.scene.coverage.known || shown.drones.some((drone) => drone.doubts.length);
    const unsure = inDoubt || unplaced.some((item) => item.kind === "no_position");
    for (const [tab, [name, { length }]] of Object.entries(tabs)) {
      const count = tab !== "gaps" || !unsure ? whole(length) : length ? `${whole(length)} or more` : "unknown";
      this.buttons[tab].textContent = `${name} (${count})`;
      this.buttons[tab].setAttribute("aria-pressed", tab === this.tab);
    }
    $("filters").hidden = this.tab !== "finds";
    const items = [...tabs[this.tab][1]].sort(this.#order());
    this.#place(items.slice(0, this.limit), this.tab === "gaps" && unsure ? "None can be told: some records, positions or footprints are unknown." : "None.");
    $("more").hidden = items.length <= this.limit;
  }

  // A detection that was delivered late is still news to the operator, so those that arrived last come first.
  #order() {
    if (this.tab === "finds" && $("order").value === "score") return (a, b) => (b.score ?? 0) - (a.score ?? 0);
    return (a, b) => (b.areaM2 ?? 0) - (a.areaM2 ?? 0) || (b.arrived ?? 0) - (a.arrived ?? 0) || b.when[0] - a.when[0];
  }

  noteArrivals(detections, at) {
    for (const detection of detections) {
      if (!this.arrivals.has(detection.key)) this.arrivals.set(detection.key, at);
      detection.arrived = this.arrivals.get(detection.key);
    }
  }

  // It changes when the item's row would.
  version(item) {
    return `${item.key} ${item.label} ${item.when} ${item.why} ${item.sightings?.length} ${item.point} ${item.standing}`;
  }

  #place(items, ifEmpty) {
    const rows = new Map();
    for (const item of items) {
      const version = this.version(item);
      const row = this.#rows.get(version) ?? this.#choice(item);
      row.classList.toggle("chosen", item.key === this.chosen?.key);
      row.classList.toggle("new", item.arrived > Date.now() - NEW_FOR_MS);
      rows.set(version, row);
    }
    this.#rows = rows;
    const list = $("list");
    const wanted = new Set(rows.size ? rows.values() : [el("p", "", ifEmpty)]);
    for (const row of [...list.children]) if (!wanted.has(row)) row.remove();
    [...wanted].forEach((row, index) => list.children[index] === row || list.insertBefore(row, list.children[index]));
  }

  #choice(item) {
    const row = Object.assign(this.row(item, false), { tabIndex: 0, role: "button" });
    row.onclick = () => this.onChoose(item);
    row.onkeydown = (event) => event.key === "Enter" && row.click();
    return row;
  }

  row(item, inFull) {
    const parts = { find: this.#find, unexamined: this.#piece }[item.kind] ?? this.#gap;
    const [picture, title, ...lines] = parts.call(this, item, inFull);
    const badge = this.scene.isEmulated(item) && emulatedBadge();
    const standing = CAUTIONS[item.standing] && el("span", "badge caution", item.standing);
    return el("div", "row", picture, el("div", "", el("b", "", title), " ", standing, " ", badge, ...lines));
  }

  #find(find, inFull) {
    const { picture, heightM, headingDeg, workload, route, dronePoint } = find.source;
    const heading = headingDeg != null && `heading ${whole(headingDeg)}°`;
    const whose = find.sightings.some(({ source }) => source.posed) ? "" : "the drone at ";
    const within = find.point && `within ${distance(Math.ceil(find.errorM))} of ${whose}${place(find.point)}`;
    const others = inFull ? find.sightings.filter(({ source }) => source !== find.source).slice(0, CROPS_SHOWN) : [];
    return [
      this.#crop(find),
      [find.number && `No. ${find.number}`, find.label, find.score?.toFixed(2)].filter(Boolean).join(" · "),
      small(find.drone, moment(find.when)),
      small(within || (dronePoint ? `near the horizon, from ${place(dronePoint)}` : "position unknown")),
      small(find.sightings.length > 1 && counted(find.sightings.length, "sighting"), picture),
      inFull && CAUTIONS[find.standing] && small(CAUTIONS[find.standing]),
      inFull && small(unit(heightM, "m above home"), heading, workload, ROUTES[route]?.[0]),
      others.length > 0 && el("div", "crops", ...others.map((each) => this.#crop(each))),
    ];
  }

  #piece({ kind, areaM2, point }) {
    return [gapSwatch(kind), GAPS[kind].name, small(area(areaM2)), small(`around ${place(point)}`)];
  }

  #gap(gap, inFull) {
    const limit = inFull ? NAMES_SHOWN : 3;
    const others = gap.pictures.length - limit;
    const size = [gap.count && counted(gap.count, "picture"), gap.lengthM && distance(gap.lengthM)];
    return [
      gapSwatch(gap.kind),
      GAPS[gap.kind]?.name ?? "Examined, but not on the map",
      small(gap.drone, moment(gap.when)),
      small(gap.point ? `drone at ${place(gap.point)}` : "position unknown"),
      small(...size, gap.when[0] != null && gap.end[0] > gap.when[0] + 1 && duration(gap.end[0] - gap.when[0])),
      small(gap.why),
      small(gap.pictures.slice(0, limit).join(", ") + (others > 0 ? ` and ${others} more` : "")),
    ];
  }

  #crop(detection) {
    const frame = el("div", "crop", "no crop");
    const url = this.sheetUrl(detection);
    if (!url) return frame;
    const [left, top] = [(detection.cell % CELLS_IN_ROW) * CELL_PX, Math.floor(detection.cell / CELLS_IN_ROW) * CELL_PX];
    const image = Object.assign(new Image(), { alt: "crop", src: url });
    Object.assign(image.style, { left: `${-left}px`, top: `${-top}px` });
    image.onload = () => left < image.naturalWidth && top < image.naturalHeight && frame.replaceChildren(image);
    let waitMs = 500;
    const retry = () => frame.isConnected && (image.src = url);
    if (this.live) image.onerror = () => setTimeout(retry, (waitMs = Math.min(waitMs * 2, 60000)));
    return frame;
  }
}
