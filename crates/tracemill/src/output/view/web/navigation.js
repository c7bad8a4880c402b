// The moves that the pointer, the keyboard and the panel share: zooming, folding, pinning, and going to things.

import { lanesOf } from "./bands.js";
import { announce } from "./dom.js";
import { messageOf } from "./format.js";
import { groupKey, hostKey, matcher, rowKey } from "./layout.js";
import { canFold } from "./paint-tracks.js";
import { describeLength, isIdle, readPieces } from "./piece.js";
import { contains, framed, hullOf, lengthOf, middleOf, shifted, toNanos, zoomed } from "./range.js";
import { fullNameOf } from "./store.js";

/** @import { Track } from "./layout.js" */
/** @import { Piece } from "./piece.js" */
/** @import { Place, TimedStep } from "./store.js" */
/** @import { Timeline } from "./timeline.js" */

/** How many threads of a critical path are brought to the top. */
const MOST_PATH_ROWS = 12;
/** A thread with less than this share of the selection's time is not. */
const LEAST_PATH_SHARE = 0.005;
/** How finely a row is asked for, to find when it is busy. */
const EXTENT_CELLS = 64;

export class Navigation {
  /** The part of a nanosecond by which pans have fallen short. */
  #panRest = 0;
  /** How far across the plot the pointer is, if it is over it. @type {number | null} */
  pointerShare = null;

  /** @param {Timeline} timeline */
  constructor(timeline) {
    this.timeline = timeline;
    this.store = timeline.store;
  }

  /**
   * @param {number} factor Below 1 to zoom in.
   * @param {number | null} [share] What stays in place. By default the selection if it is in view, or else the middle.
   */
  zoom(factor, share) {
    const { view, selected } = this.store;
    const focus = selected && contains(view, middleOf(selected)) ? selected : view;
    this.store.moveView(zoomed(view, factor, share ?? Number(middleOf(focus) - view.begin) / lengthOf(view)));
  }

  /** @param {number} share Of the view's length. */
  pan(share) {
    const nanos = share * lengthOf(this.store.view) + this.#panRest;
    this.#panRest = nanos - Math.round(nanos);
    this.store.moveView(shifted(this.store.view, toNanos(nanos)));
  }

  /**
   * Pans to a time, unless it is in view.
   * @param {bigint} time
   */
  panTo(time) {
    const { view } = this.store;
    if (!contains(view, time)) this.store.moveView(shifted(view, time - middleOf(view)));
  }

  /** Zooms to the selected span, or else the range, or else the cursor's track. */
  zoomToSelection() {
    const { selected, range } = this.store;
    const { cursor, layout } = this.timeline;
    const track = cursor && layout.find(cursor.key);
    if (selected) this.goToSpan(selected);
    else if (range) this.store.moveView(framed(range));
    else if (track) this.zoomToTrack(track);
  }

  /**
   * Zooms to the time in which a row is busy, which among inputs that are years apart is less than a pixel.
   * @param {Track} track
   */
  async zoomToTrack(track) {
    const { bounds, source } = this.store;
    const row = track.row;
    if (!row) return;
    const ids = lanesOf(track)
      .filter((lane) => lane <= 0)
      .map((lane) => ({ row: row.id, lane }));
    try {
      const { lanes, labels } = await source.window({ view: bounds, cells: EXTENT_CELLS, lanes: ids });
      const all = lanes.flatMap((lane) => readPieces(lane, { view: bounds, pieces: lane.pieces, labels }));
      const busy = all.filter((piece) => !isIdle(piece) && !piece.isUnmeasured && piece.kind !== "unknown");
      if (busy.length > 0) this.store.moveView(framed(hullOf(busy)));
    } catch (error) {
      announce(messageOf(error));
    }
  }

  /**
   * Selects a single piece, or zooms into one of several.
   * @param {Piece} piece
   */
  open(piece) {
    if (piece.count > 1) {
      this.store.moveView(framed(piece));
      return;
    }
    this.#select(piece);
    // The event list goes to the selection, so it stays in front.
    if (this.store.tab !== "events") this.store.setTab("selection");
  }

  /**
   * Selects a span, and does whatever it takes to show it clearly.
   * @param {Place} place
   */
  goToSpan(place) {
    if (place !== this.store.selected) this.#select(place);
    this.store.moveView(framed(place));
    this.goToRow(place.row, place.lane);
  }

