// The map on the screen: what is in view, and what a tap picks.

import { $, el, penFor, show } from "./dom.js";
import { on } from "./events.js";
import { shown } from "./filter.js";
import { followGestures } from "./gestures.js";
import { legend, shortLegend } from "./legend.js";
import { paintChosen, paintMarkers } from "./markers.js";
import { paintMap } from "./paint.js";
import { View, boundsOf, pixelsPerDegree, projection } from "./projection.js";
import { scaleBar } from "./scale.js";
import { choice, choose, chosenFind, currentTab } from "./tabs.js";
import { place, said } from "./text.js";
import { Tiles } from "./tiles.js";

const PICK_PX = 14; // how near a click must be to what it picks
const FINGER_PX = 22;
const MARGIN_PX = 35; // around what is fitted into view
const REPAINT_MS = 120; // after the map has stopped moving
const REST = 4; // While news keeps coming, the ground is left for this many times as long as it took to paint.

function distancePx(view, xy, x, y) {
  const [atX, atY] = view.at(x, y);
  let least = Infinity;
  for (let i = 0; i < xy.length; i += 2) {
    const [toX, toY] = [atX - xy[i], atY - xy[i + 1]];
    const [legX, legY] = [(xy[i + 2] ?? xy[i]) - xy[i], (xy[i + 3] ?? xy[i + 1]) - xy[i + 1]];
    const along = Math.max(0, Math.min(1, (toX * legX + toY * legY) / (legX ** 2 + legY ** 2) || 0));
    least = Math.min(least, Math.hypot(toX - along * legX, toY - along * legY));
  }
  return least * view.scale;
}

function isInside(rings, [x, y]) {
  let inside = false;
  for (const xy of rings) {
    for (let i = 0, j = xy.length - 2; i < xy.length; j = i, i += 2) {
      const crosses = xy[i + 1] > y !== xy[j + 1] > y;
      if (crosses && x < xy[i] + ((y - xy[i + 1]) * (xy[j] - xy[i])) / (xy[j + 1] - xy[i + 1])) inside = !inside;
    }
  }
  return inside;
}

class SearchMap {
  view = new View();
  following = true; // everything is kept in view until the operator moves the map
  drones = []; // as `paintMarkers` takes them; the view is not widened for those that are `elsewhere`
  sighted = []; // the places of the chosen find's sightings
  sketches = new Set(); // each is called with the pen and the view, to draw on top
  onTap = null; // takes the taps, as points, in place of picking
  #canvas = $("map");
  #tiles = null;
  #ground = el("canvas"); // Painting it is slow, so it is slid and stretched while the map moves.
  #groundView = null;
  #groundMs = 0;
  #timer = 0;
  #request = 0;

  constructor() {
    new ResizeObserver(() => this.#isResized() && this.paint()).observe(this.#canvas);
    followGestures(this.#canvas, this);
    // Only a mouse has a place on the map between taps.
    this.#canvas.onpointermove = ({ pointerType, offsetX, offsetY }) => {
      const has = pointerType === "mouse" && projection.origin !== null;
      $("pointer").textContent = has ? place(projection.point(...this.view.at(offsetX, offsetY))) : "";
    };
    this.#canvas.onpointerleave = () => ($("pointer").textContent = "");
  }

  get tiles() {
    return $("base-map").checked ? this.#tiles : null;
  }

  get layers() {
    return { colouring: $("colour").value, link: $("links").value, overTiles: !!this.tiles };
  }

  // Of all that is shown, or null if nothing has a position.
  get bounds() {
    const flown = shown.sections.map((section) => section.bounds).filter((bounds) => isFinite(bounds[0]));
    const bounds = boundsOf(
      flown.concat(
        shown.area,
        this.drones
          .filter(({ elsewhere }) => !elsewhere)
          .concat(shown.finds)
          .map(({ xy }) => xy),
      ),
    );
    if (isFinite(bounds[0])) return bounds;
    const [west, south, east, north] = this.#tiles?.source.bounds ?? [];
    return west == null ? null : [projection.x(west), projection.y(north), projection.x(east), projection.y(south)];
  }

  setTiles(source) {
    this.#tiles = new Tiles(source, () => this.redraw());
    $("base-map").parentElement.hidden = false;
    $("credit").textContent = said(source.attribution);
    this.paint();
  }

  pan(dx, dy) {
    this.view.pan(dx, dy);
    this.following = false;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.paint(), REPAINT_MS);
    this.redraw();
  }

  zoom(factor, x, y) {
    this.view.zoomTo(Math.max(1, Math.min(pixelsPerDegree(30), this.view.scale * factor)), x, y);
    this.pan(0, 0);
  }

  // It zooms in no further than it is, or than is needed to tell finds apart.
  frame(bounds) {
    this.#measure();
    this.#fit(bounds, Math.max(this.view.scale, pixelsPerDegree(1.5)));
    this.pan(0, 0);
  }

  // It moves only if it must.
  reveal(xy) {
    const { view } = this;
    this.following = false;
    this.#measure();
    if (!view.shows(boundsOf([xy]), -2 * PICK_PX)) [view.centreX, view.centreY] = xy;
    this.pan(0, 0);
  }

