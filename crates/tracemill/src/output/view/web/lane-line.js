// Turns a lane's pieces into one line of the screen's pixels, each with a colour and a height, and into captions.
//
// Narrow pieces that follow closely on each other are a run. A run is drawn without the gaps that merging leaves, which
// would flicker as the view moves, and a long one is captioned with its count.

import { OPAQUE, faint, hairlinePixel, lookOf, mergedPixel, singlePixel } from "./look.js";
import { countOf } from "./piece.js";
import { INSTANTS_LANE, PIECE_SIZE, UNMEASURED } from "./protocol.js";

/** @import { Look } from "./look.js" */
/** @import { Viewport } from "./viewport.js" */
/** @import { LoadedLane } from "./window-loader.js" */

/**
 * A stretch that is wide enough for a text. Its ends are in the line's pixels.
 * @typedef {{from: number, to: number, text: string, isQuiet: boolean}} Caption
 */

/** The height of a single span. Merged spans have as much of it as they are busy. */
export const LEVELS = 8;

// These widths are in CSS pixels.
const NARROW = 4;
const WIDE = 28;
const RUN_GAP = 2;
const LONG_RUN = 110;
const FADE = 48;

export class LaneLine {
  /** @type {Caption[]} */
  captions = [];
  #ratio = devicePixelRatio;
  #lane = 0;
  #leastWidth = 1;
  #pixels;
  #heights;
  /** It has ended if its count is 0. */
  #run = { from: 0, to: 0, count: 0, isMerged: false };

  /** @param {number} width */
  constructor(width) {
    this.#pixels = new Uint32Array(width);
    this.#heights = new Uint8Array(width);
  }

  /**
   * Replaces the line with a lane.
   * @param {Viewport} viewport
   * @param {number} lane
   * @param {LoadedLane} loaded
   * @param {Look[]} looks By label. Those that are missing are added.
   */
  write(viewport, lane, { view, pieces, labels }, looks) {
    this.#clear(lane);
    const width = this.#pixels.length;
    const scale = viewport.scale * this.#ratio;
    const origin = Number(view.begin - viewport.view.begin);
    for (let at = 0; at < pieces.length; at += PIECE_SIZE) {
      const exactFrom = (origin + pieces[at]) * scale;
      // Past 2^53 the sum is rounded, but the piece is known to reach its window.
      const exactTo = (origin + Math.max(pieces[at] + pieces[at + 1], 0)) * scale;
      if (exactTo < 0 || exactFrom > width + 1) continue;
      const from = Math.min(Math.max(Math.round(exactFrom), 0), width - this.#leastWidth);
      const to = Math.min(Math.max(Math.round(exactTo), from + this.#leastWidth), width);
      const label = pieces[at + 2];
      const count = pieces[at + 3];
      const busy = pieces[at + 4];
      const look = (looks[label] ??= lookOf(labels[label]));

      if (look.isIdle && (count === 1 || busy === 0)) {
        // Idle time gives way to whatever shares its first pixel.
        this.#fill(this.#pixels[from] === 0 ? from : from + this.#leastWidth, to, singlePixel(look), LEVELS);
      } else if (to - from <= NARROW * this.#ratio || (count > 1 && to - from < WIDE * this.#ratio)) {
        this.#addToRun(from, to, look, count, busy);
      } else {
        const isUnmeasured = (pieces[at + 5] & UNMEASURED) !== 0;
        const endsInView = exactTo <= width + 1;
        this.#endRun();
        // A gap sets it off from what follows, and from a narrow piece of its own colour before it.
        const hasTwin = lane >= 0 && from > 0 && this.#pixels[from - 1] << 8 === look.single << 8;
        if (hasTwin) this.#pixels[from] = 0;
        this.#fillPiece(hasTwin ? from + 1 : from, lane >= 0 && endsInView ? to - 1 : to, look, count, busy);
        if (isUnmeasured && endsInView) this.#fadeOut(from, to);
        const name = isUnmeasured ? `${labels[label].text} (no end)` : labels[label].text;
        this.#caption(from, to, count > 1 ? countOf(lane, count) : name, count > 1 || look.opacity < OPAQUE);
      }
    }
    this.#endRun();
  }

  /**
   * Repeats the line for each level from the top, faintly where a pixel is not that high.
   * @param {Uint32Array} levels
   */
  copyTo(levels) {
    const width = this.#pixels.length;
    for (let level = 0; level < LEVELS; level++) levels.set(this.#pixels, level * width);
    for (let x = 0; x < width; x++) {
      for (let level = 0; level < LEVELS - this.#heights[x]; level++) {
        levels[level * width + x] = faint(this.#pixels[x]);
      }
    }
  }

  /** @param {number} lane */
  #clear(lane) {
    this.captions = [];
    this.#lane = lane;
    this.#leastWidth = Math.max(Math.round((lane === INSTANTS_LANE ? 2 : 1) * this.#ratio), 1);
    this.#pixels.fill(0);
    this.#heights.fill(LEVELS);
  }

  /**
   * @param {number} from
   * @param {number} to
   * @param {Look} look
   * @param {number} count
   * @param {number} busy
   */
  #addToRun(from, to, look, count, busy) {
    const run = this.#run;
    if (from - run.to > RUN_GAP * this.#ratio) this.#endRun();
    const isFirst = run.count === 0;
    if (isFirst && to - from === this.#leastWidth && this.#lane >= 0) this.#fill(from, to, hairlinePixel(look), LEVELS);
    else this.#fillPiece(count > 1 && run.isMerged ? Math.min(from, run.to) : from, to, look, count, busy);
    if (isFirst) run.from = from;
    run.to = to;
    run.count += count;
    run.isMerged ||= count > 1;
  }

  #endRun() {
    const run = this.#run;
    if (run.isMerged && run.to - run.from >= LONG_RUN * this.#ratio) {
      this.#caption(run.from, run.to, countOf(this.#lane, run.count), true);
    }
    run.count = 0;
    run.isMerged = false;
  }

  /**
   * @param {number} from
   * @param {number} to
   * @param {Look} look
   * @param {number} count
   * @param {number} busy From 0 to 255.
   */
  #fillPiece(from, to, look, count, busy) {
    if (count === 1) {
      this.#fill(from, to, singlePixel(look), LEVELS);
    } else {
      const height = this.#lane >= 0 ? Math.max(Math.round((LEVELS * busy) / 255), 1) : LEVELS;
      this.#fill(from, to, mergedPixel(look, busy, this.#lane), height);
    }
  }

  /**
   * @param {number} from
   * @param {number} to
   * @param {number} pixel
   * @param {number} height
   */
  #fill(from, to, pixel, height) {
    for (let x = from; x < to; x++) {
      this.#pixels[x] = pixel;
      this.#heights[x] = height;
    }
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  #fadeOut(from, to) {
    const width = Math.min(Math.floor((to - from) / 2), Math.round(FADE * this.#ratio));
    for (let x = to - width; x < to; x++) {
      const opacity = ((this.#pixels[x] >>> 24) * (to - x)) / width;
      this.#pixels[x] = (this.#pixels[x] & 0xffffff) | (opacity << 24);
    }
  }

  /**
   * @param {number} from
   * @param {number} to
   * @param {string} text
   * @param {boolean} isQuiet
   */
  #caption(from, to, text, isQuiet) {
    if (this.#lane >= 0 && to - from >= WIDE * this.#ratio) this.captions.push({ from, to, text, isQuiet });
  }
}
