// Watches the server: it fetches the trace anew as the index grows, and says when indexing fails or the server ends.

import { byId, element, fill } from "./dom.js";
import { messageOf } from "./format.js";
import { Unreachable } from "./source.js";

/** @import { Source } from "./source.js" */
/** @import { Timeline } from "./timeline.js" */

const POLL_WHILE_INDEXING_MS = 200;
const POLL_MS = 2000;
/** With more rows than this, they are fetched at most once in `MANY_ROWS_INTERVAL_MS` while the index grows. */
const MANY_ROWS = 1000;
const MANY_ROWS_INTERVAL_MS = 1000;

/**
 * It asks again if the index turns out to be damaged, and is made anew.
 * @param {Source} source
 */
export async function firstAnswers(source) {
  for (;;) {
    // The status comes first, so that the other answers are at least as new as its revision.
    const status = await source.status();
    try {
      const [overview, rows] = await Promise.all([source.overview(), source.rows()]);
      return { status, overview, rows };
    } catch (error) {
      const now = await source.status();
      if (now.failure !== null) throw new Error(now.failure, { cause: error });
      if (now.isIndexed && now.revision === status.revision) throw error;
      await pause(POLL_WHILE_INDEXING_MS);
    }
  }
}

/** @param {Timeline} timeline */
export async function watchServer(timeline) {
  const { store } = timeline;
  const { source } = store;
  let rowsRevision = store.status.revision;
  let rowsFetchedAt = performance.now();
  let isAnswering = true;

  async function poll() {
    const status = await source.status();
    const mayFetchRows =
      status.isIndexed || store.rows.length < MANY_ROWS || performance.now() - rowsFetchedAt >= MANY_ROWS_INTERVAL_MS;
    const fetchesRows = status.revision !== rowsRevision && mayFetchRows;
    const isAsBefore = status.revision === store.status.revision && status.isIndexed === store.status.isIndexed;
    if ((isAsBefore && !fetchesRows) || status.failure !== null) {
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
    const { isIndexed, hasChanged, failure } = store.status;
    if (failure !== null) {
      showBanner("Indexing has failed, and the server ends.", failure);
      return;
    }
    if (isAnswering && hasChanged) showBanner("The trace has changed.", `To see it, run: ${store.overview.command}`);
    else if (isAnswering) byId("banner").hidden = true;
    const isGrowing = isAnswering && !isIndexed;
    // Each part is drawn before the next is fetched. A failure to draw shows in the timeline's notes.
    if (isGrowing) await timeline.painted().catch(() => {});
    await pause(isGrowing ? POLL_WHILE_INDEXING_MS : POLL_MS);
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

/** @param {number} milliseconds */
function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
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
