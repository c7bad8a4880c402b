// The keys that work anywhere on the page, but in a field or a dialog.

import { announce, byId } from "./dom.js";
import { formatDuration } from "./format.js";
import { lengthOf } from "./range.js";

/** @import { Navigation } from "./navigation.js" */
/** @import { Panel } from "./panel.js" */

/** A press moves as far as holding the key for so many seconds. The movement goes on once they have passed. */
const PRESS_SECONDS = 0.16;
const ZOOM_PER_SECOND = 16;
const VIEWS_PER_SECOND = 1.1;

/**
 * @param {Navigation} navigation
 * @param {Panel} panel
 * @param {(direction: "forward" | "back") => void} goToMatch
 */
export function attachShortcuts(navigation, panel, goToMatch) {
  const { store, timeline } = navigation;
  const held = new HeldKeys(navigation);

  /** @type {Record<string, (event: KeyboardEvent) => void>} */
  const actions = {
    "+": () => navigation.zoom(0.5),
    "=": () => navigation.zoom(0.5),
    "-": () => navigation.zoom(2),
    0: () => store.showAll(),
    z: () => navigation.zoomToSelection(),
    m() {
      const range = store.selected ?? store.view;
      store.setRange(range);
      announce(`The range is ${formatDuration(lengthOf(range))} long`);
    },
    n: (event) => goToMatch(event.shiftKey ? "back" : "forward"),
    "/": () => byId("search").focus(),
    t: () => timeline.canvas.focus(),
    b: () => panel.toggle(),
    "?": () => byId("help").click(),
    escape() {
      if (store.selected) store.select(null);
      else store.setRange(null);
    },
  };
  for (const [index, tab] of panel.tabs.entries()) actions[index + 1] = () => panel.focusTab(tab);

  document.addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
    const isTaken = event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey;
    if (isTyping || isTaken || document.querySelector("dialog[open]")) return;
    const key = event.key.toLowerCase();
    if (held.press(key)) {
      event.preventDefault();
    } else if (Object.hasOwn(actions, key)) {
      event.preventDefault();
      actions[key](event);
    }
  });
}

/** Zooms and pans smoothly for as long as W, A, S or D is down. */
class HeldKeys {
  /** For each key that is down, the time up to which it has moved the view. @type {Map<string, number>} */
  #movedUntil = new Map();
  #isAnimating = false;

  /** @param {Navigation} navigation */
  constructor(navigation) {
    /** @type {Map<string, (seconds: number) => void>} */
    this.moves = new Map([
      ["w", (seconds) => navigation.zoom(ZOOM_PER_SECOND ** -seconds, navigation.pointerShare)],
      ["s", (seconds) => navigation.zoom(ZOOM_PER_SECOND ** seconds, navigation.pointerShare)],
      ["a", (seconds) => navigation.pan(-VIEWS_PER_SECOND * seconds)],
      ["d", (seconds) => navigation.pan(VIEWS_PER_SECOND * seconds)],
    ]);
    document.addEventListener("keyup", (event) => this.#movedUntil.delete(event.key.toLowerCase()));
    addEventListener("blur", () => this.#movedUntil.clear());
  }

  /**
   * Tells whether it is one of these keys.
   * @param {string} key
   */
  press(key) {
    const move = this.moves.get(key);
    if (!move) return false;
    if (!this.#movedUntil.has(key)) {
      move(PRESS_SECONDS);
      this.#movedUntil.set(key, performance.now() + 1000 * PRESS_SECONDS);
      if (!this.#isAnimating) this.#advance();
    }
    return true;
  }

  #advance() {
    const now = performance.now();
    for (const [key, until] of this.#movedUntil) {
      if (now <= until) continue;
      this.moves.get(key)?.(Math.min((now - until) / 1000, PRESS_SECONDS));
      this.#movedUntil.set(key, now);
    }
    this.#isAnimating = this.#movedUntil.size > 0;
    if (this.#isAnimating) requestAnimationFrame(() => this.#advance());
  }
}
