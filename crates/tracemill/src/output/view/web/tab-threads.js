// The Threads tab: how long each thread ran, waited for a CPU and was blocked.

import { element, fill, meter } from "./dom.js";
import { limitsOf } from "./figures.js";
import { formatDuration } from "./format.js";
import { Table } from "./table.js";

/** @import { FiguresView } from "./figures.js" */
/** @import { Navigation } from "./navigation.js" */
/** @import { Figures } from "./protocol.js" */
/** @import { Column } from "./table.js" */

/** @typedef {Figures["threads"][number]} Thread */

const STATES = /** @type {const} */ (["running", "runnable", "blocked", "unknown"]);

/**
 * @param {Navigation} navigation
 * @returns {FiguresView}
 */
export function threadsView(navigation) {
  const body = element("div", { class: "scroller" });
  let longest = 1;

  /** @type {Column<Thread>[]} */
  const columns = [
    {
      title: "Thread",
      style: "name",
      cell: ({ name }) => element("button", { type: "button", class: "link", title: name }, name),
      key: ({ name }) => name,
    },
    ...STATES.map(stateColumn),
    {
      title: "",
      style: "states",
      cell: (thread) => meter(STATES.map((tone) => ({ tone, share: thread[tone] / longest }))),
    },
  ];
  const table = new Table(columns, "Running");
  table.onRow = (line, thread) => line.addEventListener("click", () => navigation.goToRow(thread.row));

  return {
    id: "threads",
    title: "Threads",
    tools: STATES.map((state) => element("span", {}, element("i", { class: `swatch ${state}` }), state)),
    body,
    lack: ({ threads }) =>
      threads.length > 0 ? null : "No thread's states are known here. They come from a kernel's scheduler events.",
    show(figures) {
      longest = figures.threads.reduce((most, thread) => Math.max(most, totalOf(thread)), 1);
      fill(body, table.element, limitsOf(figures.limits.threads));
      table.show([{ title: "", items: figures.threads }]);
    },
  };
}

/**
 * @param {typeof STATES[number]} state
 * @returns {Column<Thread>}
 */
function stateColumn(state) {
  return {
    title: state[0].toUpperCase() + state.slice(1),
    cell: (thread) => (thread[state] > 0 ? formatDuration(thread[state]) : "–"),
    key: (thread) => thread[state],
  };
}

/** @param {Thread} thread */
function totalOf(thread) {
  return thread.running + thread.runnable + thread.blocked + thread.unknown;
}
