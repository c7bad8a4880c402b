// `globalThis.tracemill`, through which tests and the benchmark move the view and learn what is drawn.

import { placeSteps } from "./paint-overlays.js";
import { countOf, isIdle, readPieces } from "./piece.js";

/** @import { Navigation } from "./navigation.js" */
/** @import { TimeRange } from "./range.js" */
/** @import { Timeline } from "./timeline.js" */
/** @import { Box } from "./viewport.js" */

/** @param {Navigation} navigation */
export function exposeProbe({ store, timeline }) {
  /**
   * Resolves once that window's own answer is on the canvas.
   * @param {bigint | string | number} begin
   * @param {bigint | string | number} end
   * @param {number} [firstRowIndex] Which of the trace's rows to scroll to the top, as far as that is possible.
   */
  function show(begin, end, firstRowIndex) {
    store.setView({ begin: BigInt(begin), end: BigInt(end) });
    if (firstRowIndex !== undefined) {
      const track = timeline.layout.byRow.get(store.rows[Math.min(firstRowIndex, store.rows.length - 1)]?.id);
      if (track) timeline.scrollTo(track.top - timeline.layout.fixedHeight);
    }
    return timeline.painted();
  }

  Object.assign(globalThis, { tracemill: { show, drawn: () => describeFrame(timeline) } });
}

/**
 * What the last frame drew, with times as decimal strings and rectangles in the page's pixels.
 * @param {Timeline} timeline
 */
function describeFrame({ frame, canvas, loader }) {
  if (!frame) return null;
  const { viewport, selected } = frame;
  const corner = canvas.getBoundingClientRect();
  /** @param {Box} box */
  const onPage = (box) => ({ x: corner.x + box.x, y: corner.y + box.y, width: box.width, height: box.height });

  const tracks = viewport.regions
    .flatMap((region) => region.tracks)
    .map(({ track, y }) => ({
      kind: track.kind,
      title: track.title,
      row: track.row?.id ?? null,
      depth: track.depth,
      rect: onPage({ x: 0, y, width: viewport.width, height: track.height }),
    }));

  const pieces = viewport.lanes.flatMap((shown) =>
    readPieces(shown, loader.lane(shown.row, shown.lane)).flatMap((piece) => {
      const extent = viewport.extentOf(piece, 1);
      if (!extent) return [];
      const { row, lane, name, kind, count } = piece;
      const caption = count > 1 ? countOf(lane, count) : name;
      const rect = onPage({ ...extent, y: shown.y, height: shown.height });
      return [{ row, lane, label: name, caption, kind, count, isIdle: isIdle(piece), ...timesOf(piece), rect }];
    }),
  );

  const box = selected && viewport.boxOf(selected);
  return {
    view: timesOf(viewport.view),
    plot: onPage(viewport.plot),
    ticks: frame.axis.ticks.map(({ label }) => label),
    tracks,
    pieces,
    highlight: box && {
      row: selected.row,
      lane: selected.lane,
      label: selected.name,
      ...timesOf(selected),
      rect: onPage(box),
    },
    marks: frame.marks.map(({ mark, x, width }) => ({
      ...mark,
      ...timesOf(mark),
      rect: onPage({ x, y: 0, width, height: viewport.height }),
    })),
    steps: placeSteps(viewport, frame.steps).map(({ step, box }) => ({ ...step, ...timesOf(step), rect: onPage(box) })),
  };
}

/** @param {TimeRange} range */
function timesOf({ begin, end }) {
  return { begin: String(begin), end: String(end) };
}
