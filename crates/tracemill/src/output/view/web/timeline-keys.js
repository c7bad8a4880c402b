// The keys that move a cursor through the timeline's tracks and spans, and act on what it is on.

import { lanesOf } from "./bands.js";
import { announce } from "./dom.js";
import { messageOf, plural } from "./format.js";
import { describeCounter, describePiece, isIdle, readPieces } from "./piece.js";
import { COUNTER_LANE, INSTANTS_LANE, STATES_LANE } from "./protocol.js";
import { between, clamp, middleOf, overlaps } from "./range.js";
import { fullNameOf } from "./store.js";

/** @import { Track } from "./layout.js" */
/** @import { Navigation } from "./navigation.js" */
/** @import { Piece } from "./piece.js" */
/** @import { LaneId } from "./source.js" */

/** @typedef {1 | -1} Direction */

/** How finely the rest of a lane is asked for, to find its next span. */
const SEARCH_CELLS = 256;

export class TimelineKeys {
  /** Steps wait for their window, so keys are dealt with one after the other. */
  #queue = Promise.resolve();
  #queued = 0;

  /** @param {Navigation} navigation */
  constructor(navigation) {
    this.navigation = navigation;
    this.timeline = navigation.timeline;
    this.store = navigation.store;
    this.timeline.canvas.addEventListener("keydown", (event) => {
      // Many keyboards need Alt or AltGr for a bracket.
      const isBracket = event.key === "[" || event.key === "]";
      const isBrowsers = event.metaKey || (!isBracket && (event.ctrlKey || event.altKey));
      const action = isBrowsers ? undefined : this.#actionOf(event);
      if (!action) return;
      event.preventDefault();
      if (event.repeat && this.#queued > 0) return;
      this.#queued += 1;
      this.#queue = this.#queue
        .then(action)
        .catch((error) => announce(messageOf(error)))
        .finally(() => (this.#queued -= 1));
    });
  }

  get #track() {
    const { cursor, layout } = this.timeline;
    return cursor ? layout.find(cursor.key) : undefined;
  }

  /**
   * @param {KeyboardEvent} event
   * @returns {(() => void | Promise<void>) | undefined}
   */
  #actionOf({ key, shiftKey }) {
    /** @param {"fold" | "expand" | "pin"} change */
    const onTrack = (change) => () => this.#track && this.navigation[change](this.#track);
    /** @type {Record<string, () => void | Promise<void>>} */
    const actions = {
      arrowup: () => (shiftKey ? this.#moveLane(-1) : this.#moveTrack(-1)),
      arrowdown: () => (shiftKey ? this.#moveLane(1) : this.#moveTrack(1)),
      arrowleft: () => this.#step(-1),
      arrowright: () => this.#step(1),
      pageup: () => this.#moveTrack(-this.timeline.viewport.scrolling.tracks.length),
      pagedown: () => this.#moveTrack(this.timeline.viewport.scrolling.tracks.length),
      home: () => this.#goTo(0),
      end: () => this.#goTo(Infinity),
      enter: () => this.#enter(),
      f: onTrack("fold"),
      " ": onTrack("fold"),
      e: onTrack("expand"),
      p: onTrack("pin"),
      "[": () => this.#markRange("begin"),
      "]": () => this.#markRange("end"),
    };
    return actions[key.toLowerCase()];
  }

  /** @param {number} count */
  #moveTrack(count) {
    const track = this.#track;
    this.#goTo(track ? track.index + count : this.timeline.layout.indexAt(this.timeline.scroll));
  }

  /** @param {number} index */
  #goTo(index) {
    const { tracks } = this.timeline.layout;
    const track = tracks[clamp(index, 0, tracks.length - 1)];
    if (!track) return;
    this.navigation.putCursor(track);
    this.timeline.scrollIntoView(track, 0);
    announce(describeTrack(track));
  }

  /**
   * Goes to a neighbouring lane, and there to the first piece that shares time with the present one.
   * @param {Direction} direction
   */
  async #moveLane(direction) {
    const { cursor } = this.timeline;
    const track = this.#track;
    if (!cursor || !track?.row) return;
    const lanes = lanesOf(track);
    const isHidden = direction > 0 && cursor.lane >= 0 && cursor.lane + 1 < track.row.depth;
    const lane = lanes[lanes.indexOf(cursor.lane) + direction] ?? (isHidden ? cursor.lane + 1 : undefined);
    if (lane === undefined) return;
    const from = cursor.piece;
    this.navigation.putCursor(track, lane);
    this.navigation.goToRow(track.row.id, lane);
    await this.timeline.painted();
    const piece = from && this.#stops({ row: track.row.id, lane }).find((piece) => overlaps(piece, from));
    if (piece) this.#focus(piece);
    else announce(laneName(lane));
  }

