// What is known of the trace and what the user has chosen, shared by all parts of the page, which it tells of changes.

import { confined, isSameRange, parseRange, viewable } from "./range.js";

/** @import { Mark, Overview, Row, SpanPlace, Status } from "./protocol.js" */
/** @import { TimeRange } from "./range.js" */
/** @import { LaneRange, Source } from "./source.js" */

/**
 * A span, state or instant.
 * @typedef {LaneRange & PlaceFlags & {name: string, kind: string, threadRow?: number}} Place
 * @typedef {{isUnmeasured?: boolean, isRounded?: boolean}} PlaceFlags
 */

/** @typedef {Omit<Mark, "begin" | "end"> & TimeRange} TimedMark */
/** @typedef {TimeRange & {row: number, state: string, depth: number}} TimedStep */

/**
 * "tracks" is anything that moves tracks: the rows, the search, the order, pins, folds and the critical path's rows.
 * "overlay" is what is only drawn over them. "drawn" follows each frame that has the present window's own answer.
 * @typedef {"trace" | "status" | "view" | "scroll" | "tracks" | "range" | "selected" | "overlay" | "tab" | "filter"
 *   | "theme" | "drawn"} Topic
 */

export class Store {
  /** @type {Map<Topic, (() => void)[]>} */
  #listeners = new Map();

  /** @type {Row[]} */
  rows = [];
  /** @type {Map<number, Row>} */
  rowsById = new Map();
  /** @type {TimedMark[]} */
  marks = [];
  /** The whole trace, made long enough to be a view. @type {TimeRange} */
  bounds = { begin: 0n, end: 1n };

  /** @type {TimeRange} */
  view = this.bounds;
  /** Whether the view is the whole trace however that grows. */
  isFollowing = true;
  /** What the figures and the export are of. @type {TimeRange | null} */
  range = null;
  /** @type {Place | null} */
  selected = null;
  /** The selection's critical path. @type {TimedStep[]} */
  steps = [];
  /** The rows that are at the top for a critical path. @type {number[]} */
  pathRows = [];
  /** The event that is chosen in the list. @type {{time: bigint, row: number} | null} */
  event = null;

  /** @type {Set<number>} */
  pins = new Set();
  /** The keys of the tracks that the user has folded, or unfolded if they start out folded. @type {Set<string>} */
  toggled = new Set();
  /** The rows that show all of their lanes. @type {Set<number>} */
  expanded = new Set();
  search = "";
  /** @type {"default" | "activity"} */
  sort = "default";
  /** Empty until one is chosen. */
  tab = "";
  /** The event list's `--where`. */
  filter = "";

  /**
   * @param {Source} source
   * @param {Status} status
   * @param {Overview} overview
   * @param {Row[]} rows
   */
  constructor(source, status, overview, rows) {
    this.source = source;
    this.status = status;
    this.overview = overview;
    this.setTrace(status, overview, rows);
  }

  /**
   * @param {Topic[]} topics
   * @param {() => void} listener
   */
  on(topics, listener) {
    for (const topic of topics) this.#listeners.set(topic, [...(this.#listeners.get(topic) ?? []), listener]);
  }

  /**
   * Tells of changes. A listener of several of the topics is called once.
   * @param {Topic[]} topics
   */
  emit(...topics) {
    const listeners = new Set(topics.flatMap((topic) => this.#listeners.get(topic) ?? []));
    for (const listener of listeners) listener();
  }

  /**
   * @param {Status} status
   * @param {Overview} overview
   * @param {Row[]} rows
   */
  setTrace(status, overview, rows) {
    this.status = status;
    this.overview = overview;
    this.marks = overview.marks.map((mark) => ({ ...mark, ...parseRange(mark) }));
    this.bounds = viewable(parseRange(overview));
    if (this.isFollowing) this.view = this.bounds;
    if (rows !== this.rows) {
      this.rows = rows;
      this.rowsById = new Map(rows.map((row) => [row.id, row]));
      this.emit("tracks");
    }
    this.emit("status", "trace");
  }

  /**
   * Shows just this range, even if it is not, or not yet, within the trace.
   * @param {TimeRange} range
   */
  setView(range) {
    const view = viewable({ begin: range.begin, end: range.end });
    this.isFollowing = false;
    if (isSameRange(view, this.view)) return;
    this.view = view;
    this.emit("view");
  }

  /**
   * Shows what is nearest to this range within the trace.
   * @param {TimeRange} range
   */
  moveView(range) {
    this.setView(confined(viewable(range), this.bounds));
  }

  showAll() {
    this.view = this.bounds;
    this.isFollowing = true;
    this.emit("view");
  }

  /** @param {TimeRange | null} range */
  setRange(range) {
    this.range = range && { begin: range.begin, end: range.end };
    this.emit("range");
  }

  /**
   * The rows of a critical path stay at the top for as long as the selection is on one of them.
   * @param {Place | null} place
   */
  select(place) {
    this.selected = place;
    this.steps = [];
    const leavesPath = this.pathRows.length > 0 && !(place && this.pathRows.includes(place.row));
    if (leavesPath) {
      this.pathRows = [];
      this.emit("tracks");
    }
    this.emit("selected");
  }

  /** @param {string} tab */
  setTab(tab) {
    this.tab = tab;
    this.emit("tab");
  }

  /**
   * About how many events a range has.
   * @param {TimeRange} range
   */
  estimateEvents(range) {
    const { begin, step, counts } = this.overview.rate;
    const from = Number(range.begin - BigInt(begin)) / step;
    const to = Number(range.end - BigInt(begin)) / step;
    let events = 0;
    for (let index = Math.max(0, Math.floor(from)); index < Math.min(to, counts.length); index++) {
      events += counts[index] * (Math.min(to, index + 1) - Math.max(from, index));
    }
    return events;
  }

  /**
   * The command that opens a range in the viewer.
   * @param {TimeRange} range
   */
  commandFor(range) {
    return `${this.overview.command} --begin=${range.begin}ns --end=${range.end}ns`;
  }
}

/**
 * @param {SpanPlace} span
 * @returns {Place}
 */
export function parsePlace(span) {
  return { ...span, ...parseRange(span) };
}

/**
 * A row's name with its group and host.
 * @param {Row} row
 */
export function fullNameOf(row) {
  return [...new Set([row.name, row.group, row.host])].filter(Boolean).join(" · ");
}
