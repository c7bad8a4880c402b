// The Spans tab: durations by kind and name, from which any maximum or bar leads to its span.

import { element, fill, link } from "./dom.js";
import { limitsOf } from "./figures.js";
import { formatCount, formatDuration, formatTime } from "./format.js";
import { largeHistogram, smallHistogram } from "./histogram.js";
import { palette } from "./palette.js";
import { parsePlace } from "./store.js";
import { Table } from "./table.js";

/** @import { FiguresView } from "./figures.js" */
/** @import { Navigation } from "./navigation.js" */
/** @import { SpanPlace, TableRow } from "./protocol.js" */
/** @import { Column } from "./table.js" */

/** In the order in which they are listed: what programs have marked, and then the system's. */
const KIND_TITLES = new Map([
  ["region", "Regions"],
  ["call", "Calls"],
  ["callback", "Callbacks"],
  ["task", "Tasks"],
  ["poll", "Polls of tasks"],
  ["mark", "Marks"],
  ["syscall", "System calls"],
  ["interrupt", "Interrupts"],
  ["disk", "Disk requests"],
  ["state", "States"],
  ["cpu", "Time on a CPU"],
  ["idle", "Idle time"],
]);

/**
 * @param {Navigation} navigation
 * @returns {FiguresView}
 */
export function spansView(navigation) {
  const filter = element("input", {
    id: "name-filter",
    type: "search",
    placeholder: "Filter by name",
    "aria-label": "Filter by name",
  });
  const scroller = element("div", { class: "scroller" });
  const histogram = element("div", { id: "histogram" });
  /** @type {TableRow[]} */
  let rows = [];
  /** @type {TableRow | undefined} */
  let chosen;

  /** @param {SpanPlace} span */
  const goTo = (span) => navigation.goToSpan(parsePlace(span));
  const table = new Table(columns(goTo), "Sum");
  table.element.id = "span-table";
  table.onRow = (line, row) => {
    line.classList.toggle("chosen", row === chosen);
    line.addEventListener("click", () => {
      if (row === chosen) return;
      table.element.querySelector(".chosen")?.classList.remove("chosen");
      line.classList.add("chosen");
      choose(row);
    });
  };

  /** @param {TableRow | undefined} row */
  function choose(row) {
    chosen = row;
    fill(histogram, ...(row ? largeHistogram(row, goTo) : [element("p", { class: "notice" }, "No name matches.")]));
  }

  function list() {
    const wanted = filter.value.toLowerCase();
    const matching = rows.filter(({ name }) => name.toLowerCase().includes(wanted));
    const kinds = new Set([...KIND_TITLES.keys(), ...matching.map(({ kind }) => kind)]);
    const groups = [...kinds]
      .map((kind) => ({ title: KIND_TITLES.get(kind) ?? kind, items: matching.filter((row) => row.kind === kind) }))
      .filter(({ items }) => items.length > 0);
    choose(
      matching.find(({ name, kind }) => name === chosen?.name && kind === chosen.kind) ??
        longestOf(groups[0]?.items ?? []),
    );
    table.show(groups);
  }
  filter.addEventListener("input", list);

  return {
    id: "spans",
    title: "Spans",
    tools: [filter],
    body: element("div", { class: "split" }, scroller, histogram),
    lack: (figures) => (figures.table.length > 0 ? null : "There are no spans here."),
    show(figures) {
      rows = figures.table;
      fill(scroller, table.element, limitsOf([...figures.limits.table, ...figures.limits.flame]));
      list();
    },
  };
}

/**
 * @param {TableRow[]} rows
 * @returns {TableRow | undefined}
 */
function longestOf(rows) {
  return rows.toSorted((one, other) => other.sum - one.sum)[0];
}

/**
 * @param {(span: SpanPlace) => void} goTo
 * @returns {Column<TableRow>[]}
 */
function columns(goTo) {
  /**
   * @param {string} title
   * @param {"sum" | "self" | "min" | "median" | "p90" | "p99"} field
   * @param {string} style
   * @returns {Column<TableRow>}
   */
  const duration = (title, field, style) => ({
    title,
    style,
    cell: (row) => formatDuration(row[field]),
    key: (row) => row[field],
  });

  /** @param {TableRow} row */
  function name(row) {
    // Its click reaches the table's row, which is chosen by it.
    return [
      palette.swatch(row.slowest.name, row.kind),
      element("button", { type: "button", class: "link", title: row.name }, row.name),
    ];
  }

  /** @param {TableRow} row */
  function maximum(row) {
    const title = `Go to the slowest, at ${formatTime(BigInt(row.slowest.begin))}`;
    return link(formatDuration(row.max), () => goTo(row.slowest), { class: "link maximum", title });
  }

  return [
    { title: "Name", style: "name", cell: name, key: (row) => row.name },
    { title: "Count", cell: (row) => formatCount(row.count), key: (row) => row.count },
    duration("Sum", "sum", ""),
    duration("Self", "self", "rare"),
    duration("Min", "min", "optional"),
    duration("Median", "median", ""),
    duration("p90", "p90", "optional"),
    duration("p99", "p99", "rare"),
    { title: "Max", cell: maximum, key: (row) => row.max },
    { title: "Min to max", style: "optional", cell: smallHistogram },
  ];
}
