// Paints the pieces of spans, states and instants.
//
// A call to the canvas for each of 30,000 pieces is too slow. So each lane is written into a few lines of one image,
// which are stretched to the lane's height. Only the texts are drawn with a pen.

import { PLAIN, fitName, penOf } from "./canvas.js";
import { LEVELS, LaneLine } from "./lane-line.js";
import { palette } from "./palette.js";
import { COUNTER_LANE } from "./protocol.js";

/** @import { Pen } from "./canvas.js" */
/** @import { Caption } from "./lane-line.js" */
/** @import { Look } from "./look.js" */
/** @import { Label } from "./protocol.js" */
/** @import { ShownLane, Viewport } from "./viewport.js" */
/** @import { WindowLoader } from "./window-loader.js" */

/** The image has room for so many more lanes than it needs, so that scrolling seldom makes a new one. */
const SPARE_LANES = 4;
const QUIET_OPACITY = 0.7;

export class LanePainter {
  #sheet = document.createElement("canvas");
  #image = new ImageData(1, 1);
  /** For each answer's labels, the looks of those that have been drawn. @type {WeakMap<Label[], Look[]>} */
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

    const width = Math.max(Math.round(viewport.plot.width * devicePixelRatio), 1);
    if (this.#image.width !== width || this.#image.height < drawn.length * LEVELS) {
      this.#image = new ImageData(width, (drawn.length + SPARE_LANES) * LEVELS);
    }
    const pixels = new Uint32Array(this.#image.data.buffer);
    const line = new LaneLine(width);
    const captions = drawn.map(({ shown, loaded }, index) => {
      const looks = this.#looks.get(loaded.labels) ?? [];
      this.#looks.set(loaded.labels, looks);
      line.write(viewport, shown.lane, loaded, looks);
      line.copyTo(pixels.subarray(index * LEVELS * width, (index + 1) * LEVELS * width));
      return line.captions;
    });

    const sheetPen = penOf(this.#sheet, width / devicePixelRatio, this.#image.height / devicePixelRatio);
    sheetPen.putImageData(this.#image, 0, 0, 0, 0, width, drawn.length * LEVELS);
    pen.font = PLAIN.css;
    pen.fillStyle = palette.tones.ink.css;
    const { x, width: plotWidth } = viewport.plot;
    for (const [index, { shown }] of drawn.entries()) {
      pen.drawImage(this.#sheet, 0, index * LEVELS, width, LEVELS, x, shown.y, plotWidth, shown.height);
      paintCaptions(pen, captions[index], x, shown.y + shown.height / 2 + 0.5);
    }
  }
}

/**
 * @param {Pen} pen
 * @param {Caption[]} captions
 * @param {number} left
 * @param {number} y
 */
function paintCaptions(pen, captions, left, y) {
  for (const { from, to, text, isQuiet } of captions) {
    const fitted = fitName(text, (to - from) / devicePixelRatio - 7);
    if (!fitted) continue;
    pen.globalAlpha = isQuiet ? QUIET_OPACITY : 1;
    pen.fillText(fitted, left + from / devicePixelRatio + 4, y);
  }
  pen.globalAlpha = 1;
}
