// The Summary tab: the trace's figures, what was found wrong with it, and what a report leaves out.

import { aside, commandLine, element, fill, link, meter, pairs, section } from "./dom.js";
import { formatCount, formatDuration, formatTime } from "./format.js";
import { framed, lengthOf, parseRange } from "./range.js";
import { Table, plainTable } from "./table.js";

/** @import { Tab } from "./panel.js" */
/** @import { Overview } from "./protocol.js" */
/** @import { Store, TimedMark } from "./store.js" */
/** @import { Column } from "./table.js" */

/**
 * @param {Store} store
 * @returns {Tab}
 */
export function summaryTab(store) {
  const body = element("div", { class: "scroller" });
  let isShown = false;
  /** @type {Overview | null} */
  let drawn = null;

  function render() {
    const { overview } = store;
    if (!isShown || overview === drawn) return;
    drawn = overview;
    const left = element("div", { class: "stack" }, findings(store), about(store), limits(store));
    const right = [marks(store), commonest(overview)].filter((part) => part !== null);
    const cards = element(
      "div",
      { class: "cards" },
      left,
      right.length > 0 ? element("div", { class: "stack" }, ...right) : null,
    );
    fill(body, tiles(overview), cards);
  }
  store.on(["trace"], render);

  return {
    id: "summary",
    title: "Summary",
    content: [body],
    setShown(shown) {
      isShown = shown;
      render();
    },
  };
}

/** @param {Overview} overview */
function tiles(overview) {
  /**
   * @param {string} title
   * @param {string} value
   * @param {string} tone For a value that is not 0.
   */
  function tile(title, value, tone = "") {
    return element("div", {}, element("dt", {}, title), element("dd", { class: value === "0" ? "" : tone }, value));
  }
  return element(
    "dl",
    { class: "tiles" },
    tile("Events", formatCount(overview.events)),
    tile("Duration", formatDuration(lengthOf(parseRange(overview)))),
    tile("Spans", formatCount(overview.spans)),
    tile("Unmatched halves", formatCount(overview.unmatched)),
    tile("Lost events", formatCount(overview.lostEvents), "loss"),
    tile("Lost packets", formatCount(overview.lostPackets), "loss"),
    tile("Damaged places", formatCount(overview.damagedPlaces), "damage"),
  );
}

/** @param {Store} store */
function findings({ overview, status }) {
  const isSound = overview.lostEvents + overview.lostPackets + overview.damagedPlaces === 0;
  const verdict = status.isIndexed
    ? "No loss or damage: every event that the tracer wrote was read."
    : "No loss or damage so far.";
  const notes = overview.notes.map(({ kind, text }) => element("li", { class: kind }, text));
  const list = element("ul", { id: "findings", class: "notes" }, isSound ? element("li", {}, verdict) : null, ...notes);
  return section("Findings", list);
}

/** @param {Store} store */
function about({ overview }) {
  const { begin, end } = parseRange(overview);
  return section(
    "Trace",
    pairs([
      ["Formats", overview.formats.join(", ")],
      ["Streams", formatCount(overview.streams)],
      ["Begins at", formatTime(begin)],
      ["Ends at", formatTime(end)],
      ["Opens with", commandLine(overview.command)],
    ]),
  );
}

/** @param {Store} store */
function limits({ overview, source }) {
  if (source.reader && overview.limits.length === 0) return null;
  const items = overview.limits.map((text) => element("li", {}, text));
  const list = element("ul", { id: "limits", class: "notes" }, ...items);
  return section(
    "What is merged or left out",
    items.length > 0 ? list : aside("Nothing: every span is drawn as it is."),
  );
}

/** @param {Store} store */
function marks(store) {
  if (store.marks.length === 0) return null;
  /** @type {Column<TimedMark>[]} */
  const columns = [
    {
      title: "Missing",
      style: "text",
      cell: (mark) => link(mark.label, () => store.moveView(framed(mark))),
      key: (mark) => mark.events || mark.packets || mark.bytes,
    },
    {
      title: "From the start",
      cell: (mark) =>
        mark.isPlaced ? formatDuration(Math.max(Number(mark.begin - store.bounds.begin), 0)) : "unknown",
      key: (mark) => Number(mark.begin - store.bounds.begin),
    },
    { title: "Within", cell: (mark) => formatDuration(lengthOf(mark)), key: lengthOf },
    { title: "Where and why", style: "name", cell: (mark) => element("span", { title: mark.text }, mark.text) },
  ];
  const table = new Table(columns, "Missing");
  table.element.id = "marks";
  table.show([{ title: "", items: store.marks }]);
  return section(`Marks (${formatCount(store.marks.length)})`, table.element);
}

/** @param {Overview} overview */
function commonest({ commonest }) {
  if (commonest.length === 0) return null;
  /** @type {Column<Overview["commonest"][number]>[]} */
  const columns = [
    { title: "Event", style: "name", cell: ({ name }) => element("span", { title: name }, name) },
    { title: "Count", cell: ({ count }) => formatCount(count) },
    { title: "", cell: ({ count }) => meter([{ tone: "share", share: count / commonest[0].count }]) },
  ];
  return section("Commonest events", plainTable(columns, commonest));
}
