// The colours of the present theme, in the forms that canvases need.

import { element } from "./dom.js";

/** The properties of base.css that are drawn with. */
const TONES = /** @type {const} */ ([
  "paper",
  "chrome",
  "line",
  "grid",
  "ink",
  "muted",
  "accent",
  "wash",
  "path",
  "running",
  "runnable",
  "blocked",
  "unknown",
  "loss",
  "damage",
]);

/** Hues for names. Pure red is left to losses, and yellow turns to mud in the dark. */
const HUES = [44, 64, 84, 140, 160, 180, 200, 220, 240, 260, 280, 302, 326, 352];
/** Shades of each hue, all far enough from the theme's ink for text to be read on them. */
const LIGHT_SHADES = ["0.86 0.07", "0.81 0.1", "0.76 0.085"];
const DARK_SHADES = ["0.52 0.075", "0.49 0.105", "0.44 0.08"];

/** @typedef {typeof TONES[number]} Tone */

/**
 * @typedef {object} Colour
 * @property {string} css
 * @property {number} pixel As a word of an `ImageData`, with an opacity of 0.
 */

class Palette {
  isDark = false;
  tones = /** @type {Record<Tone, Colour>} */ ({});
  /** @type {Colour[]} */
  #named = [];

  /** Reads the theme anew. */
  refresh() {
    const chosen = document.documentElement.style.colorScheme;
    this.isDark = chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    if (!pen) throw new Error("This browser has no canvas.");

    const sample = document.body.appendChild(element("i"));
    for (const tone of TONES) {
      sample.style.color = `var(--${tone})`;
      this.tones[tone] = resolve(pen, getComputedStyle(sample).color);
    }
    sample.remove();

    const shades = this.isDark ? DARK_SHADES : LIGHT_SHADES;
    this.#named = shades.flatMap((shade) => HUES.map((hue) => resolve(pen, `oklch(${shade} ${hue})`)));
  }

  /**
   * A name's colour, which is the same in every trace.
   * @param {string} name
   */
  ofName(name) {
    let hash = 0x811c9dc5;
    for (let index = 0; index < name.length; index++) hash = Math.imul(hash ^ name.charCodeAt(index), 0x01000193);
    return this.#named[(Math.imul(hash ^ (hash >>> 16), 0x85ebca6b) >>> 8) % this.#named.length];
  }

  /**
   * The colour of a span, state or instant.
   * @param {string} name
   * @param {string} kind
   */
  of(name, kind) {
    if (kind === "running" || kind === "runnable" || kind === "blocked" || kind === "unknown") return this.tones[kind];
    return kind === "idle" ? this.tones.blocked : this.ofName(name);
  }

  /**
   * A small square of that colour.
   * @param {string} name
   * @param {string} kind
   */
  swatch(name, kind) {
    const square = element("i", { class: "swatch" });
    square.style.background = this.of(name, kind).css;
    return square;
  }
}

export const palette = new Palette();

/**
 * @param {OffscreenCanvasRenderingContext2D} pen
 * @param {string} css
 * @returns {Colour}
 */
function resolve(pen, css) {
  pen.clearRect(0, 0, 1, 1);
  pen.fillStyle = css;
  pen.fillRect(0, 0, 1, 1);
  const [red, green, blue] = pen.getImageData(0, 0, 1, 1).data;
  return { css, pixel: red | (green << 8) | (blue << 16) };
}
