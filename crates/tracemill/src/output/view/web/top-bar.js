// The top bar: the trace's name and key figures, the progress of indexing, and the controls.

import { byId, element, fill, typedById } from "./dom.js";
import { formatCount, formatDuration } from "./format.js";
import { palette } from "./palette.js";
import { lengthOf, parseRange } from "./range.js";

/** @import { Navigation } from "./navigation.js" */
/** @import { Store } from "./store.js" */

/** @param {Navigation} navigation */
export function attachTopBar(navigation) {
  const { store, timeline } = navigation;
  store.on(["trace"], () => showFigures(store));
  store.on(["status"], () => showProgress(store));
  showFigures(store);
  showProgress(store);

  const search = typedById("search", HTMLInputElement);
  const sort = typedById("sort", HTMLSelectElement);
  function rearrange() {
    store.search = search.value;
    store.sort = sort.value === "activity" ? "activity" : "default";
    store.emit("tracks");
    timeline.scrollTo(0);
  }
  search.addEventListener("input", rearrange);
  sort.addEventListener("change", rearrange);
  search.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    const first = timeline.layout.tracks.find((track) => track.row && !store.pins.has(track.row.id));
    if (first?.row) navigation.goToRow(first.row.id);
    timeline.canvas.focus();
  });
  store.on(["tracks"], () => {
    if (search.value !== store.search) search.value = store.search;
    if (sort.value !== store.sort) sort.value = store.sort;
  });

  byId("zoom-in").addEventListener("click", () => navigation.zoom(0.5));
  byId("zoom-out").addEventListener("click", () => navigation.zoom(2));
  byId("zoom-all").addEventListener("click", () => store.showAll());
  byId("help").addEventListener("click", () => typedById("help-dialog", HTMLDialogElement).showModal());

  function changeTheme() {
    palette.refresh();
    store.emit("theme");
  }
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", changeTheme);
  byId("theme").addEventListener("click", () => {
    document.documentElement.style.colorScheme = palette.isDark ? "light" : "dark";
    changeTheme();
  });
}

/** @param {Store} store */
function showFigures({ overview, source }) {
  document.title = `${overview.title} · tracemill ${source.reader ? "view" : "report"}`;
  byId("title").textContent = overview.title;
  byId("title").title = overview.title;
  const duration = element("li", {}, element("b", {}, formatDuration(lengthOf(parseRange(overview)))));
  fill(
    byId("key-figures"),
    figure(overview.events, "event", "", ""),
    duration,
    overview.lostEvents > 0 ? figure(overview.lostEvents, "event", " lost", "loss") : null,
    overview.lostPackets > 0 ? figure(overview.lostPackets, "packet", " lost", "loss") : null,
    overview.damagedPlaces > 0 ? figure(overview.damagedPlaces, "damaged place", "", "damage") : null,
  );

  const partial = byId("partial");
  partial.hidden = overview.selection === null;
  fill(
    partial,
    element("b", {}, "This report is of a selection, not the whole trace: "),
    element("code", {}, overview.selection),
  );
}

/**
 * @param {number} count
 * @param {string} noun
 * @param {string} rest
 * @param {string} tone
 */
function figure(count, noun, rest, tone) {
  return element(
    "li",
    { class: tone },
    element("b", {}, formatCount(count)),
    ` ${noun}${count === 1 ? "" : "s"}${rest}`,
  );
}

/** @param {Store} store */
function showProgress({ status }) {
  byId("indexing").hidden = status.isIndexed || status.failure !== null;
  typedById("progress", HTMLProgressElement).value = status.progress;
  byId("progress-text").textContent = `Indexing, ${Math.floor(100 * status.progress)}%`;
}
