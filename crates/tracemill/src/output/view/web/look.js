// Chooses the colour and opacity of pieces, as the words of an `ImageData`.

import { palette } from "./palette.js";
import { isIdleKind } from "./piece.js";
import { INSTANTS_LANE } from "./protocol.js";

/** @import { Label } from "./protocol.js" */

/**
 * How a label's pieces look, as pixels without an opacity.
 * @typedef {object} Look
 * @property {number} single
 * @property {number} merged
 * @property {number} thin For a piece that is too small or too faint to be seen in a pale colour.
 * @property {number} opacity Of a piece that is one span.
 * @property {boolean} isIdle
 */

export const OPAQUE = 255;
/** A thread that waits is mostly in a system call, which must not look like work. */
const SYSTEM_CALL_OPACITY = 84;
const BLOCKED_OPACITY = 130;
/** Merged spans stay paler than a single one, however busy they are. */
const MERGED_OPACITY = { least: 72, most: 176 };

/**
 * @param {Label} label
 * @returns {Look}
 */
export function lookOf({ text, kind }) {
  const { tones } = palette;
  const { pixel } = palette.of(text, kind);
  const thin = strengthened(pixel);
  const look = { single: pixel, merged: pixel, thin, opacity: OPAQUE, isIdle: isIdleKind(kind) };
  switch (kind) {
    case "idle":
      return { ...look, merged: tones.unknown.pixel, thin: tones.unknown.pixel, opacity: 0 };
    case "blocked":
      return { ...look, merged: tones.running.pixel, thin: tones.running.pixel, opacity: BLOCKED_OPACITY };
    case "running":
    case "runnable":
      return { ...look, thin: pixel };
    case "instant":
      return { ...look, single: thin, merged: thin };
    case "syscall":
      return { ...look, opacity: SYSTEM_CALL_OPACITY };
    default:
      return look;
  }
}

/**
 * @param {Look} look
 * @param {boolean} isThinAndAlone
 */
export function singlePixel(look, isThinAndAlone) {
  return isThinAndAlone ? look.thin | (OPAQUE << 24) : look.single | (look.opacity << 24);
}

/**
 * @param {Look} look
 * @param {number} busy From 0 to 255.
 * @param {number} lane
 */
export function mergedPixel(look, busy, lane) {
  if (lane === INSTANTS_LANE) return look.merged | (MERGED_OPACITY.most << 24);
  const most = lane >= 0 ? MERGED_OPACITY.most : OPAQUE;
  const opacity = MERGED_OPACITY.least + ((most - MERGED_OPACITY.least) * busy) / 255;
  return (busy < 32 ? look.thin : look.merged) | (opacity << 24);
}

/**
 * A colour that is a quarter of the way to the ink.
 * @param {number} pixel
 */
function strengthened(pixel) {
  return 3 * ((pixel >> 2) & 0x3f3f3f) + ((palette.tones.ink.pixel >> 2) & 0x3f3f3f);
}
