// Chooses the colour and opacity of pieces, as the words of an `ImageData`.

import { palette } from "./palette.js";
import { isIdleKind } from "./piece.js";
import { STATES_LANE } from "./protocol.js";

/** @import { Label } from "./protocol.js" */

/**
 * How a label's pieces look, as pixels without an opacity.
 * @typedef {object} Look
 * @property {number} single
 * @property {number} merged
 * @property {number} thin For a piece that is too thin to be seen in a pale colour.
 * @property {number} opacity Of a piece that is one span.
 * @property {boolean} isIdle
 */

export const OPAQUE = 255;
/** A thread that waits is mostly in a system call, which must not look like work. */
const SYSTEM_CALL_OPACITY = 84;
const BLOCKED_OPACITY = 130;
/** Merged spans stay paler than a single one, however busy they are. */
const MERGED_OPACITY = 184;
/** Of the part of merged spans that is not busy, and of merged states that are not busy at all. */
const FAINT_OPACITY = 56;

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
      return { ...look, merged: tones.running.pixel, opacity: BLOCKED_OPACITY };
    case "instant":
      return { ...look, single: thin, merged: thin };
    case "syscall":
      return { ...look, opacity: SYSTEM_CALL_OPACITY };
    default:
      return look;
  }
}

/** @param {Look} look */
export function singlePixel(look) {
  return look.single | (look.opacity << 24);
}

/**
 * For a piece of one pixel with nothing beside it.
 * @param {Look} look
 */
export function hairlinePixel(look) {
  return look.thin | (OPAQUE << 24);
}

/**
 * @param {Look} look
 * @param {number} busy From 0 to 255.
 * @param {number} lane
 */
export function mergedPixel(look, busy, lane) {
  // The band of states is too thin to show a share by its height.
  const opacity = lane === STATES_LANE ? FAINT_OPACITY + ((OPAQUE - FAINT_OPACITY) * busy) / 255 : MERGED_OPACITY;
  return look.merged | (opacity << 24);
}

/** @param {number} pixel */
export function faint(pixel) {
  return (pixel & 0xffffff) | (FAINT_OPACITY << 24);
}

/**
 * A colour that is a quarter of the way to the ink.
 * @param {number} pixel
 */
function strengthened(pixel) {
  return 3 * ((pixel >> 2) & 0x3f3f3f) + ((palette.tones.ink.pixel >> 2) & 0x3f3f3f);
}
