// Paints what lies over the pieces: arrows, the critical path, the range, the chosen event and the selection.

import { bandOf, lanesOf } from "./bands.js";
import { PLAIN, strokeThrough } from "./canvas.js";
import { palette } from "./palette.js";
import { clamp, contains } from "./range.js";

/** @import { Pen } from "./canvas.js" */
/** @import { Arrow } from "./protocol.js" */
/** @import { TimeRange } from "./range.js" */
/** @import { Place, TimedStep } from "./store.js" */
/** @import { Box, Viewport } from "./viewport.js" */

/** With more arrows than this, those of other threads than the selection's are fainter still. */
const FEW_ARROWS = 60;

/**
 * @param {Pen} pen
 * @param {Viewport} viewport
 * @param {{origin: bigint, all: Arrow[]}} arrows
 * @param {Place | null} selected
 */
export function paintArrows(pen, viewport, { origin, all }, selected) {
  const originX = viewport.xOf(origin);
  for (const arrow of all) {
    const to = anchorOf(viewport, arrow.toRow);
    const from = anchorOf(viewport, arrow.fromRow);
    const toX = originX + arrow.to * viewport.scale;
    if (!to?.isShown || !from || toX < viewport.left || toX > viewport.right) continue;
    const isStrong = selected?.row === arrow.toRow || selected?.row === arrow.fromRow;
    const fromX = Math.max(originX + arrow.from * viewport.scale, viewport.left - viewport.plot.width);
    const angle = Math.atan2(to.y - from.y, toX - fromX);
    // An arrow from a track that is out of sight is only a stub, since whole ones would cross all tracks.
    const distance = Math.hypot(toX - fromX, to.y - from.y);
    const length = from.isShown || isStrong ? distance : Math.min(distance, 11);
    const faint = all.length > FEW_ARROWS ? 0.16 : 0.4;
    pen.globalAlpha = isStrong ? faint + 0.25 : faint;
    pen.strokeStyle = isStrong ? palette.tones.accent.css : palette.tones.muted.css;
    pen.fillStyle = pen.strokeStyle;
    strokeThrough(pen, [toX - length * Math.cos(angle), to.y - length * Math.sin(angle)], [toX, to.y]);
    pen.beginPath();
    pen.moveTo(toX, to.y);
    for (const side of [-0.45, 0.45]) pen.lineTo(toX - 6 * Math.cos(angle + side), to.y - 6 * Math.sin(angle + side));
    pen.fill();
  }
  pen.globalAlpha = 1;
}

/**
 * Where the steps of a critical path are on the screen: each over the first lane of its thread.
 * @param {Viewport} viewport
 * @param {TimedStep[]} steps
 * @returns {{step: TimedStep, box: Box}[]}
 */
export function placeSteps(viewport, steps) {
  return steps.flatMap((step) => {
    const anchor = anchorOf(viewport, step.row);
    const extent = viewport.extentOf(step, 1);
    return anchor?.isShown && extent ? [{ step, box: { ...extent, y: anchor.y - 3.5, height: 7 } }] : [];
  });
}

/**
 * @param {Pen} pen
 * @param {Viewport} viewport
 * @param {TimedStep[]} steps
 */
export function paintSteps(pen, viewport, steps) {
  const { tones } = palette;
  const placed = placeSteps(viewport, steps);
  const wide = placed.filter(({ box }) => box.width >= 3);
  pen.strokeStyle = tones.path.css;
  pen.setLineDash([3, 2]);
  for (const { step, box } of wide) {
    const waiter = wide.find((other) => other.step.depth === step.depth - 1 && contains(other.step, step.end));
    if (!waiter) continue;
    if (step.begin <= waiter.step.begin) strokeThrough(pen, [box.x, box.y], [box.x, waiter.box.y]);
    if (step.end >= waiter.step.end) strokeThrough(pen, [box.x + box.width, box.y], [box.x + box.width, waiter.box.y]);
  }
  pen.setLineDash([]);
  for (const { step, box } of placed) {
    pen.fillStyle = step.state === "blocked" ? tones.path.css : palette.of(step.state, step.state).css;
    pen.globalAlpha = step.state === "blocked" ? 0.38 : 1;
    pen.fillRect(box.x, box.y, box.width, box.height);
    pen.globalAlpha = 1;
    pen.fillStyle = tones.path.css;
    pen.fillRect(box.x, box.y - 1, box.width, 1);
    pen.fillRect(box.x, box.y + box.height, box.width, 1);
  }
}

