// Chooses the time axis's ticks and their labels.

import { formatExact } from "./format.js";
import { lengthOf } from "./range.js";

/** @import { Viewport } from "./viewport.js" */

/**
 * @typedef {object} Axis
 * @property {bigint} base What the labels count from, as an offset from the trace's beginning.
 * @property {{x: number, label: string}[]} ticks
 */

const SECOND = 1_000_000_000n;
const MINUTE = 60n * SECOND;
const HOUR = 60n * MINUTE;
const DAY = 24n * HOUR;
const YEAR = 365n * DAY;
const DECIMAL = [1n, 2n, 5n, 10n, 20n, 50n, 100n, 200n, 500n];

/** Each unit, with the multiples of it that ticks may be apart. */
const UNITS = [
  { size: 1n, multiples: DECIMAL },
  { size: 1_000n, multiples: DECIMAL },
  { size: 1_000_000n, multiples: DECIMAL },
  { size: SECOND, multiples: [1n, 2n, 5n, 10n, 30n] },
  { size: MINUTE, multiples: [1n, 2n, 5n, 10n, 30n] },
  { size: HOUR, multiples: [1n, 2n, 6n, 12n] },
  { size: DAY, multiples: [1n, 2n, 5n, 10n, 20n, 73n] },
  { size: YEAR, multiples: DECIMAL },
];
const STEPS = UNITS.flatMap(({ size, multiples }) => multiples.map((multiple) => size * multiple));

const LEAST_SPACING = 84;
/** Labels count from a base once they would be longer than this. */
const LONGEST_LABEL = 9;
const MOST_TICKS = 100;

/**
 * @param {Viewport} viewport
 * @param {bigint} origin The trace's beginning.
 * @returns {Axis}
 */
export function axisOf(viewport, origin) {
  const { view } = viewport;
  const step = STEPS.find((step) => Number(step) * viewport.scale >= LEAST_SPACING) ?? STEPS[STEPS.length - 1];
  const begin = view.begin - origin;

  let base = 0n;
  if (formatExact(roundDown(begin, step * 10n) + step * 9n).length > LONGEST_LABEL && begin >= step * 10n) {
    const unit = UNITS.find(({ size }) => size > step && Number(size) * 2 > lengthOf(view));
    base = roundDown(begin, unit?.size ?? YEAR);
  }

  const ticks = [];
  let offset = roundDown(begin - base + step - 1n, step);
  while (origin + base + offset <= view.end && ticks.length < MOST_TICKS) {
    ticks.push({
      x: Math.round(viewport.xOf(origin + base + offset)),
      label: (base === 0n ? "" : "+") + formatExact(offset),
    });
    offset += step;
  }
  return { base, ticks };
}

/**
 * @param {bigint} value
 * @param {bigint} step
 */
function roundDown(value, step) {
  return value - (((value % step) + step) % step);
}
