// The source that asks the server of `tracemill view`.

import { Unreachable, laneKey } from "./source.js";

/** @import { Row } from "./protocol.js" */
/** @import { TimeRange } from "./range.js" */
/** @import { LaneRange, Source } from "./source.js" */

/** @typedef {Record<string, string | number | bigint>} Query */

/** @returns {Source} */
export function serverSource() {
  return {
    status: () => ask("status", {}),
    overview: () => ask("overview", {}),
    rows: allRows,
    window({ view, cells, lanes }, signal) {
      const names = lanes.map(({ row, lane }) => laneKey(row, lane));
      return ask("window", { ...timesOf(view), cells, lanes: names.join(",") }, signal);
    },
    figures: (range, signal) => ask("figures", timesOf(range), signal),
    reader: {
      span: (place, signal) => ask("span", placeOf(place), signal),
      explain: (place, signal) => ask("explain", placeOf(place), signal),
      events: ({ direction, count, where, start }, signal) =>
        ask("events", { direction, count, where, ...start }, signal),
      async export(to, range, signal) {
        const response = await request("export", { to, ...timesOf(range) }, signal);
        const disposition = response.headers.get("Content-Disposition") ?? "";
        const name = /filename="?([^";]+)/.exec(disposition)?.[1] ?? `trace.${to}`;
        return new File([await response.blob()], name);
      },
    },
  };
}

async function allRows() {
  /** @type {Row[][]} */
  const pages = [];
  /** @type {number | null} */
  let from = 0;
  while (from !== null) {
    /** @type {{rows: Row[], next: number | null}} */
    const page = await ask("rows", { from });
    pages.push(page.rows);
    from = page.next;
  }
  return pages.flat();
}

/** @param {TimeRange} range */
function timesOf(range) {
  return { begin: range.begin, end: range.end };
}

/** @param {LaneRange} place */
function placeOf(place) {
  return { row: place.row, lane: place.lane, ...timesOf(place) };
}

/**
 * @template Answer
 * @param {string} name
 * @param {Query} query
 * @param {AbortSignal} [signal]
 * @returns {Promise<Answer>}
 */
async function ask(name, query, signal) {
  const response = await request(name, query, signal);
  const answer = await response.json();
  signal?.throwIfAborted();
  return answer;
}

/**
 * @param {string} name
 * @param {Query} query
 * @param {AbortSignal} [signal]
 */
async function request(name, query, signal) {
  const parts = Object.entries(query).map(([key, value]) => `${key}=${encodeURIComponent(String(value))}`);
  const address = parts.length > 0 ? `api/${name}?${parts.join("&")}` : `api/${name}`;
  let response;
  try {
    response = await fetch(address, { signal, cache: "no-store" });
  } catch (error) {
    throw signal?.aborted ? error : new Unreachable();
  }
  if (response.ok) return response;
  const refusal = await response.json().catch(() => null);
  throw new Error(refusal?.error ?? `The server answered with status ${response.status}.`);
}
