// The timeline: it keeps the layout and the scroll position, asks for what is on the screen, and draws when need be.

import { bandOf } from "./bands.js";
import { penOf } from "./canvas.js";
import { byId, typedById } from "./dom.js";
import { paintFrame } from "./frame.js";
import { Layout } from "./layout.js";
import { LanePainter } from "./paint-lanes.js";
import { clamp } from "./range.js";
import { Ruler } from "./ruler.js";
import { Viewport } from "./viewport.js";
import { WindowLoader } from "./window-loader.js";

/** @import { Cursor, Frame } from "./frame.js" */
/** @import { Track } from "./layout.js" */
/** @import { Store } from "./store.js" */
/** @import { Size } from "./viewport.js" */

/** A track, and how far it is scrolled past the top. @typedef {{key: string, offset: number}} ScrollPlace */

const PIXELS_PER_CELL = 2;
/** How much is kept in sight around a lane that is scrolled to. */
const SCROLL_MARGIN = 24;

export class Timeline {
  canvas = typedById("timeline", HTMLCanvasElement);
  scroll = 0;
  /** @type {Cursor | null} */
  cursor = null;
  /** The key of the track under the pointer. */
  hoveredKey = "";
  /** The last one drawn. @type {Frame | null} */
  frame = null;
  /** Called after each frame. @type {(() => void)[]} */
  onFrame = [];

  #painter = new LanePainter();
  #ruler;
  #size = this.#measure();
  #animationFrame = 0;
  #isRefreshDue = false;
  /** A place to scroll to whose track the index has not come to yet. @type {ScrollPlace | null} */
  #awaitedPlace = null;
  /** @type {{resolve: () => void, reject: (error: Error) => void}[]} */
  #waiters = [];

