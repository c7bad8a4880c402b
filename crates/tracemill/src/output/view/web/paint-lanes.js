// Paints the pieces of spans, states and instants.
//
// A call to the canvas for each of 30,000 pieces is too slow. So each lane is written into one line of an image, which
// is then stretched to the lane's height. Only wide pieces are drawn on with a pen.

import { PLAIN, penOf } from "./canvas.js";
import { palette } from "./palette.js";
import { countOf, isIdleKind } from "./piece.js";
import { COUNTER_LANE, INSTANTS_LANE, PIECE_SIZE, UNMEASURED } from "./protocol.js";

/** @import { Pen } from "./canvas.js" */
/** @import { Label } from "./protocol.js" */
/** @import { ShownLane, Viewport } from "./viewport.js" */
/** @import { LoadedLane, WindowLoader } from "./window-loader.js" */

/**
 * How a label's pieces look.
 * @typedef {object} Look
 * @property {number} single The pixel of a piece that is one span.
 * @property {number} merged The pixel of a piece of several, without its opacity.
 * @property {boolean} isIdle
 */

/** A piece that is wide enough for a text. @typedef {{x: number, width: number, y: number, text: string}} Caption */

const OPAQUE = 255;
/** A thread that waits is mostly in a system call, which must not look like work. */
const SYSTEM_CALL_OPACITY = 110;
const LEAST_OPACITY = 84;
const LEAST_CAPTION_WIDTH = 28;
/** Over how many pixels a span with no measured end fades out. */
const FADE_WIDTH = 48;

export class LanePainter {
  #sheet = document.createElement("canvas");
  #image = new ImageData(1, 1);
  /** @type {WeakMap<Label[], Look[]>} */
  #looks = new WeakMap();

  forgetColours() {
    this.#looks = new WeakMap();
  }