/**
 * @param {Pen} pen
 * @param {Viewport} viewport
 * @param {TimeRange} range
 * @param {number} height
 */
export function paintRange(pen, viewport, range, height) {
  const extent = viewport.extentOf(range, 1);
  if (!extent) return;
  pen.fillStyle = palette.tones.wash.css;
  pen.fillRect(extent.x, 0, extent.width, height);
  pen.fillStyle = palette.tones.accent.css;
  if (contains(viewport.view, range.begin)) pen.fillRect(Math.round(extent.x), 0, 1, height);
  if (contains(viewport.view, range.end)) pen.fillRect(Math.round(extent.x + extent.width) - 1, 0, 1, height);
}

/**
 * @param {Pen} pen
 * @param {Viewport} viewport
 * @param {{time: bigint, row: number}} event
 */
export function paintEvent(pen, viewport, event) {
  if (!contains(viewport.view, event.time)) return;
  const x = Math.min(Math.round(viewport.xOf(event.time)), viewport.right - 1);
  pen.fillStyle = palette.tones.ink.css;
  pen.fillRect(x, 0, 1, viewport.height);
  const anchor = anchorOf(viewport, event.row);
  if (!anchor?.isShown) return;
  pen.beginPath();
  pen.arc(x + 0.5, anchor.y, 4, 0, 2 * Math.PI);
  pen.fill();
}

/**
 * Draws the selected span from its own times, so that it shows even where the lane has it merged, or shows nothing.
 * @param {Pen} pen
 * @param {Viewport} viewport
 * @param {Place} place
 */
export function paintSelected(pen, viewport, place) {
  const box = viewport.boxOf(place);
  if (!box) return;
  if (place.lane >= 0 || box.width <= 4) {
    pen.fillStyle = palette.of(place.name, place.kind).css;
    pen.fillRect(box.x, box.y, box.width, box.height);
  }
  if (box.height > 12) {
    pen.font = PLAIN.css;
    pen.fillStyle = palette.tones.ink.css;
    pen.fillText(PLAIN.fit(place.name, box.width - 8), box.x + 4, box.y + box.height / 2 + 0.5);
  }
  pen.strokeStyle = palette.tones.ink.css;
  pen.lineWidth = 2;
  pen.strokeRect(Math.round(box.x), box.y, Math.round(box.width), box.height);
  pen.lineWidth = 1;
}

/**
 * The keyboard's place.
 * @param {Pen} pen
 * @param {Box} box
 */
export function paintFocus(pen, box) {
  pen.strokeStyle = palette.tones.accent.css;
  pen.lineWidth = 2;
  pen.strokeRect(Math.round(box.x) - 1, box.y - 1, Math.round(box.width) + 2, box.height + 2);
  pen.lineWidth = 1;
}

/**
 * The height at which lines meet a row: the middle of its first lane, or the edge behind which that is.
 * @param {Viewport} viewport
 * @param {number} row
 */
function anchorOf(viewport, row) {
  const track = viewport.layout.byRow.get(row);
  if (!track) return null;
  const band = bandOf(track, lanesOf(track)[0] ?? 0) ?? { top: 0, height: track.height };
  const { box } = viewport.regionOf(track);
  const exact = viewport.yOf(track) + band.top + band.height / 2;
  const y = clamp(exact, box.y, box.y + box.height);
  return { y, isShown: y === exact };
}
