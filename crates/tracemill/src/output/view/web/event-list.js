// A stretch of the matching events, which grows at either end as far as it is asked to.

import { Latest } from "./source.js";

/** @import { ListedEvent } from "./protocol.js" */
/** @import { EventQuery, Reader } from "./source.js" */

/** @typedef {EventQuery["direction"]} Direction */

const PAGE_SIZE = 100;
/** With more events than this, those at the far end are dropped. */
const MOST_EVENTS = 600;

export class EventList {
  /** In the order of time. @type {ListedEvent[]} */
  events = [];
  /** The direction in which it is searching, if it is. @type {Direction | null} */
  searching = null;
  /** How far the present search has looked. @type {bigint | null} */
  reached = null;
  /** Where each end goes on, unless the trace ends there. @type {Record<Direction, EventQuery["start"] | null>} */
  #ends = { forward: null, back: null };
  #where = "";
  #work = new Latest();

  /**
   * @param {Reader} reader
   * @param {() => void} onChange
   */
  constructor(reader, onChange) {
    this.reader = reader;
    this.onChange = onChange;
  }

  /**
   * Empties the list, so that it grows from a time.
   * @param {bigint} time
   * @param {string} where
   */
  reset(time, where) {
    this.#work.cancel();
    this.searching = null;
    this.events = [];
    this.#ends = { forward: { time }, back: { time } };
    this.#where = where;
  }

  /** @param {Direction} direction */
  canGrow(direction) {
    return this.#ends[direction] !== null;
  }

  stop() {
    this.#work.cancel();
    this.searching = null;
    this.onChange();
  }

  /**
   * Searches until it has found some events or the trace ends, and tells whether it got that far without being stopped.
   * @param {Direction} direction
   */
  async grow(direction) {
    const signal = this.#work.restart();
    this.searching = direction;
    this.reached = null;
    try {
      for (let start = this.#ends[direction]; start; start = this.#ends[direction]) {
        const page = await this.reader.events({ direction, count: PAGE_SIZE, where: this.#where, start }, signal);
        this.#ends[direction] = page.next === null ? null : { from: page.next };
        this.#add(page.events, direction);
        if (page.events.length > 0) break;
        this.reached = BigInt(page.reached);
        this.onChange();
      }
    } catch (error) {
      if (signal.aborted) return false;
      this.stop();
      throw error;
    }
    this.stop();
    return true;
  }

  /**
   * @param {ListedEvent[]} found
   * @param {Direction} direction
   */
  #add(found, direction) {
    const all = direction === "forward" ? [...this.events, ...found] : [...found.toReversed(), ...this.events];
    this.events = direction === "forward" ? all.slice(-MOST_EVENTS) : all.slice(0, MOST_EVENTS);
    if (all.length <= MOST_EVENTS) return;
    if (direction === "forward") this.#ends.back = { from: this.events[0].number - 1 };
    else this.#ends.forward = { from: this.events[MOST_EVENTS - 1].number + 1 };
  }
}
