// Paints one frame of the timeline, from the back to the front.

import { axisOf } from "./axis.js";
import { within } from "./canvas.js";
import { paintHatch, placeMarks } from "./marks.js";
import { paintCounter } from "./paint-counter.js";
import { paintArrows, paintEvent, paintFocus, paintRange, paintSelected, paintSteps } from "./paint-overlays.js";
import { paintHeader, paintRowName } from "./paint-tracks.js";
import { palette } from "./palette.js";
import { COUNTER_LANE } from "./protocol.js";

/** @import { Axis } from "./axis.js" */
/** @import { Pen } from "./canvas.js" */
/** @import { ShownMark } from "./marks.js" */
/** @import { LanePainter } from "./paint-lanes.js" */
/** @import { Piece } from "./piece.js" */
/** @import { Place, Store, TimedStep } from "./store.js" */
/** @import { Region, Viewport } from "./viewport.js" */
/** @import { WindowLoader } from "./window-loader.js" */

/**
 * The keyboard's place: a track's key, one of its lanes, and a piece of that.
 * @typedef {{key: string, lane: number, piece: Piece | null}} Cursor
 */

/**
 * What a frame has drawn.
 * @typedef {{viewport: Viewport, axis: Axis, marks: ShownMark[], selected: Place | null, steps: TimedStep[]}} Frame
 */

/**
 * What a frame is drawn from.
 * @typedef {object} Scene
 * @property {Store} store
 * @property {Viewport} viewport
 * @property {WindowLoader} loader
 * @property {LanePainter} painter
 * @property {Cursor | null} cursor
 * @property {boolean} showsFocus
 * @property {string} hoveredKey
 */

/**
 * @param {Pen} pen
 * @param {Scene} scene
 * @returns {Frame}
 */
export function paintFrame(pen, scene) {
  const { store, viewport, loader, cursor } = scene;
  const { tones } = palette;
  const axis = axisOf(viewport, store.bounds.begin);
  const marks = placeMarks(viewport, store.marks);

  pen.fillStyle = tones.paper.css;
  pen.fillRect(0, 0, viewport.width, viewport.height);
  pen.fillStyle = tones.grid.css;
  for (const { x } of axis.ticks) pen.fillRect(x, 0, 1, viewport.height);
  pen.fillStyle = tones.line.css;
  pen.fillRect(viewport.left - 1, 0, 1, viewport.height);
  for (const region of viewport.regions) within(pen, region.box, () => paintRegion(pen, scene, region));

  within(pen, viewport.plot, () => {
    paintHatch(pen, marks, Math.min(viewport.height, viewport.layout.height));
    if (store.range) paintRange(pen, viewport, store.range, viewport.height);
    paintArrows(pen, viewport, loader.arrows, store.selected);
    paintSteps(pen, viewport, store.steps);
    if (store.event) paintEvent(pen, viewport, store.event);
    if (store.selected) paintSelected(pen, viewport, store.selected);
    const focus =
      scene.showsFocus && cursor && viewport.boxOf(cursor.piece ?? { ...viewport.view, ...laneOf(scene, cursor) });
    if (focus) paintFocus(pen, focus);
  });

  if (viewport.layout.fixedHeight > 0) {
    pen.fillStyle = tones.unknown.css;
    pen.fillRect(0, viewport.layout.fixedHeight - 1, viewport.width, 1);
  }
  return { viewport, axis, marks, selected: store.selected, steps: store.steps };
}

/**
 * @param {Pen} pen
 * @param {Scene} scene
 * @param {Region} region
 */
function paintRegion(pen, { store, viewport, loader, painter, cursor, hoveredKey }, region) {
  for (const shown of region.tracks) {
    const hasCursor = shown.track.key === cursor?.key;
    if (shown.track.row) {
      paintRowName(pen, viewport, shown, store, { hasCursor, isHovered: shown.track.key === hoveredKey });
    } else paintHeader(pen, viewport, shown, hasCursor);
  }
  within(pen, viewport.plot, () => {
    painter.paint(pen, viewport, region.lanes, loader);
    for (const shown of region.lanes) {
      const loaded = shown.lane === COUNTER_LANE && loader.lane(shown.row, shown.lane);
      if (loaded) paintCounter(pen, viewport, shown, loaded);
    }
  });
}

/**
 * @param {Scene} scene
 * @param {Cursor} cursor
 */
function laneOf({ viewport }, cursor) {
  return { row: viewport.layout.find(cursor.key)?.row?.id ?? -1, lane: cursor.lane };
}
