// The ruler over the tracks: the time axis, on which a drag selects a range, and the strip of marks.

import { BOLD, PLAIN, SMALL, penOf, within } from "./canvas.js";
import { onDrag, typedById } from "./dom.js";
import { formatExact, formatTime, plural } from "./format.js";
import { describeMark, marksAt, paintMarkStrip } from "./marks.js";
import { paintRange } from "./paint-overlays.js";
import { palette } from "./palette.js";
import { between, framed } from "./range.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

/** @import { Frame } from "./frame.js" */
/** @import { Store } from "./store.js" */

const AXIS_HEIGHT = 24;
const STRIP = { top: AXIS_HEIGHT, height: 19 };

export class Ruler {
  #canvas = typedById("ruler", HTMLCanvasElement);
  /** @type {Frame | null} */
  #frame = null;

  /** @param {Store} store */
  constructor(store) {
    this.store = store;
    const makeRoom = () => this.#canvas.classList.toggle("has-marks", store.marks.length > 0);
    store.on(["trace"], makeRoom);
    makeRoom();

    onDrag(this.#canvas, (down) => this.#beginDrag(down));
    this.#canvas.addEventListener("pointermove", (event) => this.#hover(event));
    this.#canvas.addEventListener("pointerleave", hideTooltip);
    this.#canvas.addEventListener("click", (event) => {
      const [mark] = this.#marksUnder(event);
      if (mark) store.moveView(framed(mark));
    });
  }

  /** @param {Frame} frame */
  paint(frame) {
    this.#frame = frame;
    const { viewport, axis } = frame;
    const { tones } = palette;
    const { marks, range, bounds } = this.store;
    const height = marks.length > 0 ? STRIP.top + STRIP.height + 1 : AXIS_HEIGHT;
    const middle = AXIS_HEIGHT / 2;
    const pen = penOf(this.#canvas, viewport.width, height);
    pen.fillStyle = tones.paper.css;
    pen.fillRect(0, 0, viewport.width, height);
    pen.fillStyle = tones.line.css;
    pen.fillRect(0, height - 1, viewport.width, 1);
    pen.fillRect(viewport.left - 1, 0, 1, height);
    for (const { x } of axis.ticks) pen.fillRect(x, 6, 1, AXIS_HEIGHT - 6);

    pen.font = SMALL.css;
    pen.fillStyle = tones.muted.css;
    for (const { x, label } of axis.ticks) {
      if (x + 5 + SMALL.widthOf(label) <= viewport.width) pen.fillText(label, x + 5, middle);
    }
    pen.font = PLAIN.css;
    if (marks.length > 0) pen.fillText("Lost or damaged", 10, STRIP.top + STRIP.height / 2);
    if (axis.base === 0n) {
      pen.fillText("From the start", 10, middle);
    } else {
      const room = viewport.left - 14;
      const offset = formatExact(axis.base);
      const text =
        BOLD.widthOf(offset) <= room ? offset : `at ${formatTime(bounds.begin + axis.base).replace(/\.?0+$/, "")}`;
      pen.font = BOLD.css;
      pen.fillStyle = tones.ink.css;
      pen.fillText(text, 10, middle, room);
    }

    within(pen, { ...viewport.plot, height }, () => {
      if (range) paintRange(pen, viewport, range, AXIS_HEIGHT);
      paintMarkStrip(pen, viewport, frame.marks, STRIP);
    });
  }

  /** @param {PointerEvent} down */
  #beginDrag(down) {
    const viewport = this.#frame?.viewport;
    if (!viewport || down.offsetX < viewport.left || down.offsetY >= AXIS_HEIGHT) return null;
    const anchor = viewport.timeAt(down.offsetX);
    const downX = down.offsetX;
    if (this.store.range) this.store.setRange(null);
    return (/** @type {PointerEvent} */ move) => {
      if (Math.abs(move.offsetX - downX) > 2) this.store.setRange(between(anchor, viewport.timeAt(move.offsetX)));
    };
  }

  /** @param {PointerEvent} event */
  #hover(event) {
    const viewport = this.#frame?.viewport;
    const [mark, ...others] = this.#marksUnder(event);
    this.#canvas.style.cursor = mark ? "pointer" : "";
    if (mark) {
      const more = others.length > 0 ? [`and ${plural(others.length, "more mark")} here`] : [];
      showTooltip(event, [...describeMark(mark), ...more]);
    } else if (viewport && event.offsetX >= viewport.left) {
      const time = viewport.timeAt(event.offsetX);
      showTooltip(event, [formatExact(time - this.store.bounds.begin), `at ${formatTime(time)}`]);
    } else {
      hideTooltip();
    }
  }

  /** @param {MouseEvent} event */
  #marksUnder(event) {
    const isOnStrip = event.offsetY >= STRIP.top && event.offsetY < STRIP.top + STRIP.height;
    return this.#frame && isOnStrip ? marksAt(this.#frame.marks, event.offsetX) : [];
  }
}