  /**
   * Uncovers a row, scrolls to it, and puts the cursor there.
   * @param {number} id
   * @param {number} [lane]
   */
  goToRow(id, lane) {
    const { store, timeline } = this;
    const row = store.rowsById.get(id);
    if (!row) return;
    if (!timeline.layout.byRow.has(id)) {
      if (!matcher(store.search)(row)) store.search = "";
      store.toggled.delete(hostKey(row));
      store.toggled.delete(groupKey(row));
      store.emit("tracks");
    }
    if (lane !== undefined && lane >= (timeline.layout.byRow.get(id)?.depth ?? 0)) {
      if (timeline.layout.byRow.get(id)?.isFolded) toggle(store.toggled, rowKey(row));
      store.emit("tracks");
      if (lane >= (timeline.layout.byRow.get(id)?.depth ?? 0)) {
        store.expanded.add(id);
        store.emit("tracks");
      }
    }
    const track = timeline.layout.byRow.get(id);
    if (!track) return;
    if (timeline.cursor?.key !== track.key || lane === undefined) this.putCursor(track, lane);
    timeline.scrollIntoView(track, lane ?? 0);
  }

  /**
   * @param {Track} track
   * @param {number} [lane] By default its first of spans.
   */
  putCursor(track, lane) {
    this.timeline.cursor = {
      key: track.key,
      lane: lane ?? (track.depth > 0 ? 0 : (lanesOf(track)[0] ?? 0)),
      piece: null,
    };
    this.timeline.redraw();
  }

  /**
   * Draws the selection's critical path. If that leads to other threads, they all come to the top.
   * @param {TimedStep[]} steps
   */
  showPath(steps) {
    const { store } = this;
    store.steps = steps;
    store.emit("overlay");
    if (!store.selected) return;
    const known = steps.filter(({ row }) => store.rowsById.has(row));
    const rows = [...new Set([store.selected.row, ...mainRowsOf(known, lengthOf(store.selected))])];
    if (rows.length < 2 || rows.every((row) => store.pathRows.includes(row))) return;
    store.pathRows = rows;
    store.emit("tracks");
    this.timeline.scrollTo(0);
    this.goToRow(store.selected.row, store.selected.lane);
  }

  /** @param {Track} track */
  fold(track) {
    if (!canFold(track)) return;
    toggle(this.store.toggled, track.key);
    this.#rearrange(track, track.isFolded ? "unfolded" : "folded");
  }

  /** @param {Track} track */
  expand(track) {
    if (!track.row) return;
    if (track.isFolded) toggle(this.store.toggled, track.key);
    const isExpanded = toggle(this.store.expanded, track.row.id);
    this.#rearrange(track, isExpanded ? "shows all lanes" : "shows fewer lanes");
  }

  /** @param {Track} track */
  pin(track) {
    if (!track.row) return;
    const isPinned = toggle(this.store.pins, track.row.id);
    this.store.emit("tracks");
    announce(`${track.title} ${isPinned ? "pinned" : "unpinned"}`);
  }

  /**
   * @param {Track} track
   * @param {string} change
   */
  #rearrange(track, change) {
    this.putCursor(track);
    this.store.emit("tracks");
    const moved = this.timeline.layout.find(track.key);
    if (moved && moved.height < track.height) this.timeline.scrollIntoView(moved, 0);
    announce(`${track.title} ${change}`);
  }

  /** @param {Place} place */
  #select(place) {
    const row = this.store.rowsById.get(place.row);
    if (row) this.timeline.cursor = { key: rowKey(row), lane: place.lane, piece: { count: 1, busy: 1, ...place } };
    this.store.select(place);
    announce(`Selected ${place.name}, ${describeLength(place)}, on ${row ? fullNameOf(row) : "no track"}`);
  }
}

/**
 * The rows on which a critical path spends most of its time, those nearest to its own thread first.
 * @param {TimedStep[]} steps
 * @param {number} length
 */
function mainRowsOf(steps, length) {
  /** @type {Map<number, {row: number, depth: number, nanos: number}>} */
  const threads = new Map();
  for (const step of steps) {
    const thread = threads.get(step.row) ?? { row: step.row, depth: step.depth, nanos: 0 };
    thread.depth = Math.min(thread.depth, step.depth);
    thread.nanos += lengthOf(step);
    threads.set(step.row, thread);
  }
  return [...threads.values()]
    .filter(({ nanos }) => nanos >= LEAST_PATH_SHARE * length)
    .sort((one, other) => other.nanos - one.nanos)
    .slice(0, MOST_PATH_ROWS)
    .sort((one, other) => one.depth - other.depth)
    .map(({ row }) => row);
}

/**
 * Adds or removes an item, and tells whether the set now has it.
 * @template Item
 * @param {Set<Item>} set
 * @param {Item} item
 */
function toggle(set, item) {
  if (set.delete(item)) return false;
  set.add(item);
  return true;
}
