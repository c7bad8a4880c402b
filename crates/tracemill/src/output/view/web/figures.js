// Fetches the figures that three tabs share, only while one of them is shown, and says why there are none.

import { button, element, fill } from "./dom.js";
import { formatCompact, formatDuration, messageOf } from "./format.js";
import { lengthOf } from "./range.js";
import { Latest } from "./source.js";

/** @import { Tab } from "./panel.js" */
/** @import { Figures } from "./protocol.js" */
/** @import { Store } from "./store.js" */

/**
 * A tab's own part.
 * @typedef {object} FiguresView
 * @property {string} id
 * @property {string} title
 * @property {HTMLElement[]} tools
 * @property {HTMLElement} body
 * @property {(figures: Figures) => string | null} lack What to say if the figures have nothing for it.
 * @property {(figures: Figures) => void} show
 */

/**
 * @typedef {{name: "unasked" | "reading" | "cancelled"} | {name: "failed", message: string}
 *   | {name: "ready", figures: Figures}} State
 */

/** Over more events than this, figures are only read when the user asks. */
const MOST_EVENTS_UNASKED = 20e6;
const CLIPPING = "Sums count only the time within it; the other durations are whole.";
/** How long a range must rest before it is read, so that a drag does not start a reading at each move. */
const REST_MS = 120;

export class FiguresLoader {
  /** @type {State} */
  #state = { name: "unasked" };
  #work = new Latest();
  #timer = 0;
  /** The whole trace's, which are kept while ranges come and go. @type {Figures | null} */
  #whole = null;
  /** Draws the tab that is shown. @type {(() => void) | null} */
  #render = null;

  /** @param {Store} store */
  constructor(store) {
    this.store = store;
    store.on(["range"], () => {
      if (store.source.reader) this.#reset();
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.#update(), REST_MS);
    });
    store.on(["trace"], () => {
      this.#whole = null;
      this.#reset();
      this.#update();
    });
  }

  /**
   * @param {FiguresView} view
   * @returns {Tab}
   */
  tab(view) {
    const scope = element("span", { class: "muted scope" });
    const toolbar = element("div", { class: "toolbar" }, ...view.tools, scope);
    const notice = element("div", { class: "notice", role: "status" });
    /** @type {Figures | null} */
    let drawn = null;

    const render = () => {
      const figures = this.#state.name === "ready" ? this.#state.figures : null;
      const lack = figures && view.lack(figures);
      const hasContent = figures !== null && lack === null;
      toolbar.hidden = !hasContent;
      view.body.hidden = !hasContent;
      notice.hidden = hasContent;
      scope.textContent = this.#scope();
      if (!hasContent) fill(notice, ...(lack ? [lack] : this.#excuse()));
      if (!hasContent || figures === drawn) return;
      drawn = figures;
      view.show(figures);
    };
    this.store.on(["theme"], () => {
      drawn = null;
      if (this.#render === render) render();
    });

    /** @param {boolean} isShown */
    const setShown = (isShown) => {
      this.#render = isShown ? render : null;
      // Another tab of figures may be shown next, and take the reading over.
      queueMicrotask(() => this.#update());
    };
    return { id: view.id, title: view.title, content: [toolbar, view.body, notice], setShown };
  }

  /** A report has figures only for the whole. */
  get #range() {
    return this.store.source.reader ? this.store.range : null;
  }

  #reset() {
    this.#work.cancel();
    this.#state = this.#whole && !this.#range ? { name: "ready", figures: this.#whole } : { name: "unasked" };
  }

  #update() {
    if (!this.#render) {
      if (this.#state.name === "reading") this.#reset();
      return;
    }
    const isCheap = !this.store.source.reader || this.#events() < MOST_EVENTS_UNASKED;
    if (this.#state.name === "unasked" && this.store.status.isIndexed && isCheap) this.#read();
    else this.#render();
  }

  async #read() {
    const signal = this.#work.restart();
    const range = this.#range;
    this.#enter({ name: "reading" });
    try {
      const figures = await this.store.source.figures(range ?? this.store.bounds, signal);
      if (signal.aborted) return;
      if (!range) this.#whole = figures;
      this.#enter({ name: "ready", figures });
    } catch (error) {
      if (!signal.aborted) this.#enter({ name: "failed", message: messageOf(error) });
    }
  }

  #cancel() {
    this.#work.cancel();
    this.#enter({ name: "cancelled" });
  }

  /** @param {State} state */
  #enter(state) {
    const hadFocus = document.activeElement?.closest(".notice");
    this.#state = state;
    this.#render?.();
    hadFocus?.querySelector("button")?.focus();
  }

  #events() {
    return this.#range ? this.store.estimateEvents(this.#range) : this.store.overview.events;
  }

  #scope() {
    if (this.#range) return `The selected ${formatDuration(lengthOf(this.#range))}. ${CLIPPING}`;
    if (this.store.source.reader) return "The whole trace. Shift+drag on the timeline for a range.";
    return this.store.range ? "The whole report, which has no figures for a range" : "The whole report";
  }

  /** Why there are no figures, and what can be done. */
  #excuse() {
    const { status } = this.store;
    if (status.failure !== null) return ["There are no figures, since indexing has failed."];
    if (!status.isIndexed) return ["The figures follow once the trace is indexed."];
    const events = `about ${formatCompact(Math.round(this.#events()))} events`;
    const read = () => this.#read();
    switch (this.#state.name) {
      case "reading":
        return [`Reading ${events}…`, button("Cancel", () => this.#cancel())];
      case "failed":
        return [element("span", { class: "error" }, this.#state.message), button("Try again", read)];
      default:
        return [`These figures take reading ${events}. A shorter range is quicker.`, button("Compute", read)];
    }
  }
}

/**
 * What figures leave out.
 * @param {string[]} limits
 */
export function limitsOf(limits) {
  return limits.length > 0 ? element("p", { class: "limits" }, limits.join(" ")) : null;
}
