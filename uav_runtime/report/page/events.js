// How one part of the page tells the others that something has changed. The topics:
//
//   find     a verdict, a note or the like, which must show at once     finds    which finds there are
//   ground   sections, coverage, flights or the drones' records         filter   what the operator wants shown
//   chosen   the find or gap that is open                               fleet    the drones' present state
//   contact  whether the edge answers, and what it could not read       tab      which part of the page is open
//   flights  which flights the filter shows                             name     the search's

const AFTER_PAINT_MS = 40;

const listeners = [];
const changed = new Set();
const later = new Map();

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
  if (!later.has(topic)) later.set(topic, setTimeout(() => later.delete(topic) && announce(topic), AFTER_PAINT_MS));
}

function tell() {
  const topics = new Set(changed);
  changed.clear();
  for (const [wanted, listener] of listeners) {
    try {
      if (wanted.some((topic) => topics.has(topic))) listener(topics);
    } catch (error) {
      reportError(error); // A fault in one part must not leave the others out of date.
    }
  }
}
