// Sets up canvases, and writes text on them that fits.

/** @typedef {CanvasRenderingContext2D} Pen */

const FAMILY = 'system-ui, -apple-system, "Segoe UI", sans-serif';

/**
 * Sizes a canvas's pixels to the screen's, and gives a pen that draws in CSS pixels. It may not clear the canvas.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 * @returns {Pen}
 */
export function penOf(canvas, width, height) {
  const pixelsAcross = Math.max(1, Math.round(width * devicePixelRatio));
  const pixelsDown = Math.max(1, Math.round(height * devicePixelRatio));
  if (canvas.width !== pixelsAcross) canvas.width = pixelsAcross;
  if (canvas.height !== pixelsDown) canvas.height = pixelsDown;
  const pen = canvas.getContext("2d");
  if (!pen) throw new Error("This browser has no canvas.");
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.textBaseline = "middle";
  pen.imageSmoothingEnabled = false;
  return pen;
}

/** A font that remembers its characters' widths, so that fitting a text asks nothing of the browser. */
class Font {
  /** @type {Map<string, number>} */
  #widths = new Map();
  #ruler = penOf(document.createElement("canvas"), 1, 1);

  /** @param {string} css */
  constructor(css) {
    this.css = css;
    this.#ruler.font = css;
  }

  /** @param {string} text */
  widthOf(text) {
    let width = 0;
    for (const character of text) width += this.#widthOfCharacter(character);
    return width;
  }

  /**
   * The text, or its beginning and an ellipsis, or nothing if too little of it fits.
   * @param {string} text
   * @param {number} room
   */
  fit(text, room) {
    const roomBeforeEllipsis = room - this.#widthOfCharacter("…");
    let width = 0;
    let kept = 0;
    for (const character of text) {
      width += this.#widthOfCharacter(character);
      if (width > room) return kept < 3 ? "" : `${text.slice(0, kept)}…`;
      if (width <= roomBeforeEllipsis) kept += character.length;
    }
    return text;
  }

  /** @param {string} character */
  #widthOfCharacter(character) {
    let width = this.#widths.get(character);
    if (width === undefined) {
      width = this.#ruler.measureText(character).width;
      this.#widths.set(character, width);
    }
    return width;
  }
}

export const PLAIN = new Font(`11px ${FAMILY}`);
export const BOLD = new Font(`600 11px ${FAMILY}`);
export const SMALL = new Font(`10px ${FAMILY}`);

/**
 * A span's name that fits in the plain font, without its namespaces or "syscall" if that helps.
 * @param {string} name
 * @param {number} room
 */
export function fitName(name, room) {
  const fitted = PLAIN.fit(name, room);
  return fitted === name ? name : PLAIN.fit(name.replace(/^syscall |^(\w+::)+(?=\w)/, ""), room);
}

/**
 * Strokes a line through points.
 * @param {Pen} pen
 * @param {[number, number][]} points
 */
export function strokeThrough(pen, ...points) {
  pen.beginPath();
  for (const [x, y] of points) pen.lineTo(x, y);
  pen.stroke();
}

/**
 * Draws within a rectangle, and then puts the pen's settings back.
 * @param {Pen} pen
 * @param {{x: number, y: number, width: number, height: number}} box
 * @param {() => void} draw
 */
export function within(pen, box, draw) {
  pen.save();
  pen.beginPath();
  pen.rect(box.x, box.y, box.width, box.height);
  pen.clip();
  draw();
  pen.restore();
}
