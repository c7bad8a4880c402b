// Paints the pieces of spans, states and instants.
//
// A call to the canvas for each of 30,000 pieces is too slow. So each lane is written into one line of an image, which
// is then stretched to the lane's height. Only wide pieces are drawn on with a pen.

import { PLAIN, penOf } from "./canvas.js";
import { OPAQUE, lookOf, mergedPixel, singlePixel } from "./look.js";
import { palette } from "./palette.js";
import { countOf } from "./piece.js";
import { COUNTER_LANE, INSTANTS_LANE, PIECE_SIZE, UNMEASURED } from "./protocol.js";

/** @import { Pen } from "./canvas.js" */
/** @import { Look } from "./look.js" */
/** @import { Label } from "./protocol.js" */
/** @import { ShownLane, Viewport } from "./viewport.js" */
/** @import { LoadedLane, WindowLoader } from "./window-loader.js" */

/**
 * A stretch of a lane that is wide enough for a text. Its ends are in the line's pixels.
 * @typedef {{from: number, to: number, y: number, text: string, isQuiet: boolean}} Caption
 */

const LEAST_CAPTION_WIDTH = 28;
/** A run of merged pieces gets its count from this width on. */
const LEAST_RUN_WIDTH = 110;
/** Merged pieces that are at most so many pixels apart are drawn as one run. */
const RUN_GAP = 2;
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
    for (const { from, to, y, text, isQuiet } of captions) {
      const fitted = fitName(text, (to - from) / devicePixelRatio - 7);
      if (!fitted) continue;
      pen.globalAlpha = isQuiet ? 0.66 : 1;
      pen.fillText(fitted, viewport.left + from / devicePixelRatio + 4, y);
    }
    pen.globalAlpha = 1;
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
    const hasSpans = shown.lane >= 0;
    const leastWidth = Math.max(Math.round(shown.lane === INSTANTS_LANE ? 2 * ratio : ratio), 1);
    const y = shown.y + shown.height / 2 + 0.5;
    const looks = this.#looks.get(labels) ?? [];
    this.#looks.set(labels, looks);

    // The narrow pieces that have followed closely on each other so far.
    const run = { from: 0, to: -Infinity, count: 0, isMerged: false };
    function endRun() {
      if (hasSpans && run.isMerged && run.to - run.from >= LEAST_RUN_WIDTH * ratio) {
        captions.push({ from: run.from, to: run.to, y, text: countOf(shown.lane, run.count), isQuiet: true });
      }
      run.to = -Infinity;
      run.count = 0;
      run.isMerged = false;
    }

    for (let at = 0; at < pieces.length; at += PIECE_SIZE) {
      const exactFrom = (origin + pieces[at]) * scale;
      // Past 2^53 the sum is rounded, but the piece is known to reach its window.
      const exactTo = (origin + Math.max(pieces[at] + pieces[at + 1], 0)) * scale;
      if (exactTo < 0 || exactFrom > line.length + 1) continue;
      let from = Math.min(Math.max(Math.round(exactFrom), 0), line.length - leastWidth);
      let to = Math.min(Math.max(Math.round(exactTo), from + leastWidth), line.length);

      const label = pieces[at + 2];
      const count = pieces[at + 3];
      const busy = pieces[at + 4];
      const look = (looks[label] ??= lookOf(labels[label]));
      if (look.isIdle && (count === 1 || busy === 0)) {
        // Idle time gives way to whatever shares its first pixel.
        line.fill(singlePixel(look, false), line[from] === 0 ? from : from + leastWidth, to);
        continue;
      }

      const isWide = to - from >= LEAST_CAPTION_WIDTH * ratio;
      const isNarrow = to - from <= 4 * ratio;
      const joinsRun = from - run.to <= RUN_GAP * ratio && !isWide && (count > 1 || isNarrow);
      if (!joinsRun) {
        endRun();
        run.from = from;
      } else if (count > 1 && run.isMerged) {
        from = Math.min(from, run.to);
      }
      if (!isWide && (count > 1 || isNarrow)) {
        run.to = to;
        run.count += count;
        run.isMerged ||= count > 1;
      }

      const pixel = count > 1 ? mergedPixel(look, busy, shown.lane) : singlePixel(look, isNarrow && !joinsRun);
      if (hasSpans && !isNarrow && exactTo <= line.length && (count === 1 || isWide)) to -= 1;
      if (to - from > 8) line.fill(pixel, from, to);
      else for (let x = from; x < to; x++) line[x] = pixel;

      const isUnmeasured = (pieces[at + 5] & UNMEASURED) !== 0;
      if (isUnmeasured && exactTo <= line.length + 1) fadeOut(line, from, to);
      if (isWide && hasSpans) {
        const name = isUnmeasured ? `${labels[label].text} (no end)` : labels[label].text;
        const text = count > 1 ? countOf(shown.lane, count) : name;
        captions.push({ from, to, y, text, isQuiet: count > 1 || look.opacity < OPAQUE });
      }
    }
    endRun();
  }
}

/**
 * A name that fits, without its namespaces or "syscall" if that helps.
 * @param {string} name
 * @param {number} room
 */
function fitName(name, room) {
  const fitted = PLAIN.fit(name, room);
  return fitted === name ? name : PLAIN.fit(name.replace(/^syscall |^(\w+::)+(?=\w)/, ""), room);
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
