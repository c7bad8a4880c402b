// The Events tab: a filtered list that follows the timeline, and that the timeline follows when an event is chosen.

import { announce, button, commandLine, element, fill } from "./dom.js";
import { EventList } from "./event-list.js";
import { formatTime, messageOf } from "./format.js";
import { INSTANTS_LANE } from "./protocol.js";
import { contains, isSameRange } from "./range.js";

/** @import { Direction } from "./event-list.js" */
/** @import { Navigation } from "./navigation.js" */
/** @import { Tab } from "./panel.js" */
/** @import { ListedEvent } from "./protocol.js" */
/** @import { TimeRange } from "./range.js" */
/** @import { Reader } from "./source.js" */
/** @import { Store } from "./store.js" */

/** How near to an end of the list, in pixels, a scroll asks for more. */
const SCROLL_REACH = 200;
/** How long the view must rest, after it is drawn, before the list follows. */
const REST_MS = 100;
const COLUMNS = { Time: "text", Event: "text", Thread: "text optional", CPU: "optional", Fields: "name" };

export class EventsTab {
  id = "events";
  title = "Events";
  #where = element("input", {
    id: "where",
    type: "search",
    spellcheck: "false",
    placeholder: 'Filter as with --where: name == "sched_*" && cpu == 1',
    "aria-label": "Filter events, as with --where. Enter applies it.",
  });
  #status = element("span", { id: "events-status", class: "muted", role: "status" });
  #stop = button("Stop", () => this.list.stop(), { hidden: "" });
  #error = element("p", { id: "events-error", class: "error", role: "alert", hidden: "" });
  #lines = element("tbody");
  #scroller = element("div", {
    id: "event-list",
    class: "scroller",
    tabindex: "0",
    role: "group",
    "aria-label": "Events. Up and down choose one.",
  });

  /** @type {Map<ListedEvent, HTMLTableRowElement>} */
  #shownLines = new Map();
  /** @type {ListedEvent | null} */
  #chosen = null;
  /** The view that the list belongs to. @type {TimeRange | null} */
  #view = null;
  /** The time from which the list has grown. */
  #start = 0n;
  #isShown = false;
  #timer = 0;
  /** Where the list was scrolled to, which tells the direction of the user's next scroll. */
  #lastScroll = 0;

  /**
   * @param {Navigation} navigation
   * @param {Reader} reader
   */
  constructor(navigation, reader) {
    this.navigation = navigation;
    this.store = navigation.store;
    this.list = new EventList(reader, () => this.#render());

    const previous = button("Previous", () => this.step("back"), {
      id: "previous-match",
      title: "Previous match (Shift+N)",
    });
    const next = button("Next", () => this.step("forward"), { id: "next-match", title: "Next match (N)" });
    const steps = element("div", { class: "joined" }, previous, next);
    const headings = Object.entries(COLUMNS).map(([title, style]) => element("th", { class: style }, title));
    fill(this.#scroller, element("table", {}, element("thead", {}, element("tr", {}, ...headings)), this.#lines));
    this.content = [
      element("div", { class: "toolbar" }, this.#where, steps, this.#stop, this.#status),
      this.#error,
      this.#scroller,
    ];
    this.#listen();
  }

  /** @param {boolean} isShown */
  setShown(isShown) {
    this.#isShown = isShown;
    if (isShown) {
      this.#follow();
    } else if (this.list.searching) {
      this.list.stop();
      this.#view = null;
    }
  }

  /**
   * Chooses the next or previous match, and searches for it if need be.
   * @param {Direction} direction
   */
  async step(direction) {
    if (this.store.tab !== this.id) this.store.setTab(this.id);
    if (!this.#applyFilter()) this.#follow();
    if (!this.#neighbour(direction) && !(await this.#grow(direction))) return;
    const event = this.#neighbour(direction);
    if (event) this.#choose(event);
    else this.#status.textContent = direction === "forward" ? "No later match." : "No earlier match.";
  }

  #listen() {
    const { store } = this;
    store.on(["drawn"], () => {
      clearTimeout(this.#timer);
      if (this.#isShown) this.#timer = setTimeout(() => this.#follow(), REST_MS);
    });
    store.on(["selected"], () => this.#isShown && store.selected && this.#restart(store.selected.begin));
    store.on(["filter"], () => {
      this.#where.value = store.filter;
      this.#view = null;
      if (this.#isShown) this.#follow();
    });
    this.#where.addEventListener("input", () => this.#where.value === "" && this.#applyFilter());
    this.#where.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && !this.#applyFilter()) this.step(event.shiftKey ? "back" : "forward");
    });
    this.#scroller.addEventListener("keydown", (event) => {
      if (event.key !== "ArrowDown" && event.key !== "ArrowUp") return;
      event.preventDefault();
      this.step(event.key === "ArrowDown" ? "forward" : "back");
    });
    this.#scroller.addEventListener("scroll", () => {
      this.#growAtEdge(this.#scroller.scrollTop - this.#lastScroll);
      this.#lastScroll = this.#scroller.scrollTop;
    });
    // A list that is at its end, or too short to scroll, gets no scroll event.
    this.#scroller.addEventListener("wheel", (event) => this.#growAtEdge(event.deltaY), { passive: true });
  }

  /** Tells whether the filter has changed. */
  #applyFilter() {
    const filter = this.#where.value.trim();
    if (filter === this.store.filter) return false;
    this.store.filter = filter;
    this.store.emit("filter");
    return true;
  }

  #follow() {
    const { view, selected } = this.store;
    if (this.#view && isSameRange(this.#view, view)) return;
    if (this.#view && this.#chosen && contains(view, BigInt(this.#chosen.time))) {
      this.#view = view;
      this.#render();
    } else {
      this.#restart(selected && contains(view, selected.begin) ? selected.begin : view.begin);
    }
  }

  /** @param {bigint} time */
  #restart(time) {
    this.#view = this.store.view;
    this.#start = time;
    this.#chosen = null;
    this.store.event = null;
    this.store.emit("overlay");
    this.list.reset(time, this.store.filter);
    this.#grow("forward");
  }

  /** @param {number} move Positive downwards. */
  #growAtEdge(move) {
    const { scrollTop, scrollHeight, clientHeight } = this.#scroller;
    if (this.list.searching || !this.#error.hidden) return;
    const isAtBottom = scrollHeight - scrollTop - clientHeight < SCROLL_REACH;
    const isAtTop = scrollTop < SCROLL_REACH;
    if (move > 0 && isAtBottom && this.list.canGrow("forward")) this.#grow("forward");
    else if (move < 0 && isAtTop && this.list.canGrow("back")) this.#grow("back");
  }

  /** @param {Direction} direction */
  async #grow(direction) {
    let failure = "";
    let isDone = false;
    try {
      isDone = await this.list.grow(direction);
    } catch (error) {
      failure = messageOf(error);
      this.#status.textContent = "";
    }
    this.#error.textContent = failure;
    this.#error.hidden = !failure;
    this.#where.setAttribute("aria-invalid", String(failure !== ""));
    return isDone;
  }

  /** @param {Direction} direction */
  #neighbour(direction) {
    const chosen = this.#chosen;
    /** @param {ListedEvent} event */
    const isBefore = (event) => (chosen ? event.number < chosen.number : BigInt(event.time) < this.#start);
    if (direction === "back") return this.list.events.findLast(isBefore);
    return this.list.events.find((event) => !isBefore(event) && event.number !== chosen?.number);
  }

  /** @param {ListedEvent} event */
  #choose(event) {
    const time = BigInt(event.time);
    this.#chosen = event;
    this.store.event = { time, row: event.row };
    this.store.emit("overlay");
    this.navigation.panTo(time);
    if (this.navigation.timeline.layout.byRow.has(event.row)) this.navigation.goToRow(event.row, INSTANTS_LANE);
    this.#view = this.store.view;
    this.#render();
    this.#shownLines.get(event)?.scrollIntoView({ block: "nearest" });
    announce(`${event.name} at ${formatTime(time)} on ${event.thread}`);
  }

  /** Lines that stay keep their place on the screen. */
  #render() {
    const { events, searching, reached } = this.list;
    const anchor = events.map((event) => this.#shownLines.get(event)).find(Boolean);
    const anchorTop = anchor?.offsetTop ?? 0;
    const scrollTop = anchor ? this.#scroller.scrollTop : 0;
    this.#shownLines = new Map(events.map((event) => [event, this.#shownLines.get(event) ?? this.#lineOf(event)]));
    for (const [event, line] of this.#shownLines) {
      line.classList.toggle("chosen", event.number === this.#chosen?.number);
      line.classList.toggle("outside", !contains(this.store.view, BigInt(event.time)));
    }
    const lines = [...this.#shownLines.values()];
    if (lines[0] !== this.#lines.firstChild || lines.at(-1) !== this.#lines.lastChild) {
      fill(this.#lines, ...lines);
      this.#scroller.scrollTop = scrollTop + (anchor?.offsetTop ?? 0) - anchorTop;
      this.#lastScroll = this.#scroller.scrollTop;
    }

    this.#stop.hidden = !searching;
    let status = "";
    if (searching && reached !== null) status = `Searching, now at ${formatTime(reached)}`;
    else if (events.length === 0) {
      status = this.list.canGrow("forward") ? "Stopped. Next goes on." : "No match from here on.";
    }
    this.#status.textContent = status;
  }

  /** @param {ListedEvent} event */
  #lineOf(event) {
    const fields = event.fields.map(([name, value]) => `${name}=${value}`).join("  ");
    const context = event.context.map(([name, value]) => `${name}=${value}`).join("  ");
    const isHalf = event.kind === "begin" || event.kind === "end";
    const half = isHalf ? element("span", { class: "muted" }, ` ${event.kind}s`) : null;
    const line = element(
      "tr",
      {},
      element("td", { class: "text time" }, formatTime(BigInt(event.time))),
      element("td", { class: "text", title: event.name }, event.name, half),
      element("td", { class: "text optional", title: event.thread }, event.thread),
      element("td", { class: "optional" }, event.cpu === null ? "" : String(event.cpu)),
      element("td", { class: "name" }, fields, element("span", { class: "muted" }, ` ${context}`)),
    );
    line.addEventListener("click", () => this.#choose(event));
    return line;
  }
}

/**
 * A report has no events, so its tab gives the command that lists them.
 * @param {Store} store
 * @returns {Tab}
 */
export function absentEventsTab(store) {
  const notice = element("div", { class: "notice" });
  let isShown = false;
  function render() {
    if (isShown) {
      fill(
        notice,
        "A report holds no single events. The viewer lists them:",
        commandLine(store.commandFor(store.view)),
      );
    }
  }
  store.on(["view"], render);
  return {
    id: "events",
    title: "Events",
    content: [notice],
    setShown(shown) {
      isShown = shown;
      render();
    },
  };
}
