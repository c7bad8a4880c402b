// What the mouse, the wheel and fingers do on the timeline.

import { byId } from "./dom.js";
import { formatTime } from "./format.js";
import { controlAt } from "./paint-tracks.js";
import { describeCounter, describePiece, pieceAt } from "./piece.js";
import { COUNTER_LANE } from "./protocol.js";
import { between, clamp, lengthOf, shifted, toNanos, zoomed } from "./range.js";
import { fullNameOf } from "./store.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

/** @import { Navigation } from "./navigation.js" */
/** @import { Viewport } from "./viewport.js" */

/** @typedef {{x: number, y: number}} Point */

/**
 * How things were when the present fingers or button came down. Moves count from there, so rounding does not add up.
 * @typedef {{viewport: Viewport, middle: Point, spread: number, selectsRange: boolean}} Grip
 */

/** How many pixels a press may move and still be a click. */
const CLICK_SLACK = 4;
const PIXELS_PER_WHEEL_LINE = 20;
const CONTROL_HINTS = {
  fold: "Click to fold or unfold",
  pin: "Click to pin or unpin",
  expand: "Click for all lanes, or fewer",
  name: "Double-click to zoom to when it is busy",
};

export class Gestures {
  /** @type {Map<number, Point>} */
  #pointers = new Map();
  /** @type {Grip | null} */
  #grip = null;
  #hasDragged = false;
  /** What the first click of a double click was on. @type {"span" | "nothing" | "other"} */
  #clicked = "other";

