// Ranges of time. Their ends are BigInts, since a double cannot hold a date to the nanosecond.

/** @typedef {{begin: bigint, end: bigint}} TimeRange */

/** How many nanoseconds the deepest zoom shows. */
const SHORTEST_VIEW = 4n;
/** How much is shown on each side of something that has no length. */
const MARGIN_OF_A_MOMENT = 50n;

/**
 * @param {{begin: string, end: string}} times
 * @returns {TimeRange}
 */
export function parseRange(times) {
  return { begin: BigInt(times.begin), end: BigInt(times.end) };
}

/** @param {TimeRange} range */
export function lengthOf(range) {
  return Number(range.end - range.begin);
}

/** @param {TimeRange} range */
export function middleOf(range) {
  return (range.begin + range.end) / 2n;
}

/** @param {number} nanos */
export function toNanos(nanos) {
  return BigInt(Math.round(nanos));
}

/**
 * @param {TimeRange} one
 * @param {TimeRange} other
 */
export function isSameRange(one, other) {
  return one.begin === other.begin && one.end === other.end;
}

/**
 * @param {TimeRange} one
 * @param {TimeRange} other
 */
export function overlaps(one, other) {
  return one.begin <= other.end && other.begin <= one.end;
}

/**
 * @param {TimeRange} range
 * @param {bigint} time
 */
export function contains(range, time) {
  return range.begin <= time && time <= range.end;
}

/**
 * @param {bigint} one
 * @param {bigint} other
 * @returns {TimeRange}
 */
export function between(one, other) {
  return one <= other ? { begin: one, end: other } : { begin: other, end: one };
}

/**
 * The shortest range that covers them all.
 * @param {TimeRange[]} ranges At least one.
 * @returns {TimeRange}
 */
export function hullOf(ranges) {
  let { begin, end } = ranges[0];
  for (const range of ranges) {
    if (range.begin < begin) begin = range.begin;
    if (range.end > end) end = range.end;
  }
  return { begin, end };
}

/**
 * The time at a share of a range, from 0 to 1.
 * @param {TimeRange} range
 * @param {number} share
 */
export function timeAt(range, share) {
  if (share >= 1) return range.end;
  return range.begin + toNanos(lengthOf(range) * Math.max(share, 0));
}

/**
 * @param {TimeRange} range
 * @param {bigint} nanos
 * @returns {TimeRange}
 */
export function shifted(range, nanos) {
  return { begin: range.begin + nanos, end: range.end + nanos };
}

/**
 * A range that is long enough to be a view.
 * @param {TimeRange} range
 * @returns {TimeRange}
 */
export function viewable(range) {
  if (range.end - range.begin >= SHORTEST_VIEW) return range;
  return { begin: range.begin, end: range.begin + SHORTEST_VIEW };
}

/**
 * A view that is `factor` times as long, in which the time at `share` stays in its place.
 * @param {TimeRange} view
 * @param {number} factor
 * @param {number} share
 * @returns {TimeRange}
 */
export function zoomed(view, factor, share) {
  const before = view.end - view.begin;
  let after = toNanos(Number(before) * factor);
  // A small step must not be rounded away when only a few nanoseconds are shown.
  if (after === before) after += BigInt(Math.sign(factor - 1));
  if (after < SHORTEST_VIEW) after = SHORTEST_VIEW;
  const begin = view.begin + toNanos(Number(before - after) * share);
  return { begin, end: begin + after };
}

/**
 * A view that shows a range clearly, with some of what is around it.
 * @param {TimeRange} range
 * @returns {TimeRange}
 */
export function framed(range) {
  const length = range.end - range.begin;
  const margin = length === 0n ? MARGIN_OF_A_MOMENT : length / 4n + 2n;
  return { begin: range.begin - margin, end: range.end + margin };
}

/**
 * A view that is moved, and if need be shortened, to lie within the bounds.
 * @param {TimeRange} view
 * @param {TimeRange} bounds
 * @returns {TimeRange}
 */
export function confined(view, bounds) {
  if (view.end - view.begin >= bounds.end - bounds.begin) return bounds;
  if (view.begin < bounds.begin) return shifted(view, bounds.begin - view.begin);
  if (view.end > bounds.end) return shifted(view, bounds.end - view.end);
  return view;
}

/**
 * @param {number} value
 * @param {number} least
 * @param {number} most
 */
export function clamp(value, least, most) {
  return Math.max(least, Math.min(most, value));
}

/**
 * The first index below `length` that passes a test which fails up to some index and passes from there on, or `length`.
 * @param {number} length
 * @param {(index: number) => boolean} passes
 */
export function bisect(length, passes) {
  let low = 0;
  let high = length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (passes(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}