  /**
   * @param {Pen} pen
   * @param {Viewport} viewport
   * @param {ShownLane[]} lanes
   * @param {WindowLoader} loader
   */
  paint(pen, viewport, lanes, loader) {
    const drawn = lanes.flatMap((shown) => {
      const loaded = loader.lane(shown.row, shown.lane);
      return loaded && loaded.pieces.length > 0 && shown.lane !== COUNTER_LANE ? [{ shown, loaded }] : [];
    });
    if (drawn.length === 0) return;

    const width = Math.round(viewport.plot.width * devicePixelRatio);
    if (this.#image.width !== width || this.#image.height < drawn.length) {
      this.#image = new ImageData(width, drawn.length + 16);
    }
    const pixels = new Uint32Array(this.#image.data.buffer).fill(0);
    /** @type {Caption[]} */
    const captions = [];
    for (const [index, { shown, loaded }] of drawn.entries()) {
      this.#writeLine(pixels.subarray(index * width, (index + 1) * width), viewport, shown, loaded, captions);
    }

    penOf(this.#sheet, width / devicePixelRatio, this.#image.height / devicePixelRatio).putImageData(this.#image, 0, 0);
    for (const [index, { shown }] of drawn.entries()) {
      pen.drawImage(this.#sheet, 0, index, width, 1, viewport.left, shown.y, viewport.plot.width, shown.height);
    }

    pen.font = PLAIN.css;
    pen.fillStyle = palette.tones.ink.css;
    for (const { x, width, y, text } of captions) {
      const fitted = PLAIN.fit(text, width - 7);
      if (fitted) pen.fillText(fitted, x + 4, y);
    }
  }

  /**
   * @param {Uint32Array} line
   * @param {Viewport} viewport
   * @param {ShownLane} shown
   * @param {LoadedLane} loaded
   * @param {Caption[]} captions
   */
  #writeLine(line, viewport, shown, { view, pieces, labels }, captions) {
    const ratio = devicePixelRatio;
    const scale = viewport.scale * ratio;
    const origin = Number(view.begin - viewport.view.begin);
    const leastWidth = Math.round(shown.lane === INSTANTS_LANE ? 2 * ratio : ratio);
    const hasSpans = shown.lane >= 0;
    const looks = this.#looks.get(labels) ?? [];
    this.#looks.set(labels, looks);

    for (let at = 0; at < pieces.length; at += PIECE_SIZE) {
      const exactFrom = (origin + pieces[at]) * scale;
      // Past 2^53 the sum is rounded, but the piece is known to reach its window.
      const exactTo = (origin + Math.max(pieces[at] + pieces[at + 1], 0)) * scale;
      if (exactTo < 0 || exactFrom > line.length + 1) continue;
      const from = Math.min(Math.max(Math.round(exactFrom), 0), line.length - leastWidth);
      let to = Math.min(Math.max(Math.round(exactTo), from + leastWidth), line.length);

      const label = pieces[at + 2];
      const count = pieces[at + 3];
      const busy = pieces[at + 4];
      const look = (looks[label] ??= lookOf(labels[label]));
      const isIdle = look.isIdle && (count === 1 || busy === 0);
      const isWide = to - from >= LEAST_CAPTION_WIDTH * ratio;
      let pixel = look.single;
      if (count > 1 && !isIdle) {
        const most = isWide && hasSpans ? 150 : OPAQUE;
        pixel = look.merged | ((LEAST_OPACITY + ((most - LEAST_OPACITY) * busy) / 255) << 24);
      }

      if (isIdle) {
        // Idle time gives way to whatever shares its first pixel.
        line.fill(pixel, line[from] === 0 ? from : from + leastWidth, to);
        continue;
      }
      if (hasSpans && to - from > 4 * ratio && exactTo <= line.length && (count === 1 || isWide)) to -= 1;
      if (to - from > 8) line.fill(pixel, from, to);
      else for (let x = from; x < to; x++) line[x] = pixel;

      const isUnmeasured = (pieces[at + 5] & UNMEASURED) !== 0;
      if (isUnmeasured && exactTo <= line.length + 1) fadeOut(line, from, to);
      if (isWide && hasSpans) {
        const name = isUnmeasured ? `${labels[label].text} (no end)` : labels[label].text;
        const text = count > 1 ? countOf(shown.lane, count) : name;
        captions.push({ x: viewport.left + from / ratio, width: (to - from) / ratio, y: shown.y + shown.height / 2 + 0.5, text });
      }
    }
  }
}

/**
 * @param {Label} label
 * @returns {Look}
 */
function lookOf({ text, kind }) {
  const { pixel } = palette.of(text, kind);
  const isIdle = isIdleKind(kind);
  if (kind === "idle") return { single: 0, merged: palette.tones.unknown.pixel, isIdle };
  if (kind === "blocked") return { single: pixel | (130 << 24), merged: palette.tones.running.pixel, isIdle };
  if (kind === "instant") return { single: strengthened(pixel) | (OPAQUE << 24), merged: strengthened(pixel), isIdle };
  const opacity = kind === "syscall" ? SYSTEM_CALL_OPACITY : OPAQUE;
  return { single: pixel | (opacity << 24), merged: pixel, isIdle };
}

/**
 * A colour that is a quarter of the way to the ink, for marks that are too small to be seen in a pale one.
 * @param {number} pixel
 */
function strengthened(pixel) {
  return 3 * ((pixel >> 2) & 0x3f3f3f) + ((palette.tones.ink.pixel >> 2) & 0x3f3f3f);
}

/**
 * @param {Uint32Array} line
 * @param {number} from
 * @param {number} to
 */
function fadeOut(line, from, to) {
  const width = Math.min(Math.floor((to - from) / 2), Math.round(FADE_WIDTH * devicePixelRatio));
  for (let x = to - width; x < to; x++) {
    const opacity = ((line[x] >>> 24) * (to - x)) / width;
    line[x] = (line[x] & 0xffffff) | (opacity << 24);
  }
}
