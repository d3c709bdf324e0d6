// How one part of the page tells the others that something has changed. The topics:
//
//   find     a verdict, a note or the like, which must show at once
//   finds    which finds there are
//   ground   the sections, the coverage, the flights, or what could not be read
//   fleet    the drones' present state
//   contact  whether the edge answers
//   name     the search's
//   filter   what the operator wants shown; with `flights`, if that is other flights
//   chosen   the find or gap that is open
//   tab      which part of the page is open

const AFTER_PAINT_MS = 60;
const [REST, LONGEST_REST_MS] = [5, 1500]; // A topic waits this many times as long as it last took, within a limit.

const listeners = [];
const changed = new Set();
const later = new Set();
const tookMs = new Map(); // by topic

// Listeners are called in the order of their arrival, and once for any number of changes that come together.
export function on(topics, listener) {
  listeners.push([topics.split(" "), listener]);
}

export function announce(...topics) {
  if (!changed.size) queueMicrotask(tell);
  for (const topic of topics) changed.add(topic);
}

// For work that grows with the search, so that what the operator has just done is on the screen first.
export function announceSoon(topic) {
  if (later.has(topic)) return;
  later.add(topic);
  const waitMs = AFTER_PAINT_MS + Math.min(REST * (tookMs.get(topic) ?? 0), LONGEST_REST_MS);
  setTimeout(() => later.delete(topic) && announce(topic), waitMs);
}

function tell() {
  const [topics, began] = [new Set(changed), performance.now()];
  changed.clear();
  for (const [wanted, listener] of listeners) {
    try {
      if (wanted.some((topic) => topics.has(topic))) listener(topics);
    } catch (error) {
      reportError(error); // A fault in one part must not leave the others out of date.
    }
  }
  for (const topic of topics) tookMs.set(topic, performance.now() - began);
}