  /** @param {Direction} direction */
  async #step(direction) {
    const { cursor } = this.timeline;
    const track = this.#track;
    if (!cursor || !track) {
      this.navigation.pan(direction / 5);
      return;
    }
    if (!track.row) {
      if (track.isFolded === direction > 0) this.navigation.fold(track);
      return;
    }
    const id = { row: track.row.id, lane: cursor.lane };
    if (id.lane === COUNTER_LANE) this.navigation.pan(direction / 5);
    this.timeline.scrollIntoView(track, id.lane);
    await this.timeline.painted();
    if (id.lane === COUNTER_LANE) {
      const loaded = this.timeline.loader.lane(id.row, id.lane);
      announce((loaded && describeCounter(loaded, middleOf(this.store.view))) ?? "No value");
      return;
    }

    const from = cursor.piece && overlaps(cursor.piece, this.store.view) ? cursor.piece : null;
    let piece = nextOf(this.#stops(id), from, direction);
    if (!piece && (await this.#panToNext(id, direction))) piece = nextOf(this.#stops(id), from, direction);
    if (piece) this.#focus(piece);
    else announce("No further span in this lane");
  }

  /**
   * Pans to a lane's nearest piece beyond the view, and tells whether there is one.
   * @param {LaneId} id
   * @param {Direction} direction
   */
  async #panToNext(id, direction) {
    const { view, bounds, source } = this.store;
    const rest = direction > 0 ? { begin: view.end, end: bounds.end } : { begin: bounds.begin, end: view.begin };
    if (rest.end <= rest.begin) return false;
    const { lanes, labels } = await source.window({ view: rest, cells: SEARCH_CELLS, lanes: [id] });
    const pieces = readPieces(id, { view: rest, pieces: lanes[0]?.pieces ?? [], labels }).filter(isStop);
    const beyond = pieces.filter((piece) => !overlaps(piece, view) || piece.count > 1);
    const next = direction > 0 ? beyond[0] : beyond.at(-1);
    if (!next) return false;
    if (direction > 0) this.navigation.panTo(next.begin > view.end ? next.begin : view.end + 1n);
    else this.navigation.panTo(next.end < view.begin ? next.end : view.begin - 1n);
    await this.timeline.painted();
    return true;
  }

  /** @param {LaneId} id */
  #stops(id) {
    return readPieces(id, this.timeline.loader.lane(id.row, id.lane)).filter(isStop);
  }

  /** @param {Piece} piece */
  #focus(piece) {
    if (this.timeline.cursor) this.timeline.cursor.piece = piece;
    this.timeline.redraw();
    announce(describePiece(piece).join(", "));
  }

  async #enter() {
    const { cursor } = this.timeline;
    const track = this.#track;
    if (!cursor || !track) return;
    if (!track.row) {
      this.navigation.fold(track);
      return;
    }
    if (!cursor.piece) await this.#step(1);
    const piece = cursor.piece;
    if (!piece) return;
    this.navigation.open(piece);
    if (piece.count > 1) cursor.piece = null;
  }

  /** @param {"begin" | "end"} side */
  #markRange(side) {
    const { view, range } = this.store;
    const time = (this.timeline.cursor?.piece ?? view)[side];
    const other = (range ?? view)[side === "begin" ? "end" : "begin"];
    this.store.setRange(between(time, other));
    announce(side === "begin" ? "The range begins here" : "The range ends here");
  }
}

/**
 * The cursor passes over an idle CPU, but stops at a blocked thread, whose cause may be wanted.
 * @param {Piece} piece
 */
function isStop(piece) {
  return piece.lane === STATES_LANE || !isIdle(piece);
}

/**
 * @param {Piece[]} pieces
 * @param {Piece | null} from
 * @param {Direction} direction
 */
function nextOf(pieces, from, direction) {
  if (direction > 0) return pieces.find((piece) => !from || piece.begin > from.begin || piece.end > from.end);
  return pieces.findLast((piece) => !from || piece.begin < from.begin || piece.end < from.end);
}

/** @param {Track} track */
function describeTrack(track) {
  if (track.row) return fullNameOf(track.row);
  return `${track.title}, ${plural(track.members, "track")}${track.isFolded ? ", folded" : ""}`;
}

/** @param {number} lane */
function laneName(lane) {
  if (lane === STATES_LANE) return "States";
  return lane === INSTANTS_LANE ? "Events" : `Spans at depth ${lane}`;
}
