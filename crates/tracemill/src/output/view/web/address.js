// Keeps the view in the address's hash, so that it survives a reload and can be passed on.

import { isSameRange, parseRange, viewable } from "./range.js";

/** @import { TimeRange } from "./range.js" */
/** @import { Place } from "./store.js" */
/** @import { Timeline } from "./timeline.js" */

/** Browsers refuse to change the address much more often. */
const WRITE_INTERVAL_MS = 350;
/** A long name comes back with the span's details. */
const LONGEST_NAME = 200;
const INTEGER = /^-?\d{1,20}$/;

/**
 * Sets the view from the address, and from then on keeps the two alike.
 * @param {Timeline} timeline
 */
export function attachAddress(timeline) {
  const { store } = timeline;
  if (location.hash.length > 1) read(timeline);
  else applyCommandLine(timeline);

  let timer = 0;
  let lastWrite = -Infinity;
  function write() {
    timer = 0;
    lastWrite = performance.now();
    history.replaceState(null, "", `#${hashOf(timeline)}`);
  }
  store.on(["view", "scroll", "tracks", "range", "selected", "tab", "filter"], () => {
    timer ||= setTimeout(write, Math.max(lastWrite + WRITE_INTERVAL_MS - performance.now(), 0));
  });
  addEventListener("hashchange", (event) => read(timeline, new URL(event.newURL).hash));
}

/** @param {Timeline} timeline */
function applyCommandLine({ store }) {
  /** @type {TimeRange | null} */
  let shown = null;
  // A range with no end grows with the index, until the user chooses another.
  function showFirstRange() {
    const { firstRange } = store.overview;
    if (!firstRange) return;
    const range = parseRange(firstRange);
    if (shown && isSameRange(shown, range)) return;
    if (!shown || isSameRange(store.view, viewable(shown))) store.setView(range);
    if (!shown || (store.range && isSameRange(store.range, shown))) store.setRange(range);
    shown = range;
  }
  showFirstRange();
  store.on(["trace"], showFirstRange);
  store.filter = store.overview.firstFilter;
  store.emit("filter");
}

/** @param {Timeline} timeline */
function hashOf({ store, scrollPlace }) {
  const { view, range, selected } = store;
  const fields = new URLSearchParams();
  if (!store.isFollowing || store.status.isIndexed) {
    fields.set("begin", String(view.begin));
    fields.set("end", String(view.end));
  }
  if (range) fields.set("range", `${range.begin},${range.end}`);
  if (selected) {
    fields.set("span", [selected.row, selected.lane, selected.begin, selected.end].join());
    fields.set("kind", selected.kind);
    fields.set("name", selected.name.slice(0, LONGEST_NAME));
  }
  if (scrollPlace) fields.set("top", `${scrollPlace.offset},${scrollPlace.key}`);
  if (store.pins.size > 0) fields.set("pins", [...store.pins].join());
  if (store.expanded.size > 0) fields.set("expanded", [...store.expanded].join());
  for (const key of store.toggled) fields.append("fold", key);
  if (store.search) fields.set("search", store.search);
  if (store.sort !== "default") fields.set("sort", store.sort);
  if (store.tab) fields.set("tab", store.tab);
  if (store.filter) fields.set("filter", store.filter);
  return fields.toString().replaceAll("%2C", ",").replaceAll("%3A", ":");
}

/**
 * What is missing or makes no sense is taken as its default.
 * @param {Timeline} timeline
 * @param {string} hash
 */
function read(timeline, hash = location.hash) {
  const { store } = timeline;
  const fields = new URLSearchParams(hash.slice(1));
  /** @param {string} name */
  const list = (name) => (fields.get(name) ?? "").split(",");
  /** @param {string} name */
  const ids = (name) =>
    new Set(
      list(name)
        .filter((id) => INTEGER.test(id))
        .map(Number),
    );

  const view = rangeOf([...list("begin"), ...list("end")]);
  if (view) store.setView(view);
  else store.showAll();
  store.setRange(rangeOf(list("range")));
  store.select(placeOf(list("span"), fields));
  store.pins = ids("pins");
  store.expanded = ids("expanded");
  store.toggled = new Set(fields.getAll("fold"));
  store.search = fields.get("search") ?? "";
  store.sort = fields.get("sort") === "activity" ? "activity" : "default";
  store.filter = fields.get("filter") ?? "";
  store.tab = fields.get("tab") ?? "";
  store.emit("tracks", "filter", "tab");

  const [offset, ...key] = list("top");
  timeline.scrollToPlace(INTEGER.test(offset) ? { key: key.join(), offset: Number(offset) } : null);
}

/**
 * @param {string[]} texts
 * @returns {TimeRange | null}
 */
function rangeOf([begin = "", end = ""]) {
  if (!INTEGER.test(begin) || !INTEGER.test(end)) return null;
  const range = parseRange({ begin, end });
  return range.begin <= range.end ? range : null;
}

/**
 * @param {string[]} texts
 * @param {URLSearchParams} fields
 * @returns {Place | null}
 */
function placeOf([row, lane = "", ...times], fields) {
  const range = rangeOf(times);
  if (!range || !INTEGER.test(row) || !INTEGER.test(lane) || Number(lane) > 1000) return null;
  return {
    row: Number(row),
    lane: Number(lane),
    ...range,
    name: fields.get("name") ?? "",
    kind: fields.get("kind") ?? "",
  };
}