  /** @param {Store} store */
  constructor(store) {
    this.store = store;
    this.#ruler = new Ruler(store);
    this.layout = new Layout(store, this.#size.height);
    this.loader = new WindowLoader(store.source, () => this.#draw());

    store.on(["tracks"], () => this.#arrange());
    store.on(["view", "scroll", "trace"], () => this.#refresh());
    store.on(["range", "selected", "overlay"], () => this.redraw());
    store.on(["status"], () => this.loader.retry());
    store.on(["theme"], () => {
      this.#painter.forgetColours();
      this.redraw();
    });
    this.canvas.addEventListener("focus", () => this.redraw());
    this.canvas.addEventListener("blur", () => this.redraw());
    new ResizeObserver(() => {
      this.#resize();
      this.#draw();
    }).observe(this.canvas);
  }

  /** What is to be on the screen now, which the last frame may not show yet. */
  get viewport() {
    return new Viewport(this.#size, this.store.view, this.layout, this.scroll);
  }

  get mostScroll() {
    return Math.max(this.layout.height - this.#size.height, 0);
  }

  /** @returns {ScrollPlace | null} */
  get scrollPlace() {
    if (this.#awaitedPlace) return this.#awaitedPlace;
    const y = this.scroll + this.layout.fixedHeight;
    const track = this.layout.tracks[this.layout.indexAt(y)];
    return track && this.scroll > 0 ? { key: track.key, offset: y - track.top } : null;
  }

  /** @param {ScrollPlace | null} place */
  scrollToPlace(place) {
    const track = place && this.layout.find(place.key);
    this.scrollTo(place && track ? track.top + place.offset - this.layout.fixedHeight : 0);
    if (!track && !this.store.status.isIndexed) this.#awaitedPlace = place;
  }

  /** @param {number} y */
  scrollTo(y) {
    this.#awaitedPlace = null;
    const scroll = Math.round(clamp(y, 0, this.mostScroll));
    if (scroll === this.scroll) return;
    this.scroll = scroll;
    this.store.emit("scroll");
  }

  /**
   * Scrolls as little as shows a track, or of one that is too high, one lane.
   * @param {Track} track
   * @param {number} lane
   */
  scrollIntoView(track, lane) {
    const { fixedHeight } = this.layout;
    if (track.top < fixedHeight) return;
    const room = this.#size.height - fixedHeight;
    const whole = { top: 0, height: track.height };
    const band = track.height + 2 * SCROLL_MARGIN <= room ? whole : (bandOf(track, lane) ?? { top: 0, height: 0 });
    const margin = clamp((room - band.height) / 2, 0, SCROLL_MARGIN);
    const top = track.top + band.top - fixedHeight;
    this.scrollTo(clamp(this.scroll, top + band.height + margin - room, top - margin));
  }

  /** Draws anew before the next frame of the screen. */
  redraw() {
    this.#animationFrame ||= requestAnimationFrame(() => this.#draw());
  }

  /**
   * Waits until the present window's own answer is on the canvas.
   * @returns {Promise<void>}
   */
  painted() {
    this.#refresh();
    return new Promise((resolve, reject) => this.#waiters.push({ resolve, reject }));
  }

  /** @returns {Size} */
  #measure() {
    const style = getComputedStyle(this.canvas);
    return {
      width: this.canvas.clientWidth,
      height: this.canvas.clientHeight,
      gutter: parseFloat(style.getPropertyValue("--gutter")),
      scrollbar: parseFloat(style.getPropertyValue("--scrollbar")),
    };
  }

  #resize() {
    const before = this.#size;
    this.#size = this.#measure();
    if (this.#size.height === before.height) this.#refresh();
    else this.#arrange();
  }

  /** Lays the tracks out anew. The cursor's track, or else the top one, keeps its place on the screen. */
  #arrange() {
    const shown = this.viewport.scrolling.tracks;
    const anchors = [...shown.filter(({ track }) => track.key === this.cursor?.key), ...(this.scroll > 0 ? shown : [])];
    const wasApart = new Set(anchors.filter(({ track }) => track.isApart).map(({ track }) => track.key));
    this.layout = new Layout(this.store, this.#size.height);
    let scroll = 0;
    for (const { track, y } of anchors) {
      const moved = this.layout.find(track.key);
      if (!moved || (moved.isApart && !wasApart.has(track.key))) continue;
      scroll = moved.top - y;
      break;
    }
    this.scroll = clamp(scroll, 0, this.mostScroll);
    if (this.#awaitedPlace) this.scrollToPlace(this.#awaitedPlace);
    this.#refresh();
  }

  /** Changes made together, such as a zoom and a scroll, lead to one request, which does not wait for a frame. */
  #refresh() {
    this.canvas.setAttribute("aria-busy", "true");
    this.redraw();
    if (this.#isRefreshDue) return;
    this.#isRefreshDue = true;
    queueMicrotask(() => {
      this.#isRefreshDue = false;
      this.#want(this.viewport);
    });
  }

  /** @param {Viewport} viewport */
  #want({ view, plot, lanes }) {
    this.loader.want({ view, cells: Math.ceil(plot.width / PIXELS_PER_CELL), lanes }, this.store.status.revision);
  }

  #draw() {
    cancelAnimationFrame(this.#animationFrame);
    this.#animationFrame = 0;
    const { store, viewport, loader, cursor, hoveredKey } = this;
    this.#want(viewport);
    const pen = penOf(this.canvas, viewport.width, viewport.height);
    const showsFocus = cursor !== null && this.canvas.matches(":focus-visible");
    this.frame = paintFrame(pen, { store, viewport, loader, painter: this.#painter, cursor, showsFocus, hoveredKey });
    this.#ruler.paint(this.frame);
    byId("hover").hidden = true;
    for (const listener of this.onFrame) listener();

    const hasPicture = loader.isCurrent && (store.rows.length > 0 || store.status.isIndexed);
    this.canvas.setAttribute("aria-busy", String(!hasPicture));
    if (loader.isCurrent) {
      for (const { resolve } of this.#waiters.splice(0)) resolve();
      store.emit("drawn");
    } else if (loader.hasFailed) {
      for (const { reject } of this.#waiters.splice(0)) reject(new Error(loader.failure ?? ""));
    }
  }
}
