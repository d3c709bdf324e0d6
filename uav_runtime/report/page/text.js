// Elements and wording. Names, labels and messages are users' text: they reach the page only as text nodes.

const $ = (id) => document.getElementById(id);

function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

const small = (...parts) => el("small", "", parts.filter(Boolean).join(" · "));
const bad = (text) => el("div", "bad", text);
const emulatedBadge = () => el("span", "badge", "emulated");
const whole = (value) => Math.round(value).toLocaleString("en");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const unit = (value, name, digits = 0) => (value == null ? "" : `${value.toFixed(digits)} ${name}`);
const distance = (m) => (m < 1000 ? `${whole(m)} m` : `${+(m / 1000).toFixed(1)} km`);
const area = (m2) => (m2 < 10000 ? `${whole(m2)} m²` : `${(m2 / 10000).toFixed(1)} ha`);
const seconds = (s) => (s < 1 ? `${whole(s * 1000)} ms` : `${+s.toPrecision(2)} s`);
const megabytes = (mb) => (mb < 1000 ? `${mb.toFixed(mb < 1 ? 2 : 1)} MB` : `${(mb / 1000).toFixed(2)} GB`);
const place = ([lon, lat]) => `${lat.toFixed(6)}, ${lon.toFixed(6)}`;

function duration(s) {
  if (s < 120) return `${whole(s)} s`;
  if (s < 7200) return `${whole(s / 60)} min`;
  return s < 172800 ? `${(s / 3600).toFixed(1)} h` : `${whole(s / 86400)} days`;
}

// A time arrives as its Unix seconds and whether they are by GPS.
function moment([timeS, gps]) {
  const date = new Date(timeS * 1000);
  if (timeS == null || isNaN(date)) return "time unknown";
  return date.toISOString().slice(0, -5).replace("T", " ") + (gps ? " UTC" : " by the drone's clock");
}

// Replaces the parent's children, unless they would read the same: an update must not undo the reader's selection.
function show(parent, ...nodes) {
  const next = el("div", "", ...nodes);
  if (next.innerHTML !== parent.innerHTML) parent.replaceChildren(...next.childNodes);
}

function table(headings, rows) {
  const line = (tag, cells) => el("tr", "", ...cells.map((cell) => el(tag, "", ...[cell].flat())));
  return el("table", "", line("th", headings), ...rows.map((cells) => line("td", cells)));
}
