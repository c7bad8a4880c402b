// Reads single pieces out of a lane's numbers, finds them by place, and describes them.

import { formatDuration, formatTime, formatValue, plural } from "./format.js";
import { COUNTER_LANE, INSTANTS_LANE, PIECE_SIZE, ROUNDED, STATES_LANE, UNMEASURED } from "./protocol.js";
import { lengthOf, toNanos } from "./range.js";

/** @import { LaneId } from "./source.js" */
/** @import { Place } from "./store.js" */
/** @import { Viewport } from "./viewport.js" */
/** @import { LoadedLane } from "./window-loader.js" */

/**
 * If `count` is more than 1, its name and kind are only those of one of the spans. `busy` is from 0 to 1.
 * @typedef {Place & {count: number, busy: number}} Piece
 */

/** How many pixels beside a piece still count as on it. */
const REACH = 3;

/**
 * @param {LaneId} id
 * @param {LoadedLane} loaded
 * @param {number} at The index of its first number.
 * @returns {Piece}
 */
export function readPiece(id, { view, pieces, labels }, at) {
  const label = labels[pieces[at + 2]];
  const begin = view.begin + toNanos(pieces[at]);
  const end = begin + toNanos(pieces[at + 1]);
  return {
    row: id.row,
    lane: id.lane,
    begin,
    // Past 2^53 both numbers are rounded, but the piece is known to reach its window.
    end: end < view.begin ? view.begin : end,
    name: label.text,
    kind: label.kind,
    threadRow: label.row,
    isUnmeasured: (pieces[at + 5] & UNMEASURED) !== 0,
    isRounded: (pieces[at + 5] & ROUNDED) !== 0,
    count: pieces[at + 3],
    busy: pieces[at + 4] / 255,
  };
}

/**
 * @param {LaneId} id
 * @param {LoadedLane | undefined} loaded
 */
export function readPieces(id, loaded) {
  if (!loaded || id.lane === COUNTER_LANE) return [];
  const pieces = [];
  for (let at = 0; at < loaded.pieces.length; at += PIECE_SIZE) pieces.push(readPiece(id, loaded, at));
  return pieces;
}

/**
 * Whether a piece is time in which nothing happens.
 * @param {{kind: string, count: number, busy: number}} piece
 */
export function isIdle({ kind, count, busy }) {
  return isIdleKind(kind) && (count === 1 || busy === 0);
}

/** @param {string} kind */
export function isIdleKind(kind) {
  return kind === "idle" || kind === "blocked";
}

/**
 * The piece at or next to `x`. One that is drawn goes before idle time, so that a thin slice can be hit.
 * @param {Viewport} viewport
 * @param {LaneId} id
 * @param {LoadedLane} loaded
 * @param {number} x
 */
export function pieceAt(viewport, id, loaded, x) {
  const origin = viewport.xOf(loaded.view.begin);
  let best = null;
  let bestDistance = Infinity;
  for (let at = 0; at < loaded.pieces.length; at += PIECE_SIZE) {
    const from = origin + loaded.pieces[at] * viewport.scale;
    const to = origin + (loaded.pieces[at] + loaded.pieces[at + 1]) * viewport.scale;
    const gap = Math.max(from - x, x - to, 0);
    if (gap > REACH) continue;
    const piece = readPiece(id, loaded, at);
    const distance = isIdle(piece) ? REACH + gap : gap;
    if (distance < bestDistance) {
      best = piece;
      bestDistance = distance;
    }
  }
  return best;
}

/**
 * Such as "23 spans".
 * @param {number} lane
 * @param {number} count
 */
export function countOf(lane, count) {
  if (lane === STATES_LANE) return plural(count, "state");
  return plural(count, lane === INSTANTS_LANE ? "event" : "span");
}

/**
 * A title, and further lines.
 * @param {Piece} piece
 */
export function describePiece(piece) {
  const duration = formatDuration(lengthOf(piece));
  const time = `${piece.isRounded ? "near" : "at"} ${formatTime(piece.begin)}`;
  if (piece.count > 1) {
    const busy = piece.lane === INSTANTS_LANE ? "" : `, ${roughly(piece.busy)} busy`;
    return [`${countOf(piece.lane, piece.count)}, among them ${piece.name}`, `over ${duration}${busy}`, time];
  }
  if (piece.lane === INSTANTS_LANE) return [piece.name, time];
  return [piece.name, describeLength(piece), time];
}

/**
 * The index keeps a share only in steps.
 * @param {number} share
 */
function roughly(share) {
  return share > 0 && share < 0.015 ? "1% or less" : `about ${Number((100 * share).toPrecision(1))}%`;
}

/**
 * As much as is known of how long one span lasts.
 * @param {Place} place
 */
export function describeLength(place) {
  const duration = formatDuration(lengthOf(place));
  if (place.isUnmeasured) return place.isRounded ? "its end is not known" : `at least ${duration}`;
  return place.isRounded ? `at most ${duration}` : duration;
}

/**
 * A counter's value at a time, in words.
 * @param {LoadedLane} loaded
 * @param {bigint} time
 */
export function describeCounter({ view, pieces }, time) {
  const offset = Number(time - view.begin);
  for (let at = pieces.length - PIECE_SIZE; at >= 0; at -= PIECE_SIZE) {
    if (pieces[at] > offset) continue;
    const [start, length, least, count, greatest, last] = pieces.slice(at, at + PIECE_SIZE);
    if (least === greatest || offset > start + length) return formatValue(last);
    return `${formatValue(least)} to ${formatValue(greatest)}, in ${plural(count, "value")}`;
  }
  return null;
}
