// Shows why a span took as long as it did: the causes of its time, and its children against their typical times.

import { aside, element, link, meter, section } from "./dom.js";
import { formatCount, formatDuration, plural } from "./format.js";
import { lengthOf } from "./range.js";
import { plainTable } from "./table.js";

/** @import { Navigation } from "./navigation.js" */
/** @import { Cause, Explained } from "./protocol.js" */
/** @import { Place } from "./store.js" */
/** @import { Column } from "./table.js" */

/** @typedef {{name: string, count: number | null, sum: number, typical: number | null}} Part */

const INDENT = 14;

/**
 * @param {Explained} explained
 * @param {Place} place
 * @param {Navigation} navigation
 */
export function explanationOf(explained, place, navigation) {
  const length = lengthOf(place);
  const parts = [];
  if (explained.typical !== null && explained.count > 1) {
    const ratio = length / Math.max(explained.typical, 1);
    const verdict = ratio >= 1.5 ? element("b", {}, `${ratioText(ratio)} times as long as is typical. `) : null;
    const sample = `${plural(explained.count, "span")} of this name around it`;
    parts.push(element("p", {}, verdict, `The median of ${sample} is ${formatDuration(explained.typical)}.`));
  }
  if (explained.causes.length > 0) {
    parts.push(section("Where the time went", causesTable(explained.causes, length, navigation)));
  }
  if (explained.children.length > 0) parts.push(section("Within it", childrenTable(explained, length)));
  if (parts.length === 0) {
    parts.push(aside("It has no spans within it, and no kernel's trace tells what it waited for."));
  }
  return parts;
}

/** @param {number} ratio */
function ratioText(ratio) {
  return ratio < 10 ? ratio.toFixed(1) : formatCount(Math.round(ratio));
}

/**
 * @param {Cause[]} causes
 * @param {number} length
 * @param {Navigation} navigation
 */
function causesTable(causes, length, navigation) {
  const body = element("tbody");
  /**
   * @param {Cause} cause
   * @param {number} depth
   */
  function add(cause, depth) {
    const { row, state } = cause;
    const text = cause.text || state;
    const hasRow = row !== null && navigation.store.rowsById.has(row);
    const name = element("td", { class: "name" }, hasRow ? link(text, () => navigation.goToRow(row)) : text);
    if (cause.count > 1) name.append(element("span", { class: "muted" }, `, ${formatCount(cause.count)} times`));
    name.style.paddingLeft = `${8 + depth * INDENT}px`;
    const bar = element("td", { title: state }, meter([{ tone: state, share: cause.dur / length }]));
    body.append(element("tr", {}, element("td", {}, formatDuration(cause.dur)), bar, name));
    for (const inner of cause.causes) add(inner, depth + 1);
  }
  for (const cause of causes) add(cause, 0);
  return element("table", { id: "causes" }, body);
}

/**
 * @param {Explained} explained
 * @param {number} length
 */
function childrenTable({ children, self, typicalSelf }, length) {
  /** @type {Part[]} */
  const parts = [...children];
  if (self !== null) parts.push({ name: "(self)", count: null, sum: self, typical: typicalSelf });

  /** @param {Part} part */
  function excess({ sum, typical }) {
    if (typical === null || sum <= typical) return null;
    return element(
      "span",
      { class: sum - typical > length / 10 ? "excess" : "muted" },
      `+${formatDuration(sum - typical)}`,
    );
  }

  /** @type {Column<Part>[]} */
  const columns = [
    { title: "Name", style: "name", cell: ({ name }) => element("span", { title: name }, name) },
    { title: "Count", cell: ({ count }) => (count === null ? null : formatCount(count)) },
    { title: "Sum", cell: ({ sum }) => formatDuration(sum) },
    { title: "Typical", cell: ({ typical }) => (typical === null ? "–" : formatDuration(typical)) },
    { title: "Above", cell: excess },
  ];
  return plainTable(columns, parts);
}
