// Paints what frames the pieces: headers, the names in the gutter, and the controls beside them.

import { TITLE_HEIGHT } from "./bands.js";
import { BOLD, PLAIN, SMALL, strokeThrough } from "./canvas.js";
import { formatCount, plural } from "./format.js";
import { palette } from "./palette.js";

/** @import { Pen } from "./canvas.js" */
/** @import { Track } from "./layout.js" */
/** @import { Store } from "./store.js" */
/** @import { ShownTrack, Viewport } from "./viewport.js" */

/** @typedef {"fold" | "pin" | "expand"} Control */

const INDENT = 7;
const PIN_WIDTH = 22;
const NOTE_HEIGHT = 16;

/**
 * What a click at a place of a track does, if it is on a header or in the gutter.
 * @param {Viewport} viewport
 * @param {ShownTrack} shown
 * @param {{x: number, y: number}} point
 * @returns {Control | null}
 */
export function controlAt(viewport, shown, { x, y }) {
  const { track } = shown;
  if (!track.row) return canFold(track) ? "fold" : null;
  if (x >= viewport.left) return null;
  const titleTop = titleTopOf(viewport, shown);
  if (y < titleTop + TITLE_HEIGHT) {
    if (x >= viewport.left - PIN_WIDTH) return "pin";
    return canFold(track) && x < nameLeftOf(track) ? "fold" : null;
  }
  const noteTop = noteTopOf(viewport, shown);
  return depthNote(viewport, track) && y >= noteTop && y < noteTop + NOTE_HEIGHT ? "expand" : null;
}

/** @param {Track} track */
export function canFold({ kind, row }) {
  return row ? row.depth > 1 || row.kind === "counter" : kind !== "section";
}

/**
 * A header across the timeline, which covers the grid.
 * @param {Pen} pen
 * @param {Viewport} viewport
 * @param {ShownTrack} shown
 * @param {boolean} hasCursor
 */
export function paintHeader(pen, viewport, { track, y }, hasCursor) {
  const { tones } = palette;
  pen.fillStyle = tones.chrome.css;
  pen.fillRect(0, y, viewport.width, track.height);
  if (hasCursor) paintCursor(pen, viewport.width, y, track.height);
  pen.fillStyle = track.kind === "group" ? tones.grid.css : tones.line.css;
  pen.fillRect(0, y + track.height - 1, viewport.width, 1);

  const middle = y + track.height / 2;
  let x = 10 + track.indent * INDENT;
  if (canFold(track)) {
    paintChevron(pen, x + 3, middle, track.isFolded);
    x += 13;
  }
  const title = BOLD.fit(track.title, viewport.width - x - 100);
  pen.font = BOLD.css;
  pen.fillStyle = track.key === "path" ? tones.path.css : tones.ink.css;
  pen.fillText(title, x, middle);
  if (track.members > 1 || track.isFolded) {
    pen.font = SMALL.css;
    pen.fillStyle = tones.muted.css;
    pen.fillText(plural(track.members, "track"), x + BOLD.widthOf(title) + 10, middle + 0.5);
  }
}

/**
 * A row's part of the gutter, and the line under the row.
 * @param {Pen} pen
 * @param {Viewport} viewport
 * @param {ShownTrack} shown
 * @param {Store} store
 * @param {{hasCursor: boolean, isHovered: boolean}} attention
 */
