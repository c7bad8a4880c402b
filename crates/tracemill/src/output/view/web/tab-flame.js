// The Flame graph tab: time by stack, in which a frame can be given the whole width.

import { PLAIN, fitName, penOf } from "./canvas.js";
import { announce, button, element } from "./dom.js";
import { formatDuration, formatPercent } from "./format.js";
import { paintFocus } from "./paint-overlays.js";
import { palette } from "./palette.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

/** @import { Figures } from "./protocol.js" */
/** @import { Box } from "./viewport.js" */

/**
 * @typedef {object} FlameFrame
 * @property {string} name
 * @property {number} depth
 * @property {number} start Where it begins within its parent.
 * @property {number} total
 * @property {FlameFrame | null} parent
 * @property {FlameFrame[]} children
 */

const LEVEL_HEIGHT = 18;
/** A canvas can only be so high. Deeper frames show once one above them has the focus. */
const MOST_LEVELS = 200;
const MOST_ANCESTORS = 20;
const LEAST_WIDTH = 0.4;

export class FlameView {
  id = "flame";
  title = "Flame graph";
  #canvas = element("canvas", {
    id: "flame",
    tabindex: "0",
    role: "application",
    "aria-label": "Time by stack. Arrows move, Enter gives a frame the whole width, and Escape goes back.",
  });
  #reset = button("Show all", () => this.#focusOn(this.#root));
  tools = [this.#reset];
  body = element("div", { class: "scroller" }, this.#canvas);

  #root = treeOf([]);
  #focus = this.#root;
  #cursor = this.#root;
  /** @type {Map<FlameFrame, Box>} */
  #boxes = new Map();

  constructor() {
    const canvas = this.#canvas;
    new ResizeObserver(() => requestAnimationFrame(() => this.#draw())).observe(this.body);
    canvas.addEventListener("pointermove", (event) => {
      const frame = this.#frameAt(event);
      showTooltip(event, frame ? this.#describe(frame) : []);
    });
    canvas.addEventListener("pointerleave", hideTooltip);
    canvas.addEventListener("click", (event) => this.#focusOn(this.#frameAt(event) ?? this.#focus));
    canvas.addEventListener("keydown", (event) => this.#press(event));
    canvas.addEventListener("focus", () => this.#draw());
    canvas.addEventListener("blur", () => this.#draw());
  }

  /** @param {Figures} figures */
  lack({ flame }) {
    return flame.length > 1 ? null : "There are no stacks here.";
  }

  /** @param {Figures} figures */
  show({ flame }) {
    this.#root = treeOf(flame);
    this.#focusOn(this.#root);
  }

  /** @param {FlameFrame} frame */
  #focusOn(frame) {
    this.#focus = frame;
    this.#cursor = frame;
    this.#reset.disabled = frame === this.#root;
    this.#draw();
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const cursor = this.#cursor;
    const level = [...this.#boxes].filter(([frame]) => frame.depth === cursor.depth);
    const neighbours = level.sort(([, one], [, other]) => one.x - other.x).map(([frame]) => frame);
    const index = neighbours.indexOf(cursor);
    /** @type {Record<string, FlameFrame | null | undefined>} */
    const moves = {
      ArrowUp: cursor.parent,
      ArrowDown: cursor.children.find((child) => this.#boxes.has(child)),
      ArrowLeft: neighbours[index - 1],
      ArrowRight: neighbours[index + 1],
    };
    if (event.key === "Enter") this.#focusOn(cursor);
    else if (event.key === "Escape" && this.#focus !== this.#root) this.#focusOn(this.#root);
    else if (Object.hasOwn(moves, event.key)) this.#cursor = moves[event.key] ?? cursor;
    else return;

    event.preventDefault();
    if (!this.#boxes.has(this.#cursor)) this.#focus = this.#cursor;
    this.#draw();
    announce(this.#describe(this.#cursor).join(", "));
    const y = this.#boxes.get(this.#cursor)?.y ?? 0;
    this.body.scrollTop = Math.min(y, Math.max(this.body.scrollTop, y + 2 * LEVEL_HEIGHT - this.body.clientHeight));
  }

  /** @param {MouseEvent} event */
  #frameAt({ offsetX, offsetY }) {
    for (const [frame, { x, y, width }] of this.#boxes) {
      if (offsetX >= x && offsetX < x + width + 1 && offsetY >= y && offsetY < y + LEVEL_HEIGHT) return frame;
    }
    return null;
  }

  /** @param {FlameFrame} frame */
  #describe({ name, total }) {
    return [name, `${formatDuration(total)}, ${formatPercent(total / (this.#root.total || 1))} of all`];
  }

  /**
   * Places the focus and what is around it across the width, and what is within it by its time.
   * @param {number} width
   */
  #arrange(width) {
    const firstDepth = Math.max(this.#focus.depth - MOST_ANCESTORS, 0);
    const scale = width / (this.#focus.total || 1);
    /** @type {Map<FlameFrame, Box>} */
    const boxes = new Map();
    /**
     * @param {FlameFrame} frame
     * @param {number} x
     * @param {number} wide
     */
    function place(frame, x, wide) {
      const y = (frame.depth - firstDepth) * LEVEL_HEIGHT + 1;
      boxes.set(frame, { x, y, width: wide > 3 ? wide - 1 : wide, height: LEVEL_HEIGHT - 1 });
    }
    for (let frame = this.#focus.parent; frame && frame.depth >= firstDepth; frame = frame.parent) {
      place(frame, 0, width);
    }
    const pending = [{ frame: this.#focus, x: 0 }];
    for (const { frame, x } of pending) {
      place(frame, x, frame.total * scale);
      if (frame.depth - firstDepth >= MOST_LEVELS) continue;
      for (const child of frame.children) {
        if (child.total * scale >= LEAST_WIDTH) pending.push({ frame: child, x: x + child.start * scale });
      }
    }
    return boxes;
  }

  #draw() {
    const width = this.#canvas.clientWidth;
    if (width === 0) return;
    this.#boxes = this.#arrange(width);
    const height = [...this.#boxes.values()].reduce((lowest, { y }) => Math.max(lowest, y), 0) + LEVEL_HEIGHT + 1;
    this.#canvas.style.height = `${height}px`;
    const pen = penOf(this.#canvas, width, height);
    pen.clearRect(0, 0, width, height);
    pen.font = PLAIN.css;
    for (const [frame, box] of this.#boxes) {
      pen.globalAlpha = frame.depth < this.#focus.depth ? 0.5 : 1;
      pen.fillStyle = frame.parent ? palette.ofName(frame.name).css : palette.tones.blocked.css;
      pen.fillRect(box.x, box.y, box.width, box.height);
      pen.globalAlpha = 1;
      if (box.width < 24) continue;
      const withTime = `${frame.name}  ·  ${formatDuration(frame.total)}`;
      const text = PLAIN.fit(withTime, box.width - 8) === withTime ? withTime : fitName(frame.name, box.width - 8);
      pen.fillStyle = palette.tones.ink.css;
      pen.fillText(text, box.x + 4, box.y + LEVEL_HEIGHT / 2);
    }
    const cursor = this.#boxes.get(this.#cursor);
    if (cursor && this.#canvas.matches(":focus-visible")) paintFocus(pen, cursor);
  }
}

/**
 * @param {Figures["flame"]} flame
 * @returns {FlameFrame}
 */
function treeOf(flame) {
  /** The latest frame of each depth. @type {FlameFrame[]} */
  const path = [];
  for (const [depth, name, total] of flame) {
    const parent = path[depth - 1] ?? null;
    const elder = parent?.children.at(-1);
    path[depth] = { name, depth, start: elder ? elder.start + elder.total : 0, total, parent, children: [] };
    parent?.children.push(path[depth]);
  }
  return path[0] ?? { name: "", depth: 0, start: 0, total: 0, parent: null, children: [] };
}
