// Where the lanes of a row are within its track: states, then instants, then spans from the outermost down.

import { COUNTER_LANE, INSTANTS_LANE, STATES_LANE } from "./protocol.js";

/** @import { Track } from "./layout.js" */
/** @import { Row } from "./protocol.js" */

/** @typedef {{top: number, height: number}} Band */

const LANE_HEIGHT = 17;
/** The height of a header, and of the line that has a row's name. */
export const TITLE_HEIGHT = 22;
const STATES_HEIGHT = 7;
const INSTANTS_HEIGHT = 7;
const COUNTER_HEIGHT = 40;
const PADDING = 3;

/**
 * @param {Track} track
 * @param {Row} row
 */
export function heightOf(track, row) {
  return Math.max(TITLE_HEIGHT, contentHeight(track, row) + 2 * PADDING);
}

/**
 * The lanes that a track shows, from the top.
 * @param {Track} track
 */
export function lanesOf({ row, depth }) {
  if (!row) return [];
  if (row.kind === "counter") return [COUNTER_LANE];
  const lanes = [];
  if (row.hasStates) lanes.push(STATES_LANE);
  if (row.hasInstants) lanes.push(INSTANTS_LANE);
  for (let lane = 0; lane < depth; lane++) lanes.push(lane);
  return lanes;
}

/**
 * Where a lane is within its track, if it is shown.
 * @param {Track} track
 * @param {number} lane
 * @returns {Band | null}
 */
export function bandOf(track, lane) {
  const row = track.row;
  if (!row || lane >= track.depth) return null;
  const content = contentHeight(track, row);
  const statesTop = Math.floor((track.height - content) / 2);
  const instantsTop = statesTop + (row.hasStates ? STATES_HEIGHT : 0);
  const spansTop = instantsTop + instantsHeight(row);
  if (lane === COUNTER_LANE) return { top: statesTop, height: content };
  if (lane === STATES_LANE) return { top: statesTop, height: STATES_HEIGHT - 2 };
  if (lane === INSTANTS_LANE) return { top: instantsTop, height: Math.max(instantsHeight(row), INSTANTS_HEIGHT) - 1 };
  return { top: spansTop + lane * LANE_HEIGHT, height: LANE_HEIGHT - 1 };
}

/**
 * @param {Track} track
 * @param {Row} row
 */
function contentHeight(track, row) {
  if (row.kind === "counter") return track.isFolded ? LANE_HEIGHT : COUNTER_HEIGHT;
  return (row.hasStates ? STATES_HEIGHT : 0) + instantsHeight(row) + track.depth * LANE_HEIGHT;
}

/**
 * Instants get a whole lane where they are all that a row has.
 * @param {Row} row
 */
function instantsHeight(row) {
  if (!row.hasInstants) return 0;
  return row.hasStates || row.depth > 0 ? INSTANTS_HEIGHT : LANE_HEIGHT - 2;
}
