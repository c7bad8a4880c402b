// Keeps the pieces of the lanes on the screen up to date, with one request in flight.
//
// A request that is no longer the wanted one is left to finish if its answer will still be of use, or if the one before
// it was aborted. So at least every other request is answered, however fast the view moves.

import { messageOf } from "./format.js";
import { lengthOf, overlaps } from "./range.js";
import { laneKey } from "./source.js";

/** @import { Arrow, Label, Window } from "./protocol.js" */
/** @import { TimeRange } from "./range.js" */
/** @import { Source, WindowQuery } from "./source.js" */

/**
 * A lane's pieces as they were last told, which may have been for another view.
 * @typedef {{view: TimeRange, pieces: number[], labels: Label[]}} LoadedLane
 */

/** @typedef {{key: string, query: WindowQuery}} Wish */

const MOST_LANES_ASKED = 400;
const MOST_CELLS = 4096;
/** Lanes that have left the screen are kept up to this number, so that scrolling back shows them at once. */
const MOST_LANES_KEPT = 600;
/** An answer is of use to a view that is up to this many times as long or as short. */
const USEFUL_ZOOM = 4;

export class WindowLoader {
  /** @type {Map<string, LoadedLane>} */
  #lanes = new Map();
  /** @type {Wish | null} */
  #wanted = null;
  /** @type {(Wish & {controller: AbortController}) | null} */
  #inFlight = null;
  #answeredKey = "";
  #failedKey = "";
  #wasAborted = false;

  /** The last answer's arrows, and the time from which they count. @type {{origin: bigint, all: Arrow[]}} */
  arrows = { origin: 0n, all: [] };
  isCoarse = false;
  /** Why the last request failed. @type {string | null} */
  failure = null;

  /**
   * @param {Source} source
   * @param {() => void} onAnswer Also called when a request has failed.
   */
  constructor(source, onAnswer) {
    this.source = source;
    this.onAnswer = onAnswer;
  }

  /** Whether the pieces are the wanted window's own. */
  get isCurrent() {
    return this.#answeredKey === this.#wanted?.key;
  }

  /** Whether the wanted window has been asked for in vain. */
  get hasFailed() {
    return this.#failedKey === this.#wanted?.key;
  }

  /**
   * @param {number} row
   * @param {number} lane
   */
  lane(row, lane) {
    return this.#lanes.get(laneKey(row, lane));
  }

  /**
   * @param {WindowQuery} wish
   * @param {number} revision
   */
  want(wish, revision) {
    const query = {
      view: wish.view,
      cells: Math.min(wish.cells, MOST_CELLS),
      lanes: wish.lanes.slice(0, MOST_LANES_ASKED),
    };
    const lanes = query.lanes.map(({ row, lane }) => laneKey(row, lane));
    const key = [revision, query.view.begin, query.view.end, query.cells, ...lanes].join();
    if (key === this.#wanted?.key) return;
    this.#wanted = { key, query };

    const inFlight = this.#inFlight;
    if (inFlight && inFlight.key !== key) {
      const isNeedless = this.isCurrent || (!this.#wasAborted && !isOfUse(inFlight.query, query));
      if (isNeedless) {
        inFlight.controller.abort();
        this.#inFlight = null;
        this.#wasAborted = true;
      }
    }
    this.#askIfNeeded();
  }

  /** Asks again for a window that has failed. */
  retry() {
    this.#failedKey = "";
    this.#askIfNeeded();
  }

  async #askIfNeeded() {
    const wish = this.#wanted;
    if (!wish || this.#inFlight || this.isCurrent || this.hasFailed) return;
    const controller = new AbortController();
    this.#inFlight = { ...wish, controller };
    try {
      const answer = await this.#ask(wish.query, controller.signal);
      if (controller.signal.aborted) return;
      this.#keep(wish, answer);
    } catch (error) {
      if (controller.signal.aborted) return;
      this.#failedKey = wish.key;
      this.failure = messageOf(error);
    }
    this.#inFlight = null;
    this.#wasAborted = false;
    this.#askIfNeeded();
    this.onAnswer();
  }

  /**
   * @param {WindowQuery} query
   * @param {AbortSignal} signal
   * @returns {Promise<Window>}
   */
  async #ask(query, signal) {
    if (query.lanes.length === 0) return { lanes: [], labels: [], arrows: [], isCoarse: false };
    return this.source.window(query, signal);
  }

  /**
   * @param {Wish} wish
   * @param {Window} answer
   */
  #keep({ key, query }, answer) {
    for (const { row, lane } of query.lanes) this.#lanes.delete(laneKey(row, lane));
    for (const { row, lane, pieces } of answer.lanes) {
      this.#lanes.set(laneKey(row, lane), { view: query.view, pieces, labels: answer.labels });
    }
    for (const oldest of this.#lanes.keys()) {
      if (this.#lanes.size <= MOST_LANES_KEPT) break;
      this.#lanes.delete(oldest);
    }
    this.arrows = { origin: query.view.begin, all: answer.arrows };
    this.isCoarse = answer.isCoarse;
    this.failure = null;
    this.#failedKey = "";
    this.#answeredKey = key;
  }
}

/**
 * Whether the answer to one query would show something of what another asks for.
 * @param {WindowQuery} asked
 * @param {WindowQuery} wanted
 */
function isOfUse(asked, wanted) {
  const zoom = lengthOf(asked.view) / lengthOf(wanted.view);
  const rows = new Set(asked.lanes.map(({ row }) => row));
  const sharesRows = wanted.lanes.some(({ row }) => rows.has(row));
  return sharesRows && overlaps(asked.view, wanted.view) && zoom < USEFUL_ZOOM && zoom > 1 / USEFUL_ZOOM;
}
