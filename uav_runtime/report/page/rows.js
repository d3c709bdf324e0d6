// A list of any length, of which only the rows in view exist. News never moves one of those.

import { el } from "./dom.js";

const ROW_PX = 76; // as in page.css
const SPARE_ROWS = 3; // beyond each end of the view

export class Rows {
  items = [];
  #rows = new Map(); // by their items' keys
  #room = el("div", "room");
  #top = 0; // the scroller forgets it while it is hidden

  // `fill(row, item)` is called whenever the item may have changed.
  constructor(scroller, fill, onChoose) {
    Object.assign(this, { scroller, fill, onChoose });
    scroller.append(this.#room);
    scroller.onscroll = () => {
      if (scroller.clientHeight) this.#top = scroller.scrollTop;
      this.refresh();
    };
    new ResizeObserver(() => this.#scrollTo(this.#top)).observe(scroller);
  }

  // For a list that the operator has asked for.
  reset(items) {
    this.items = items;
    this.#scrollTo(0);
  }

  // For news. The rows in view stay as they are, and the rest go before or after them.
  // Unless `lingering` is false, those in view stay even if they no longer belong.
  update(items, compare, lingering = true) {
    const { clientHeight, scrollTop } = this.scroller;
    if (clientHeight) this.#top = scrollTop;
    const first = Math.floor(this.#top / ROW_PX);
    const inView = this.items.slice(first, Math.ceil((this.#top + clientHeight) / ROW_PX));
    if (!inView.length || !clientHeight) {
      this.items = items;
      return this.#scrollTo(this.#top);
    }
    const held = new Map(inView.map((item) => [item.key, lingering && item]));
    const hasRoom = this.items.length * ROW_PX < clientHeight; // Then what comes is put below, where it can be seen.
    const [before, after] = [[], []];
    for (const item of items) {
      if (held.has(item.key)) held.set(item.key, item);
      else (!hasRoom && compare(item, inView[0]) < 0 ? before : after).push(item);
    }
    this.items = before.concat([...held.values()].filter(Boolean), after);
    this.#scrollTo(this.#top + (before.length - first) * ROW_PX);
  }

  indexOf(item) {
    return item ? this.items.findIndex(({ key }) => key === item.key) : -1;
  }

  // The row that is so many after the item's. If it has none, the first in view.
  beside(item, by) {
    let index = this.indexOf(item);
    if (index < 0) return this.items[Math.ceil(this.#top / ROW_PX)];
    do index += by;
    while (this.items[index]?.gone);
    return this.items[index];
  }

  reveal(item) {
    const [index, height] = [this.indexOf(item), this.scroller.clientHeight || ROW_PX];
    this.#scrollTo(
      index < 0 ? this.#top : Math.min(index * ROW_PX, Math.max(this.#top, (index + 1) * ROW_PX - height)),
    );
  }

  #scrollTo(top) {
    const { scroller } = this;
    this.#top = Math.min(top, Math.max(this.items.length - 1, 0) * ROW_PX);
    this.#room.style.height = `${Math.max(this.items.length * ROW_PX, this.#top && this.#top + scroller.clientHeight)}px`;
    if (scroller.scrollTop !== this.#top) scroller.scrollTop = this.#top;
    this.refresh();
  }

  refresh() {
    const first = Math.max(Math.floor(this.#top / ROW_PX) - SPARE_ROWS, 0);
    const last = Math.ceil((this.#top + this.scroller.clientHeight) / ROW_PX) + SPARE_ROWS;
    const items = this.items.slice(first, last);
    const rows = new Map(
      items.map(({ key }) => [key, this.#rows.get(key) ?? Object.assign(el("button"), { type: "button" })]),
    );
    for (const [key, row] of this.#rows) if (!rows.has(key)) row.remove();
    this.#rows = rows;
    items.forEach((item, index) => {
      const row = rows.get(item.key);
      row.onclick = () => this.onChoose(item);
      row.style.top = `${(first + index) * ROW_PX}px`;
      this.fill(row, item);
    });
    [...rows.values()].forEach(
      (row, index) => this.#room.children[index] === row || this.#room.insertBefore(row, this.#room.children[index]),
    );
  }
}
