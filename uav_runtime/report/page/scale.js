// A scale bar. Its width is a share of what it lies on, so it stays true however that is sized or printed.

import { el } from "./dom.js";
import { distance } from "./text.js";

// `acrossM` is the ground from the left edge of the bar's parent to the right.
export function scaleBar(acrossM, mostShare = 0.3) {
  const mostM = acrossM * mostShare;
  if (!(mostM >= 0.01 && isFinite(mostM))) return null;
  const decade = 10 ** Math.floor(Math.log10(mostM));
  const metres = decade * ([5, 2].find((step) => step * decade <= mostM) ?? 1);
  const bar = el("div", "scale", el("span", "", distance(metres)));
  bar.style.width = `${(100 * metres) / acrossM}%`;
  return bar;
}
