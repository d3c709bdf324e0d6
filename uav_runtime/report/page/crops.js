// A detection's crop, and its surroundings.

import { el } from "./dom.js";
import { isLive } from "./edge.js";
import { overviewUrl, sheetUrl } from "./records.js";
import { scaleBar } from "./scale.js";

const [CELL_PX, CELLS_IN_ROW, CONTEXT] = [64, 8, 1.5]; // as in workloads/crops.py
const [FIRST_RETRY_MS, LAST_RETRY_MS] = [500, 15000];

// On the live page a picture may come long after its record, so it is asked for again while its frame is on the page.
function load(frame, src, onLoad) {
  const image = Object.assign(new Image(), { alt: "", src });
  let waitMs = FIRST_RETRY_MS / 2;
  image.onerror = () => {
    frame.classList.add("absent");
    if (isLive)
      setTimeout(() => frame.isConnected && (image.src = src), (waitMs = Math.min(waitMs * 2, LAST_RETRY_MS)));
  };
  image.onload = () => {
    frame.classList.remove("absent");
    onLoad(image);
  };
  return image.decode().catch(() => {});
}

// The frame's `loaded` is a promise of the first try.
export function crop(seen) {
  const frame = el("span", "crop");
  const [src, cell] = [sheetUrl(seen), seen[3]];
  const [column, row] = [cell % CELLS_IN_ROW, Math.floor(cell / CELLS_IN_ROW)];
  frame.dataset.of = JSON.stringify(seen);
  if (!src) frame.classList.add("absent");
  else {
    frame.loaded = load(frame, src, (image) => {
      const [columns, rows] = [image.naturalWidth / CELL_PX, image.naturalHeight / CELL_PX];
      if (column >= columns || row >= rows) return frame.classList.add("absent");
      Object.assign(image.style, { left: `${-100 * column}%`, top: `${-100 * row}%`, width: `${100 * columns}%` });
      frame.prepend(image);
    });
  }
  return frame;
}

export function cropWithScale({ seen, box, size, pixelM }) {
  const frame = crop(seen);
  if (!box || !size || !pixelM) return frame;
  const sidePx = Math.min(Math.max(CONTEXT * Math.max(box[2] - box[0], box[3] - box[1]), CELL_PX), ...size);
  frame.append(scaleBar(sidePx * pixelM, 0.6) ?? "");
  return frame;
}

// The whole picture, small and grey, with a ring round the detection. Its scale is true at the ring.
export function surroundings({ seen, box, size, pixelM }) {
  const frame = el("span", "surroundings");
  load(frame, overviewUrl(seen), (image) => {
    const ring = box && size && el("span", "ring");
    if (ring)
      Object.assign(ring.style, {
        left: `${(50 * (box[0] + box[2])) / size[0]}%`,
        top: `${(50 * (box[1] + box[3])) / size[1]}%`,
      });
    frame.replaceChildren(el("span", "", image, ring, size && pixelM && scaleBar(size[0] * pixelM, 0.4)));
  });
  return frame;
}
