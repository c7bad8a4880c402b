// The interface through which the page learns of a trace, whether from a server or from a report's own data.

/** @import * as Protocol from "./protocol.js" */
/** @import { TimeRange } from "./range.js" */

/** @typedef {{row: number, lane: number}} LaneId */
/** @typedef {LaneId & TimeRange} LaneRange */
/** @typedef {{view: TimeRange, cells: number, lanes: LaneId[]}} WindowQuery */

/**
 * @typedef {object} EventQuery
 * @property {"forward" | "back"} direction
 * @property {number} count
 * @property {string} where
 * @property {{time: bigint} | {from: number}} start
 */

/**
 * Each answer is a promise that fails with a message for the user.
 * @typedef {object} Source
 * @property {() => Promise<Protocol.Status>} status
 * @property {() => Promise<Protocol.Overview>} overview
 * @property {() => Promise<Protocol.Row[]>} rows
 * @property {(query: WindowQuery, signal?: AbortSignal) => Promise<Protocol.Window>} window
 * @property {(range: TimeRange, signal: AbortSignal) => Promise<Protocol.Figures>} figures A report's are of the whole.
 * @property {Reader | null} reader A report has none.
 */

/**
 * What only the trace itself can answer.
 * @typedef {object} Reader
 * @property {(place: LaneRange, signal: AbortSignal) => Promise<Protocol.SpanDetails | null>} span
 * @property {(place: LaneRange, signal: AbortSignal) => Promise<Protocol.Explained>} explain
 * @property {(query: EventQuery, signal: AbortSignal) => Promise<Protocol.EventPage>} events
 * @property {(to: string, range: TimeRange, signal: AbortSignal) => Promise<File>} export
 */

/** The server gave no answer at all. */
export class Unreachable extends Error {
  constructor() {
    super("The server does not answer.");
  }
}

/**
 * @param {number} row
 * @param {number} lane
 */
export function laneKey(row, lane) {
  return `${row}:${lane}`;
}

/** Work of which only the latest is wanted. */
export class Latest {
  #controller = new AbortController();

  /** Ends the work so far, and gives the signal for the next. */
  restart() {
    this.cancel();
    this.#controller = new AbortController();
    return this.#controller.signal;
  }

  cancel() {
    this.#controller.abort();
  }
}
