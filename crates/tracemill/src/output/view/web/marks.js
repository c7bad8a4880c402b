// Paints where events are lost or damaged: as a strip with labels, and as a hatch across the tracks.

import { SMALL, penOf } from "./canvas.js";
import { formatDuration, formatTime } from "./format.js";
import { palette } from "./palette.js";
import { lengthOf } from "./range.js";

/** @import { Pen } from "./canvas.js" */
/** @import { TimedMark } from "./store.js" */
/** @import { Viewport } from "./viewport.js" */

/** @typedef {{x: number, width: number}} Extent */
/** @typedef {Extent & {mark: TimedMark}} ShownMark */

/** Only so many of the largest marks are tried for a label. */
const MOST_LABELS = 40;
const HATCH_SPACING = 8;

/** @type {Map<string, CanvasPattern | null>} */
const hatches = new Map();

/**
 * The marks in view, from the left.
 * @param {Viewport} viewport
 * @param {TimedMark[]} marks
 */
export function placeMarks(viewport, marks) {
  /** @type {ShownMark[]} */
  const shown = [];
  for (const mark of marks) {
    if (mark.begin > viewport.view.end) break;
    const extent = viewport.extentOf(mark, 2);
    if (extent) shown.push({ mark, x: extent.x, width: extent.width });
  }
  return shown;
}

/**
 * @param {Pen} pen
 * @param {ShownMark[]} shown
 * @param {number} height
 */
export function paintHatch(pen, shown, height) {
  const colour = palette.tones.loss.css;
  const extents = union(shown.filter(({ mark }) => mark.isPlaced));
  pen.fillStyle = colour;
  pen.globalAlpha = 0.04;
  for (const { x, width } of extents) pen.fillRect(x, 0, width, height);
  pen.fillStyle = hatchOf(pen, colour) ?? colour;
  pen.globalAlpha = 0.22;
  for (const { x, width } of extents) pen.fillRect(x, 0, width, height);
  pen.globalAlpha = 1;
}

/**
 * @param {Pen} pen
 * @param {Viewport} viewport
 * @param {ShownMark[]} shown
 * @param {{top: number, height: number}} strip
 */
export function paintMarkStrip(pen, viewport, shown, { top, height }) {
  for (const kind of /** @type {const} */ (["loss", "damage"])) {
    const ofKind = shown.filter(({ mark }) => mark.kind === kind);
    pen.fillStyle = palette.tones[kind].css;
    pen.globalAlpha = 0.07;
    if (ofKind.some(({ mark }) => !mark.isPlaced)) pen.fillRect(viewport.left, top, viewport.plot.width, height);
    for (const { x, width } of union(ofKind.filter(({ mark }) => mark.isPlaced))) {
      pen.globalAlpha = 0.2;
      pen.fillRect(x, top, width, height);
      pen.globalAlpha = 1;
      pen.fillRect(x, top + height - 3, width, 3);
    }
  }
  pen.globalAlpha = 1;

  // A notch tells a wide mark from the one that it follows closely.
  pen.fillStyle = palette.tones.paper.css;
  for (const { mark, x, width } of shown) {
    if (!mark.isPlaced || width < 12) continue;
    if (mark.begin > viewport.view.begin) pen.fillRect(Math.round(x) - 1, top, 1, height);
    if (mark.end < viewport.view.end) pen.fillRect(Math.round(x + width), top, 1, height);
  }

  /** @type {Extent[]} */
  const taken = [];
  pen.font = SMALL.css;
  for (const { mark, x, width } of largest(shown)) {
    const text = mark.isPlaced ? mark.label : `${mark.label}, at an unknown time`;
    const label = { x: x + 4, width: SMALL.widthOf(text) + 12 };
    if (label.width > width && width < 12) label.x += width;
    label.x = Math.min(label.x, viewport.right - label.width + 8);
    if (taken.some((other) => other.x < label.x + label.width && label.x < other.x + other.width)) continue;
    taken.push(label);
    pen.fillStyle = palette.tones[mark.kind].css;
    pen.fillText(text, label.x, top + (height - 2) / 2);
  }
}

/**
 * The marks at a place of the strip, the shortest first.
 * @param {ShownMark[]} shown
 * @param {number} at
 */
export function marksAt(shown, at) {
  const found = shown.filter(({ x, width }) => at >= x - 2 && at <= x + width + 2);
  return found.map(({ mark }) => mark).sort((one, other) => lengthOf(one) - lengthOf(other));
}

/** @param {TimedMark} mark */
export function describeMark(mark) {
  const when = mark.isPlaced
    ? `within ${formatDuration(lengthOf(mark))} from ${formatTime(mark.begin)}`
    : "at an unknown time";
  return [mark.label, when, mark.text];
}

/** @param {ShownMark[]} shown */
function largest(shown) {
  const sorted = shown.toSorted((one, other) => other.mark.events - one.mark.events || other.width - one.width);
  const widest = shown.filter(({ width }) => width > 60).slice(0, MOST_LABELS);
  return [...sorted.slice(0, MOST_LABELS), ...widest];
}

/**
 * What extents cover together, so that overlapping ones are painted once.
 * @param {Extent[]} extents From the left.
 */
function union(extents) {
  /** @type {Extent[]} */
  const joined = [];
  for (const { x, width } of extents) {
    const last = joined.at(-1);
    if (last && x <= last.x + last.width + 0.5) last.width = Math.max(last.width, x + width - last.x);
    else joined.push({ x, width });
  }
  return joined;
}

/**
 * @param {Pen} pen
 * @param {string} colour
 */
function hatchOf(pen, colour) {
  const key = `${colour} ${devicePixelRatio}`;
  if (!hatches.has(key)) {
    const tile = document.createElement("canvas");
    const tilePen = penOf(tile, HATCH_SPACING, HATCH_SPACING);
    tilePen.resetTransform();
    tilePen.fillStyle = colour;
    for (let x = 0; x < tile.width; x++) tilePen.fillRect(x, tile.width - 1 - x, Math.ceil(devicePixelRatio), 1);
    const pattern = pen.createPattern(tile, "repeat");
    pattern?.setTransform(new DOMMatrix().scale(1 / devicePixelRatio));
    hatches.set(key, pattern);
  }
  return hatches.get(key);
}
