// Says that the timeline has no tracks, that a window has failed, or that a report has merged what is in view.

import { byId, commandLine, element, fill } from "./dom.js";
import { PIECE_SIZE } from "./protocol.js";

/** @import { Timeline } from "./timeline.js" */

/** A merged piece of this many pixels is wide enough that the user will want to see into it. */
const WIDE = 12;

/** @param {Timeline} timeline */
export function showTimelineNotes(timeline) {
  const { store, loader } = timeline;
  const message = byId("no-tracks");
  const coarse = byId("coarse");
  let shownCommand = "";

  timeline.onFrame.push(() => {
    const text = messageFor(timeline);
    message.hidden = !text;
    if (message.textContent !== text) message.textContent = text;
    if (store.source.reader || !loader.isCurrent) return;

    coarse.hidden = !loader.isCoarse || !hasWideMergedPiece(timeline);
    const command = store.commandFor(store.view);
    if (coarse.hidden || command === shownCommand) return;
    shownCommand = command;
    fill(coarse, element("span", {}, "Merged here. For every span:"), commandLine(command));
  });
}

/** @param {Timeline} timeline */
function messageFor({ store, loader, layout }) {
  if (loader.hasFailed) return `This window could not be read. ${loader.failure}`;
  if (layout.tracks.length > 0) return "";
  if (store.rows.length > 0) return `No track matches “${store.search}”.`;
  return store.status.isIndexed || store.status.failure ? "This trace has nothing to draw." : "Reading the trace…";
}

/** @param {Timeline} timeline */
function hasWideMergedPiece({ frame, loader }) {
  if (!frame) return false;
  const leastLength = WIDE / frame.viewport.scale;
  return frame.viewport.lanes.some(({ row, lane }) => {
    const pieces = loader.lane(row, lane)?.pieces ?? [];
    for (let at = 0; at < pieces.length; at += PIECE_SIZE) {
      if (pieces[at + 3] > 1 && pieces[at + 1] >= leastLength) return true;
    }
    return false;
  });
}
