// Paints a counter as a step plot, scaled to the values in view.

import { SMALL } from "./canvas.js";
import { formatCompact, formatValue } from "./format.js";
import { palette } from "./palette.js";
import { PIECE_SIZE } from "./protocol.js";
import { clamp } from "./range.js";

/** @import { Pen } from "./canvas.js" */
/** @import { ShownLane, Viewport } from "./viewport.js" */
/** @import { LoadedLane } from "./window-loader.js" */

/**
 * @param {Pen} pen
 * @param {Viewport} viewport
 * @param {ShownLane} shown
 * @param {LoadedLane} loaded
 */
export function paintCounter(pen, viewport, shown, { view, pieces }) {
  if (pieces.length === 0) return;
  let least = Infinity;
  let greatest = -Infinity;
  for (let at = 0; at < pieces.length; at += PIECE_SIZE) {
    least = Math.min(least, pieces[at + 2]);
    greatest = Math.max(greatest, pieces[at + 4]);
  }

  const origin = viewport.xOf(view.begin);
  const bottom = shown.y + shown.height;
  /** @param {number} offset */
  const xOf = (offset) => clamp(origin + offset * viewport.scale, viewport.left - 1, viewport.right + 1);
  /** @param {number} value */
  const yOf = (value) =>
    bottom - 2 - (shown.height - 3) * (greatest > least ? (value - least) / (greatest - least) : 0.5);

  const steps = new Path2D();
  const spreads = new Path2D();
  for (let at = 0; at < pieces.length; at += PIECE_SIZE) {
    const from = xOf(pieces[at]);
    const next = at + PIECE_SIZE < pieces.length ? xOf(pieces[at + PIECE_SIZE]) : xOf(Number(view.end - view.begin));
    const y = yOf(pieces[at + 5]);
    steps.lineTo(from, y);
    steps.lineTo(next, y);
    if (pieces[at + 4] > pieces[at + 2]) {
      const top = yOf(pieces[at + 4]);
      spreads.rect(from, top, Math.max(xOf(pieces[at] + pieces[at + 1]) - from, 1), yOf(pieces[at + 2]) - top);
    }
  }
  const area = new Path2D(steps);
  area.lineTo(xOf(Number(view.end - view.begin)), bottom);
  area.lineTo(xOf(pieces[0]), bottom);

  pen.fillStyle = palette.tones.accent.css;
  pen.strokeStyle = palette.tones.accent.css;
  pen.globalAlpha = 0.13;
  pen.fill(area);
  pen.globalAlpha = 0.35;
  pen.fill(spreads);
  pen.globalAlpha = 0.85;
  pen.stroke(steps);

  const text = least === greatest ? formatValue(least) : rangeText(least, greatest);
  pen.font = SMALL.css;
  pen.fillStyle = palette.tones.paper.css;
  pen.fillRect(viewport.left + 2, shown.y, SMALL.widthOf(text) + 8, 13);
  pen.globalAlpha = 1;
  pen.fillStyle = palette.tones.muted.css;
  pen.fillText(text, viewport.left + 6, shown.y + 7);
}

/**
 * @param {number} least
 * @param {number} greatest
 */
function rangeText(least, greatest) {
  const format = formatCompact(least) === formatCompact(greatest) ? formatValue : formatCompact;
  return `${format(least)} to ${format(greatest)}`;
}
