// Makes elements. Names, labels, notes and messages are users' text: they reach the page only as text nodes.

export const $ = (id) => document.getElementById(id);

const present = (children) => children.filter((child) => child || child === 0);

export function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...present(children));
  return node;
}

export const button = (text, onclick, properties) =>
  Object.assign(el("button", "", text), { type: "button", onclick }, properties);
export const small = (...parts) => el("small", "", parts.filter(Boolean).join(" · "));
export const badge = (text, kind = text) => el("span", `badge ${kind}`, text);

// Replaces only the children that would read differently: an update must not undo the reader's selection or focus.
export function show(parent, ...children) {
  const next = [...el("div", "", ...children).childNodes];
  while (parent.childNodes.length > next.length) parent.lastChild.remove();
  next.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (!old.isEqualNode(node)) old.replaceWith(node);
  });
}

// Each cell knows its heading, so that a narrow screen can stack a row's cells.
export function table(headings, rows) {
  const cell = (content, index) => {
    const node = el("td", "", el("div", "", ...[content].flat()));
    node.dataset.heading = headings[index];
    return node;
  };
  const head = el("thead", "", el("tr", "", ...headings.map((text) => el("th", "", text))));
  return el("table", "", head, el("tbody", "", ...rows.map((cells) => el("tr", "", ...cells.map(cell)))));
}

export function save(name, blob) {
  const href = URL.createObjectURL(blob);
  Object.assign(el("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

// Sizes the canvas for this screen's pixels, which clears it, and gives a pen that draws in CSS pixels.
export function penFor(canvas, { width, height }, density = devicePixelRatio) {
  Object.assign(canvas, { width: Math.ceil(width * density), height: Math.ceil(height * density) });
  const pen = canvas.getContext("2d");
  pen.scale(density, density);
  return pen;
}
