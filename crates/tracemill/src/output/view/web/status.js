// Watches the server: it fetches the trace anew as the index grows, and says when indexing fails or the server ends.

import { byId, element, fill } from "./dom.js";
import { messageOf } from "./format.js";
import { Unreachable } from "./source.js";

/** @import { Timeline } from "./timeline.js" */

const POLL_WHILE_INDEXING_MS = 200;
const POLL_MS = 2000;
/** With more rows than this, they are fetched at most once in `MANY_ROWS_INTERVAL_MS` while the index grows. */
const MANY_ROWS = 1000;
const MANY_ROWS_INTERVAL_MS = 1000;

/** @param {Timeline} timeline */
export async function watchServer(timeline) {
  const { store } = timeline;
  const { source } = store;
  let rowsRevision = store.status.revision;
  let rowsFetchedAt = performance.now();
  let isAnswering = true;

  async function poll() {
    const status = await source.status();
    const isFinal = status.isIndexed || status.failure !== null;
    const mayFetchRows =
      isFinal || store.rows.length < MANY_ROWS || performance.now() - rowsFetchedAt >= MANY_ROWS_INTERVAL_MS;
    const fetchesRows = status.revision !== rowsRevision && mayFetchRows;
    if (status.revision === store.status.revision && status.isIndexed === store.status.isIndexed && !fetchesRows) {
      store.status = status;
      store.emit("status");
      return;
    }
    const [overview, rows] = await Promise.all([source.overview(), fetchesRows ? source.rows() : store.rows]);
    if (fetchesRows) {
      rowsRevision = status.revision;
      rowsFetchedAt = performance.now();
    }
    store.setTrace(status, overview, rows);
  }

  for (;;) {
    const { isIndexed, failure } = store.status;
    if (isAnswering && failure !== null) showBanner("Indexing has failed. Only the part before is shown.", failure);
    else if (isAnswering) byId("banner").hidden = true;
    const isGrowing = isAnswering && !isIndexed && failure === null;
    // Each part is drawn before the next is fetched. A failure to draw shows in the timeline's notes.
    if (isGrowing) await timeline.painted().catch(() => {});
    await new Promise((resolve) => setTimeout(resolve, isGrowing ? POLL_WHILE_INDEXING_MS : POLL_MS));
    try {
      await poll();
      isAnswering = true;
    } catch (error) {
      if (isAnswering) showFailure(error, store.overview.command);
      isAnswering = false;
    }
  }
}

/**
 * @param {unknown} error
 * @param {string} command The one that starts the server again.
 */
export function showFailure(error, command) {
  if (error instanceof Unreachable) {
    showBanner("The server has ended.", `Nothing more can be read. To go on, run: ${command}`);
  } else {
    showBanner("The trace cannot be shown.", messageOf(error));
  }
}

/**
 * @param {string} title
 * @param {string} text
 */
function showBanner(title, text) {
  const banner = byId("banner");
  if (banner.textContent !== `${title} ${text}`) fill(banner, element("b", {}, title), ` ${text}`);
  banner.hidden = false;
}
