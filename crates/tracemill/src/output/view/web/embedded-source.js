// The source that answers from the data within a report.

import { COUNTER_LANE, PIECE_SIZE } from "./protocol.js";
import { bisect, contains, lengthOf } from "./range.js";
import { laneKey } from "./source.js";

/** @import { Arrow, Embedded, Window } from "./protocol.js" */
/** @import { TimeRange } from "./range.js" */
/** @import { Source, WindowQuery } from "./source.js" */

/**
 * A lane with its pieces' exact times.
 * @typedef {object} TimedLane
 * @property {(number | string)[]} pieces
 * @property {bigint[]} starts
 * @property {bigint[]} reaches For each piece, the latest end up to it.
 */

const MOST_ARROWS = 400;

/**
 * @param {Embedded} data
 * @returns {Source}
 */
export function embeddedSource(data) {
  const lanes = new Map(data.lanes.map(({ row, lane, pieces }) => [laneKey(row, lane), pieces]));
  const arrows = data.arrows.map((arrow) => ({ ...arrow, from: BigInt(arrow.from), to: BigInt(arrow.to) }));
  /** @type {Map<string, TimedLane>} */
  const timedLanes = new Map();

  /** @param {string} key */
  function timedLane(key) {
    const timed = timedLanes.get(key) ?? withTimes(lanes.get(key) ?? [], BigInt(data.overview.begin));
    timedLanes.set(key, timed);
    return timed;
  }

  /**
   * @param {WindowQuery} query
   * @returns {Arrow[]}
   */
  function arrowsIn({ view, lanes }) {
    const rows = new Set(lanes.map(({ row }) => row));
    const found = arrows.filter((arrow) => rows.has(arrow.toRow) && contains(view, arrow.to));
    if (found.length > MOST_ARROWS) return [];
    return found.map((arrow) => ({
      ...arrow,
      from: Number(arrow.from - view.begin),
      to: Number(arrow.to - view.begin),
    }));
  }

  /**
   * @param {WindowQuery} query
   * @returns {Window}
   */
  function windowOf(query) {
    const cell = lengthOf(query.view) / query.cells;
    const found = query.lanes.map(({ row, lane }) => {
      const pieces = piecesIn(timedLane(laneKey(row, lane)), query.view, lane === COUNTER_LANE);
      return { row, lane, pieces };
    });
    const isCoarse = found.some(({ pieces }) => hasMergedPiece(pieces, 2 * cell));
    return { lanes: found, labels: data.labels, arrows: arrowsIn(query), isCoarse };
  }

  return {
    status: async () => ({ revision: 0, isIndexed: true, progress: 1, hasChanged: false, failure: null }),
    overview: async () => data.overview,
    rows: async () => data.rows,
    window: async (query) => windowOf(query),
    figures: async () => data.figures,
    reader: null,
  };
}

/**
 * @param {(number | string)[]} pieces
 * @param {bigint} origin
 * @returns {TimedLane}
 */
function withTimes(pieces, origin) {
  const starts = [];
  const reaches = [];
  let start = origin;
  let reach = origin;
  for (let at = 0; at < pieces.length; at += PIECE_SIZE) {
    start += BigInt(pieces[at]);
    const end = start + BigInt(pieces[at + 1]);
    if (end > reach) reach = end;
    starts.push(start);
    reaches.push(reach);
  }
  return { pieces, starts, reaches };
}

/**
 * @param {TimedLane} lane
 * @param {TimeRange} view
 * @param {boolean} isCounter If so, the piece before the view is wanted too, since its last value still holds.
 */
function piecesIn({ pieces, starts, reaches }, view, isCounter) {
  let first = bisect(reaches.length, (index) => reaches[index] >= view.begin);
  if (isCounter && first > 0) first -= 1;
  const found = [];
  for (let index = first; index < starts.length && starts[index] <= view.end; index++) {
    found.push(Number(starts[index] - view.begin));
    for (let field = 1; field < PIECE_SIZE; field++) found.push(Number(pieces[index * PIECE_SIZE + field]));
  }
  return found;
}

/**
 * Whether some piece of several is longer than so many nanoseconds.
 * @param {number[]} pieces
 * @param {number} length
 */
function hasMergedPiece(pieces, length) {
  for (let at = 0; at < pieces.length; at += PIECE_SIZE) {
    if (pieces[at + 3] > 1 && pieces[at + 1] > length) return true;
  }
  return false;
}