  /** @param {Navigation} navigation */
  constructor(navigation) {
    this.navigation = navigation;
    this.timeline = navigation.timeline;
    this.store = navigation.store;
    const { canvas } = this.timeline;
    canvas.addEventListener("pointerdown", (event) => this.#press(event));
    canvas.addEventListener("pointermove", (event) => this.#move(event));
    canvas.addEventListener("lostpointercapture", (event) => this.#release(event));
    canvas.addEventListener("pointerleave", () => this.#leave());
    canvas.addEventListener("click", (event) => this.#click(event));
    canvas.addEventListener("dblclick", (event) => this.#doubleClick(event));
    byId("tracks").addEventListener("wheel", (event) => this.#wheel(event, false), { passive: false });
    byId("ruler").addEventListener("wheel", (event) => this.#wheel(event, true), { passive: false });
    this.store.on(["view", "scroll"], hideTooltip);
  }

  /** @param {PointerEvent} event */
  #press(event) {
    if (event.button !== 0) return;
    if (this.#pointers.size === 0) this.#hasDragged = false;
    this.timeline.canvas.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, pointOf(event));
    this.#takeGrip(event.shiftKey);
  }

  /** @param {PointerEvent} event */
  #release(event) {
    this.#pointers.delete(event.pointerId);
    this.#takeGrip(false);
    this.timeline.canvas.style.cursor = "";
  }

  /** @param {boolean} selectsRange */
  #takeGrip(selectsRange) {
    this.#grip = this.#pointers.size > 0 ? { viewport: this.timeline.viewport, ...this.#hand(), selectsRange } : null;
  }

  /** The middle of the pointers that are down, and how far apart they are. */
  #hand() {
    const [first, second = first] = this.#pointers.values();
    const middle = { x: (first.x + second.x) / 2, y: (first.y + second.y) / 2 };
    return { middle, spread: Math.max(Math.hypot(first.x - second.x, first.y - second.y), 20) };
  }

  /** @param {PointerEvent} event */
  #move(event) {
    const grip = this.#grip;
    if (!grip || !this.#pointers.has(event.pointerId)) {
      this.#hover(event);
      return;
    }
    this.#pointers.set(event.pointerId, pointOf(event));
    const { middle, spread } = this.#hand();
    const across = middle.x - grip.middle.x;
    const down = middle.y - grip.middle.y;
    this.#hasDragged ||= this.#pointers.size > 1 || Math.hypot(across, down) > CLICK_SLACK;
    if (!this.#hasDragged) return;

    hideTooltip();
    const { viewport } = grip;
    this.timeline.canvas.style.cursor = grip.selectsRange ? "col-resize" : "grabbing";
    if (grip.selectsRange) {
      this.store.setRange(between(viewport.timeAt(grip.middle.x), viewport.timeAt(middle.x)));
      return;
    }
    if (grip.middle.x >= viewport.left) {
      const view = zoomed(viewport.view, grip.spread / spread, viewport.shareAt(grip.middle.x));
      this.store.moveView(shifted(view, toNanos((-across * lengthOf(view)) / viewport.plot.width)));
    }
    this.timeline.scrollTo(viewport.scroll - down);
  }

  /**
   * @param {WheelEvent} event
   * @param {boolean} alwaysZooms
   */
  #wheel(event, alwaysZooms) {
    event.preventDefault();
    const { viewport } = this.timeline;
    const unit = [1, PIXELS_PER_WHEEL_LINE, viewport.height][event.deltaMode];
    const across = unit * (event.shiftKey ? event.deltaX || event.deltaY : event.deltaX);
    const down = event.shiftKey ? 0 : unit * event.deltaY;
    const isPinch = event.ctrlKey || event.metaKey;
    if (Math.abs(across) > Math.abs(down)) {
      this.navigation.pan(across / viewport.plot.width);
    } else if (isPinch || alwaysZooms || this.timeline.mostScroll === 0) {
      // A touchpad's pinch comes in far smaller steps than a wheel's notches.
      const exponent = clamp(down / (isPinch ? 100 : 250), -0.45, 0.45);
      const x = event.clientX - this.timeline.canvas.getBoundingClientRect().left;
      this.navigation.zoom(Math.exp(exponent), viewport.shareAt(x));
    } else {
      this.timeline.scrollTo(this.timeline.scroll + down);
    }
  }

  /** @param {MouseEvent} event */
  #click(event) {
    if (this.#hasDragged) return;
    const { track, control, piece } = this.#hit(pointOf(event));
    if (event.detail > 1 && (this.#clicked !== "other" || (!control && !(piece && piece.count > 1)))) return;
    this.#clicked = "other";
    if (track && control) {
      this.navigation[control](track);
    } else if (piece) {
      if (piece.count === 1) this.#clicked = "span";
      this.navigation.open(piece);
    } else {
      if (track) this.navigation.putCursor(track);
      if (event.offsetX < this.timeline.viewport.left) return;
      this.#clicked = "nothing";
      this.store.select(null);
    }
  }

  /** @param {MouseEvent} event */
  #doubleClick(event) {
    const { viewport, track, control } = this.#hit(pointOf(event));
    if (track && !control && event.offsetX < viewport.left) this.navigation.zoomToTrack(track);
    if (this.#clicked === "span") this.navigation.zoomToSelection();
    if (this.#clicked === "nothing") this.navigation.zoom(0.25, viewport.shareAt(event.offsetX));
  }

  /** @param {PointerEvent} event */
  #hover(event) {
    const point = pointOf(event);
    const { viewport, track, control, piece, counter } = this.#hit(point);
    this.navigation.pointerShare = point.x >= viewport.left ? viewport.shareAt(point.x) : null;
    this.#setHovered(point.x < viewport.left && track ? track.key : "");
    let cursor = control || piece ? "pointer" : "";
    if (piece && piece.count > 1) cursor = "zoom-in";
    this.timeline.canvas.style.cursor = cursor;

    const outline = byId("hover");
    const box = piece && viewport.boxOf(piece);
    outline.hidden = !box;
    if (box) {
      outline.style.translate = `${box.x}px ${box.y}px`;
      outline.style.width = `${box.width}px`;
      outline.style.height = `${box.height}px`;
    }

    const name = track?.row ? fullNameOf(track.row) : "";
    if (piece) showTooltip(event, [...describePiece(piece), name]);
    else if (counter) showTooltip(event, [counter, `at ${formatTime(viewport.timeAt(point.x))}`, name]);
    else if (name && point.x < viewport.left) showTooltip(event, [name, CONTROL_HINTS[control ?? "name"]]);
    else hideTooltip();
  }

  #leave() {
    this.navigation.pointerShare = null;
    this.#setHovered("");
    byId("hover").hidden = true;
    hideTooltip();
  }

  /** @param {string} key */
  #setHovered(key) {
    if (key === this.timeline.hoveredKey) return;
    this.timeline.hoveredKey = key;
    this.timeline.redraw();
  }

  /**
   * What is at a point.
   * @param {Point} point
   */
  #hit(point) {
    const { viewport, loader } = this.timeline;
    const region = viewport.regionAt(point.y);
    const shown = region.tracks.find(({ track, y }) => point.y >= y && point.y < y + track.height);
    const lane =
      point.x >= viewport.left && region.lanes.find(({ y, height }) => point.y >= y - 1 && point.y < y + height + 1);
    const loaded = lane && loader.lane(lane.row, lane.lane);
    return {
      viewport,
      track: shown?.track,
      control: shown ? controlAt(viewport, shown, point) : null,
      piece: loaded && lane.lane !== COUNTER_LANE ? pieceAt(viewport, lane, loaded, point.x) : null,
      counter: loaded && lane.lane === COUNTER_LANE ? describeCounter(loaded, viewport.timeAt(point.x)) : null,
    };
  }
}

/** @param {MouseEvent} event */
function pointOf(event) {
  return { x: event.offsetX, y: event.offsetY };
}
