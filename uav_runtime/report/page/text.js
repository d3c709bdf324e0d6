// Wording: numbers, units, times, and users' text beside ours.

const RIGHT_TO_LEFT = "\\u0590-\\u08ff\\ufb1d-\\ufdff\\ufe70-\\ufefc\\u{10800}-\\u{10fff}\\u{1e800}-\\u{1efff}";
const RIGHT_TO_LEFT_RUN = new RegExp(`[${RIGHT_TO_LEFT}](?:[${RIGHT_TO_LEFT}\\s]*[${RIGHT_TO_LEFT}])?`, "gu");
const DIRECTION_MARKS = /[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]/g;

const isolate = (text) => `\u2068${text}\u2069`;
const unmarked = (text) => String(text ?? "").replace(DIRECTION_MARKS, "");

// A user's name, label or note. It reads in its own direction, and cannot reorder what is beside it.
export function own(text) {
  const plain = unmarked(text);
  return plain.search(RIGHT_TO_LEFT_RUN) < 0 ? plain : isolate(plain);
}

// A sentence of the edge's, which may have users' names in it.
export const said = (text) => unmarked(text).replace(RIGHT_TO_LEFT_RUN, isolate);

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

export const whole = (value) => WHOLE.format(value);
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const unit = (value, name, digits = 0) => (value == null ? "" : `${value.toFixed(digits)} ${name}`);
export const area = (m2) => (m2 < 10000 ? `${whole(m2)} m²` : `${(m2 / 10000).toFixed(1)} ha`);
export const seconds = (s) => (s < 1 ? `${whole(s * 1000)} ms` : `${+s.toPrecision(2)} s`);
export const megabytes = (mb) => (mb < 1000 ? `${mb.toFixed(mb < 1 ? 2 : 1)} MB` : `${(mb / 1000).toFixed(2)} GB`);
export const place = ([lon, lat]) => `${lat.toFixed(5)}, ${lon.toFixed(5)}`;
export const dotted = (...parts) => parts.filter(Boolean).join(" · ");
export const byName = new Intl.Collator("en", { numeric: true }).compare;

export function distance(m) {
  if (m < 1) return `${whole(m * 100)} cm`;
  return m < 1000 ? `${whole(m)} m` : `${+(m / 1000).toFixed(1)} km`;
}

export function duration(s) {
  if (s < 120) return `${whole(s)} s`;
  if (s < 7200) return `${whole(s / 60)} min`;
  return s < 172800 ? `${(s / 3600).toFixed(1)} h` : `${whole(s / 86400)} days`;
}

// A time arrives as its Unix seconds and whether they are by GPS.
export function moment([timeS, gps], withDate = true) {
  const date = new Date(timeS * 1000);
  if (timeS == null || isNaN(date)) return "time unknown";
  const [day, time] = date.toISOString().slice(0, -5).split("T");
  return `${withDate ? `${day} ` : ""}${time} ${gps ? "UTC" : "by the drone's clock"}`;
}
