// Histograms of a name's durations: a small one for the table, and a large one whose bars lead to spans.

import { button, element } from "./dom.js";
import { formatCount, formatDuration, plural } from "./format.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

/** @import { Bar, SpanPlace, TableRow } from "./protocol.js" */

/** @param {TableRow} row */
export function smallHistogram({ bars }) {
  return element("span", { class: "spark", "aria-hidden": "true" }, ...bars.map((bar) => column(bar, bars)));
}

/**
 * @param {TableRow} row
 * @param {(span: SpanPlace) => void} goTo
 */
export function largeHistogram(row, goTo) {
  const bars = row.bars.map((bar) => {
    const text = `${plural(bar.count, "span")} from ${formatDuration(bar.low)} to ${formatDuration(bar.high)}`;
    const node = button("", () => bar.slowest && goTo(bar.slowest), { "aria-label": text });
    node.disabled = bar.slowest === null;
    node.append(column(bar, row.bars));
    node.addEventListener("pointermove", (event) =>
      showTooltip(event, bar.slowest ? [text, "Click for the slowest of them"] : [text]),
    );
    node.addEventListener("pointerleave", hideTooltip);
    return node;
  });
  const ends = [
    element("span", {}, formatDuration(row.min)),
    element("span", { class: "optional" }, "log scale; heights by square root"),
    element("span", {}, formatDuration(row.max)),
  ];
  const most = formatCount(Math.max(...row.bars.map(({ count }) => count)));
  const caption = `${plural(row.count, "span")}, median ${formatDuration(row.median)}; the highest bar has ${most}`;
  return [
    element("b", { title: row.name }, row.name),
    element("span", { class: "muted" }, caption),
    element("div", { class: "bars" }, ...bars),
    element("div", { class: "ends" }, ...ends),
  ];
}

/**
 * Its height goes with the root of its count, so that a few outliers show beside millions.
 * @param {Bar} bar
 * @param {Bar[]} bars
 */
function column(bar, bars) {
  const most = Math.max(...bars.map(({ count }) => count));
  const node = element("i");
  node.style.height = bar.count > 0 ? `max(2px, ${100 * Math.sqrt(bar.count / most)}%)` : "0";
  return node;
}
