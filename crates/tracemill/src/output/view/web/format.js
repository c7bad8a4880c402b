// Writes counts, durations and times as people read them.

const SECOND = 1_000_000_000n;
const COUNTS = new Intl.NumberFormat("en-US");
const COMPACT = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });
const VALUES = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 16 });

const CALENDAR_UNITS = [
  { size: 365n * 86_400n * SECOND, name: "y" },
  { size: 86_400n * SECOND, name: "d" },
  { size: 3_600n * SECOND, name: "h" },
  { size: 60n * SECOND, name: "min" },
];
const NANOSECOND = { size: 1n, name: "ns" };
const DECIMAL_UNITS = [
  { size: SECOND, name: "s" },
  { size: 1_000_000n, name: "ms" },
  { size: 1_000n, name: "µs" },
];

/** @param {number} number */
export function formatCount(number) {
  return COUNTS.format(number);
}

/**
 * Such as "1.23M".
 * @param {number} number
 */
export function formatCompact(number) {
  return COMPACT.format(number);
}

/**
 * A counter's value.
 * @param {number} number
 */
export function formatValue(number) {
  return Math.abs(number) > Number.MAX_SAFE_INTEGER ? number.toExponential(9) : VALUES.format(number);
}

/**
 * Such as "1 span" and "23 spans".
 * @param {number} number
 * @param {string} noun
 */
export function plural(number, noun) {
  return `${formatCount(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {number} share From 0 to 1. */
export function formatPercent(share) {
  return `${(100 * share).toFixed(share < 0.0995 ? 1 : 0)}%`;
}

/**
 * To three digits, such as "38.1 ms".
 * @param {number} nanos
 */
export function formatDuration(nanos) {
  const units = nanos >= 1000e9 ? CALENDAR_UNITS : DECIMAL_UNITS;
  const unit = units.find(({ size }) => nanos >= 0.9995 * Number(size));
  if (!unit) return `${Math.round(nanos)} ns`;
  const number = nanos / Number(unit.size);
  let decimals = 2;
  if (number >= 9.995) decimals = 1;
  if (number >= 99.95) decimals = 0;
  return `${number.toFixed(decimals)} ${unit.name}`;
}

/**
 * With every digit that is not a trailing zero, such as "1.25 ms" or "2 h 5 min 0.5 s".
 * @param {bigint} nanos
 * @returns {string}
 */
export function formatExact(nanos) {
  if (nanos < 0n) return `−${formatExact(-nanos)}`;
  if (nanos === 0n) return "0";
  const parts = [];
  let rest = nanos;
  for (const { size, name } of CALENDAR_UNITS) {
    if (rest >= size) parts.push(`${rest / size} ${name}`);
    rest %= size;
  }
  if (rest > 0n) {
    const unit = DECIMAL_UNITS.find(({ size }) => nanos >= size) ?? NANOSECOND;
    const digits = String(unit.size).length - 1;
    const fraction = String(rest % unit.size)
      .padStart(digits, "0")
      .replace(/0+$/, "");
    parts.push(`${rest / unit.size}${fraction ? "." : ""}${fraction} ${unit.name}`);
  }
  return parts.join(" ");
}

/**
 * Seconds from the clock's origin, as the command line writes and reads them.
 * @param {bigint} time
 * @returns {string}
 */
export function formatTime(time) {
  if (time < 0n) return `-${formatTime(-time)}`;
  return `${time / SECOND}.${String(time % SECOND).padStart(9, "0")}`;
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
