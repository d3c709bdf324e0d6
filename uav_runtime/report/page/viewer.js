// A sighting's full picture, with zoom. Until it has come from the drone, the best that the edge has stands in.

import { telling } from "./dialogs.js";
import { $, button, el, penFor, show } from "./dom.js";
import { address, get, post } from "./edge.js";
import { followGestures } from "./gestures.js";
import { label, stroke } from "./pen.js";
import { View } from "./projection.js";
import { overviewUrl, picturePath } from "./records.js";
import { scaleBar } from "./scale.js";
import { dotted, megabytes, moment, own, said } from "./text.js";

const FOUND = "#f0e442";
const POLL_MS = 1000;
const MOST_ZOOM = 16; // screen pixels to one of the picture's
const BOX_SHARE = 0.1; // of the screen's shorter side, when it opens

const canvas = $("picture");
const view = new View(); // in the picture's own pixels
let open = null; // { number, sighting, state, src, image }
let timer = 0;

const wholeScale = ({ naturalWidth, naturalHeight }) =>
  Math.min(view.width / naturalWidth, view.height / naturalHeight);

// Along one axis, the view goes only a little past the picture's edge.
function within(centre, size, span) {
  const reach = Math.min(0.45 * span, size / 2);
  return Math.max(reach, Math.min(size - reach, centre));
}

// In the image's pixels. The sighting's own is first.
function boxes() {
  const {
    sighting: { seen, box, size },
    image,
    state,
  } = open;
  const given = (state?.boxes ?? [])
    .toSorted((a, b) => (b.index === seen[3]) - (a.index === seen[3]))
    .map((each) => each.box);
  const shares = given.length || !box || !size ? given : [box.map((px, index) => px / size[index % 2])];
  return shares.map((each) =>
    each.map((share, index) => share * (index % 2 ? image.naturalHeight : image.naturalWidth)),
  );
}

function draw() {
  Object.assign(view, { width: canvas.clientWidth || 1, height: canvas.clientHeight || 1 });
  const pen = penFor(canvas, view);
  const { image, sighting } = open ?? {};
  const metresPerPx = image && sighting.size && (sighting.pixelM * sighting.size[0]) / image.naturalWidth / view.scale;
  show($("picture-scale"), metresPerPx && scaleBar(metresPerPx * view.width, 0.25));
  if (!image) return;
  view.centreX = within(view.centreX, image.naturalWidth, view.width / view.scale);
  view.centreY = within(view.centreY, image.naturalHeight, view.height / view.scale);
  pen.imageSmoothingQuality = "medium";
  pen.drawImage(image, view.x(0), view.y(0), image.naturalWidth * view.scale, image.naturalHeight * view.scale);
  pen.font = "600 13px system-ui, sans-serif";
  boxes().forEach(([x0, y0, x1, y1], index) => {
    const [path, left, top] = [new Path2D(), view.x(x0) - 8, view.y(y0) - 8]; // clear of what is in it
    path.rect(left, top, (x1 - x0) * view.scale + 16, (y1 - y0) * view.scale + 16);
    stroke(pen, path, "#0009", 4);
    stroke(pen, path, index ? "#fff" : FOUND, 2, index ? [5, 4] : []);
    if (!index) label(pen, `No. ${open.number}`, left, top - 7, FOUND, "#000");
  });
}

function showWhole() {
  if (!open.image) return;
  view.fit([0, 0, open.image.naturalWidth, open.image.naturalHeight], Infinity, 0);
  draw();
}

function showDetection() {
  const [box] = open.image ? boxes() : [];
  if (!box) return showWhole();
  const scale = (BOX_SHARE * Math.min(view.width, view.height)) / Math.max(box[2] - box[0], box[3] - box[1], 1);
  view.fit(box, Math.max(Math.min(scale, 3), wholeScale(open.image)), 0);
  draw();
}

const gestures = {
  pan(dx, dy) {
    view.pan(dx, dy);
    draw();
  },
  zoom(factor, x, y) {
    if (open?.image) view.zoomTo(Math.max(wholeScale(open.image), Math.min(MOST_ZOOM, view.scale * factor)), x, y);
    this.pan(0, 0);
  },
};

async function showImage(opened, src) {
  if (src === opened.src) return;
  const image = Object.assign(new Image(), { src: (opened.src = src) });
  const loaded = await image.decode().then(
    () => true,
    () => false,
  );
  if (open !== opened || opened.src !== src) return;
  if (!loaded) return (opened.src = null);
  opened.image = image;
  showDetection();
}

function showState(opened, state) {
  if (open !== opened) return;
  opened.state = state;
  const ask = (body) =>
    telling("The drone was not asked", async () =>
      showState(opened, await post(picturePath(opened.sighting.seen), body)),
    );
  const [busy, lacking] = [
    ["fetching", "waiting"],
    ["absent", "failed"],
  ].map((states) => states.includes(state.state));
  const size = state.size && megabytes(state.size / 1e6);
  const standIn = state.image ? !state.exact && "This is a reduced copy." : "The full picture is on the drone.";
  const progress =
    state.state === "fetching" ? `Fetching: ${megabytes(state.held / 1e6)} of ${size ?? "an unknown size"}` : "Waiting";
  const bar = Object.assign(el("progress"), state.size && { max: state.size, value: state.held });
  show(
    $("fetch-state"),
    busy && bar,
    el("span", state.state === "failed" ? "bad" : "", dotted(busy ? progress : standIn, said(state.reason))),
  );
  const original =
    state.original && Object.assign(el("a", "button", "Save"), { href: address(state.original), download: "" });
  const actions = [
    lacking && button(`Fetch it${size ? ` (${size})` : ""}`, ask({}), { className: "primary", id: "fetch" }),
    lacking && button("By Wi-Fi only", ask({ lte: false })),
    busy && button("Stop fetching", ask({ cancel: true })),
    original,
  ];
  show($("fetch-actions"), ...actions);
  showImage(opened, state.image ? address(state.image) : overviewUrl(opened.sighting.seen));
}

async function poll(opened) {
  try {
    showState(opened, await get(picturePath(opened.sighting.seen)));
  } catch (error) {
    if (open === opened) show($("fetch-state"), el("span", "bad", `It cannot be loaded: ${said(error.message)}`));
  }
  if (open === opened) timer = setTimeout(() => poll(opened), POLL_MS);
}

export function openPicture({ number }, sighting) {
  clearTimeout(timer);
  open = { number, sighting };
  $("picture-title").textContent = dotted(
    `No. ${number}`,
    own(sighting.drone),
    moment(sighting.when, false),
    own(sighting.file),
  );
  show($("fetch-state"), "Loading…");
  show($("fetch-actions"));
  $("viewer").showModal();
  canvas.focus();
  draw();
  poll(open);
}

followGestures(canvas, gestures);
new ResizeObserver(() => open && draw()).observe(canvas);
$("viewer").onclose = () => $("viewer").open || (open = null);
$("close-viewer").onclick = () => $("viewer").close();
$("whole-picture").onclick = showWhole;
$("to-detection").onclick = showDetection;
$("picture-in").onclick = () => gestures.zoom(2);
$("picture-out").onclick = () => gestures.zoom(0.5);