  // For a change to the finds or the drones. The ground is painted again only if the view must widen to hold them.
  refresh() {
    this.redraw();
    const bounds = this.following && this.bounds;
    const corners = bounds ? [bounds.slice(0, 2), bounds.slice(2)] : [];
    if (corners.some((xy) => !$("empty").hidden || !this.view.shows([...xy, ...xy], -PICK_PX))) this.paintSoon();
  }

  fitAll() {
    this.following = true;
    this.paint();
  }

  // All the finds under the pointer, so that none is hidden for good by another; or the gaps, if those are wanted.
  tap(x, y, byFinger) {
    const { view } = this;
    const at = view.at(x, y);
    if (this.onTap) return projection.origin !== null && this.onTap(projection.point(...at));
    const isNear = ({ xy }) => distancePx(view, xy, x, y) < (byFinger ? FINGER_PX : PICK_PX);
    const finds = shown.finds.filter(isNear).sort((a, b) => b.score - a.score);
    const gaps = shown.gaps.filter((gap) => isNear(gap) || (gap.rings && isInside(gap.rings, at)));
    const near = !finds.length || (gaps.length && currentTab() === "ground") ? gaps : finds;
    if (near.length) this.#canvas.blur(); // The arrow keys now step through what was picked.
    near.length > 1 ? choose(null, { among: near, fromMap: true }) : choose(near[0] ?? null, { fromMap: true });
  }

  paintSoon() {
    this.#timer ||= setTimeout(() => this.paint(), REST * this.#groundMs);
  }

  paint() {
    clearTimeout(this.#timer);
    this.#timer = 0;
    if (!this.#canvas.clientWidth) return;
    const [began, { view, bounds }] = [performance.now(), this];
    this.#measure();
    $("empty").hidden = !!bounds;
    if (this.following && bounds) this.#fit(bounds, pixelsPerDegree(3));
    paintMap(penFor(this.#ground, view), view, shown, this.layers);
    this.#groundView = new View(view);
    this.#draw();
    this.#groundMs = performance.now() - began;
  }

  // For a change to what lies over the ground.
  redraw() {
    this.#request ||= requestAnimationFrame(() => this.#draw());
  }

  // On a small screen the buttons stand in a column, which must hide nothing.
  #fit(bounds, mostScale) {
    const { view } = this;
    const { offsetWidth, offsetHeight } = $("fit").parentElement;
    const coveredPx = offsetHeight > offsetWidth ? offsetWidth : 0;
    const clear = new View({ width: view.width - coveredPx, height: view.height });
    clear.fit(bounds, mostScale, Math.min(MARGIN_PX, view.height / 6));
    Object.assign(view, clear, { width: view.width }).pan(-coveredPx / 2, 0);
  }

  #isResized() {
    return (
      this.#canvas.clientWidth !== this.#groundView?.width || this.#canvas.clientHeight !== this.#groundView.height
    );
  }

  // When a panel opens beside the map, what is on it stays where it is.
  #measure() {
    const { view } = this;
    const [width, height] = [this.#canvas.clientWidth || view.width, this.#canvas.clientHeight || view.height];
    if (this.#groundView) view.pan((view.width - width) / 2, (view.height - height) / 2);
    Object.assign(view, { width, height });
  }

  #draw() {
    cancelAnimationFrame(this.#request);
    this.#request = 0;
    const [view, ground, placed] = [this.view, this.#groundView, $("empty").hidden];
    if (!ground) return;
    const pen = penFor(this.#canvas, view);
    const [left, top] = ground.at(0, 0);
    const stretch = view.scale / ground.scale;
    if (placed) this.tiles?.paint(pen, view, stretch !== 1);
    pen.drawImage(this.#ground, view.x(left), view.y(top), ground.width * stretch, ground.height * stretch);
    paintChosen(pen, view, choice.item, this.sighted);
    paintMarkers(pen, view, shown.finds, this.drones, { chosen: chosenFind(), quiet: currentTab() === "ground" });
    for (const sketch of this.sketches) sketch(pen, view);
    show($("scale"), placed && scaleBar(view.metresPerPx() * view.width, Math.min(0.3, 160 / view.width)));
  }
}

export const map = new SearchMap();

function showLayers() {
  $("legend").replaceChildren(...legend(map.layers).filter(Boolean));
  $("credit").hidden = !$("base-map").checked;
  map.paint();
}

on("ground", () => map.paintSoon());
on("finds filter", () => map.refresh());
on("flights", () => map.fitAll());
on("tab", () => map.paintSoon());
on("chosen", () => {
  $("pointer").textContent = "";
  map.sighted = [];
  if (choice.among) map.following = false;
  if (choice.item?.point) choice.fromMap ? map.reveal(choice.item.xy) : map.frame(boundsOf([choice.item.xy]));
  map.redraw();
});
$("colour").onchange = $("links").onchange = $("base-map").onchange = showLayers;
$("zoom-in").onclick = () => map.zoom(2);
$("zoom-out").onclick = () => map.zoom(0.5);
$("enlarge").onclick = ({ target }) => (target.ariaPressed = target.ariaPressed !== "true");
$("fit").onclick = () => map.fitAll();
$("short-legend").append(shortLegend());
showLayers();