export function paintRowName(pen, viewport, shown, store, { hasCursor, isHovered }) {
  const { tones } = palette;
  const { track, y } = shown;
  if (!track.row) return;
  if (hasCursor) paintCursor(pen, viewport.left, y, track.height);
  pen.fillStyle = tones.grid.css;
  pen.fillRect(0, y + track.height - 1, viewport.width, 1);

  const middle = titleTopOf(viewport, shown) + TITLE_HEIGHT / 2;
  const x = nameLeftOf(track);
  const isPinned = store.pins.has(track.row.id);
  const showsPin = isPinned || isHovered || hasCursor;
  const room = viewport.left - x - (showsPin ? PIN_WIDTH : 5);
  if (canFold(track)) paintChevron(pen, x - 9, middle, track.isFolded);
  if (showsPin) paintPin(pen, viewport.left - PIN_WIDTH / 2, middle, isPinned);
  const title = PLAIN.fit(track.title, room);
  pen.font = PLAIN.css;
  pen.fillStyle = tones.ink.css;
  pen.fillText(title, x, middle);

  pen.font = SMALL.css;
  pen.fillStyle = tones.muted.css;
  const note = depthNote(viewport, track);
  const hidden = track.row.depth - track.depth;
  const beside = track.isFolded && hidden > 0 ? `+${formatCount(hidden)}` : "";
  const group = track.isApart && track.row.group !== track.title ? track.row.group : "";
  const groupFitsBelow = track.height >= TITLE_HEIGHT + 12 + (note ? NOTE_HEIGHT : 0);
  if (group && groupFitsBelow) pen.fillText(SMALL.fit(group, viewport.left - x - 5), x, middle + 14);
  const titleWidth = PLAIN.widthOf(title) + 7;
  pen.fillText(SMALL.fit(beside || (groupFitsBelow ? "" : group), room - titleWidth), x + titleWidth, middle + 0.5);
  if (note) {
    pen.fillStyle = tones.accent.css;
    pen.fillText(SMALL.fit(note, viewport.left - x), x, noteTopOf(viewport, shown) + NOTE_HEIGHT / 2);
  }
}

/** @param {Track} track */
function nameLeftOf(track) {
  return 22 + track.indent * INDENT;
}

/**
 * A row's name stays in sight while the row is scrolled past.
 * @param {Viewport} viewport
 * @param {ShownTrack} shown
 */
function titleTopOf(viewport, { track, y }) {
  const lowest = y + track.height - TITLE_HEIGHT - (depthNote(viewport, track) ? NOTE_HEIGHT + 3 : 0);
  return Math.max(y, Math.min(viewport.regionOf(track).box.y, lowest));
}

/**
 * @param {Viewport} viewport
 * @param {ShownTrack} shown
 */
function noteTopOf(viewport, shown) {
  const bottom = Math.min(shown.y + shown.track.height, viewport.height);
  return Math.max(bottom - NOTE_HEIGHT - 3, titleTopOf(viewport, shown) + TITLE_HEIGHT + 8);
}

/**
 * The offer to show all of a deep row's lanes, or fewer again.
 * @param {Viewport} viewport
 * @param {Track} track
 */
function depthNote(viewport, { row, depth, isFolded }) {
  if (!row || isFolded || row.depth <= viewport.layout.depthLimit) return "";
  return depth < row.depth ? plural(row.depth - depth, "more lane") : "fewer lanes";
}

/**
 * @param {Pen} pen
 * @param {number} width
 * @param {number} y
 * @param {number} height
 */
function paintCursor(pen, width, y, height) {
  pen.fillStyle = palette.tones.wash.css;
  pen.fillRect(0, y, width, height);
  pen.fillStyle = palette.tones.accent.css;
  pen.fillRect(0, y, 3, height);
}

/**
 * @param {Pen} pen
 * @param {number} x
 * @param {number} y
 * @param {boolean} isFolded
 */
function paintChevron(pen, x, y, isFolded) {
  pen.strokeStyle = palette.tones.muted.css;
  pen.lineWidth = 1.3;
  if (isFolded) strokeThrough(pen, [x - 1.5, y - 3.5], [x + 1.5, y - 0.5], [x - 1.5, y + 2.5]);
  else strokeThrough(pen, [x - 3, y - 2], [x, y + 1], [x + 3, y - 2]);
  pen.lineWidth = 1;
}

/**
 * @param {Pen} pen
 * @param {number} x
 * @param {number} y
 * @param {boolean} isPinned
 */
function paintPin(pen, x, y, isPinned) {
  const colour = isPinned ? palette.tones.accent.css : palette.tones.muted.css;
  pen.strokeStyle = colour;
  pen.fillStyle = colour;
  strokeThrough(pen, [x, y + 1], [x, y + 6]);
  strokeThrough(
    pen,
    [x - 2, y - 5],
    [x + 2, y - 5],
    [x + 2, y - 1],
    [x + 4, y + 1],
    [x - 4, y + 1],
    [x - 2, y - 1],
    [x - 2, y - 5],
  );
  if (isPinned) pen.fill();
}
