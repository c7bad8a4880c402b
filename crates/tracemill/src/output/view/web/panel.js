// The bottom panel: its tabs, its height, and the chip that shows the selected range.

import { button, byId, element, onDrag } from "./dom.js";
import { formatDuration } from "./format.js";
import { clamp, framed, lengthOf } from "./range.js";

/** @import { Store } from "./store.js" */

/**
 * @typedef {object} Tab
 * @property {string} id
 * @property {string} title
 * @property {HTMLElement[]} content
 * @property {(isShown: boolean) => void} setShown Called when that changes. A tab starts out hidden.
 */

const LEAST_HEIGHT = 90;
/** What a panel of the greatest height leaves of the window. */
const LEAST_ABOVE = 200;
const KEY_STEP = 32;

export class Panel {
  #element = byId("panel");
  /** @type {Tab | null} */
  #shown = null;
  #isCollapsed = false;

  /**
   * @param {Store} store
   * @param {Tab[]} tabs
   */
  constructor(store, tabs) {
    this.store = store;
    this.tabs = tabs;
    for (const tab of tabs) {
      const ids = { id: `tab-${tab.id}`, "aria-controls": `view-${tab.id}` };
      byId("tabs").append(button(tab.title, () => this.focusTab(tab), { role: "tab", ...ids }));
      const attributes = { id: `view-${tab.id}`, role: "tabpanel", "aria-labelledby": ids.id, hidden: "" };
      byId("panel-body").append(element("div", attributes, ...tab.content));
    }
    byId("tabs").addEventListener("keydown", (event) => this.#moveByKey(event));
    byId("collapse").addEventListener("click", () => this.toggle());
    store.on(["tab", "trace"], () => this.#update());
    store.on(["selected"], () => byId("tab-selection").classList.toggle("has-content", store.selected !== null));
    this.#attachSplitter();
    this.#attachRangeChip();
  }

  /** Until a tab is chosen, the one that has most to say. */
  get #chosen() {
    const { tab, overview, status } = this.store;
    const first = overview.spans > 0 || !status.isIndexed ? "spans" : "summary";
    return this.tabs.find(({ id }) => id === tab) ?? this.tabs.find(({ id }) => id === first) ?? this.tabs[0];
  }

  start() {
    this.#update();
  }

  toggle() {
    this.#isCollapsed = !this.#isCollapsed;
    this.#update();
  }

  /** @param {Tab} tab */
  focusTab(tab) {
    this.#isCollapsed = false;
    this.store.setTab(tab.id);
    byId(`tab-${tab.id}`).focus();
  }

  #update() {
    const chosen = this.#chosen;
    this.#element.classList.toggle("collapsed", this.#isCollapsed);
    byId("collapse").setAttribute("aria-expanded", String(!this.#isCollapsed));
    for (const tab of this.tabs) {
      byId(`tab-${tab.id}`).setAttribute("aria-selected", String(tab === chosen));
      byId(`tab-${tab.id}`).tabIndex = tab === chosen ? 0 : -1;
      byId(`view-${tab.id}`).hidden = tab !== chosen;
    }
    const shown = this.#isCollapsed ? null : chosen;
    if (shown === this.#shown) return;
    this.#shown?.setShown(false);
    this.#shown = shown;
    shown?.setShown(true);
  }

  /** @param {KeyboardEvent} event */
  #moveByKey(event) {
    const index = this.tabs.indexOf(this.#chosen);
    /** @type {Record<string, number | undefined>} */
    const targets = { ArrowLeft: index - 1, ArrowRight: (index + 1) % this.tabs.length, Home: 0, End: -1 };
    const target = targets[event.key];
    const tab = target === undefined ? undefined : this.tabs.at(target);
    if (!tab) return;
    event.preventDefault();
    this.focusTab(tab);
  }

  #attachSplitter() {
    const splitter = byId("splitter");
    const tellHeight = () =>
      splitter.setAttribute("aria-valuenow", ((100 * this.#element.offsetHeight) / innerHeight).toFixed());
    /** @param {number} height */
    const resize = (height) => {
      this.#element.style.height = `${clamp(height, LEAST_HEIGHT, innerHeight - LEAST_ABOVE)}px`;
      if (this.#isCollapsed) this.toggle();
      tellHeight();
    };
    tellHeight();
    onDrag(splitter, () => (move) => resize(innerHeight - move.clientY));
    splitter.addEventListener("keydown", (event) => {
      if (event.key === "ArrowUp") resize(this.#element.offsetHeight + KEY_STEP);
      if (event.key === "ArrowDown") resize(this.#element.offsetHeight - KEY_STEP);
      if (event.key === "Enter") this.toggle();
    });
  }

  #attachRangeChip() {
    const { store } = this;
    store.on(["range"], () => {
      byId("range-chip").hidden = !store.range;
      if (store.range) byId("range-zoom").textContent = `Range ${formatDuration(lengthOf(store.range))}`;
    });
    byId("range-zoom").addEventListener("click", () => store.range && store.moveView(framed(store.range)));
    byId("range-clear").addEventListener("click", () => store.setRange(null));
  }
}
