// The box of text that follows the pointer.

import { byId, element, fill } from "./dom.js";

const LONGEST_LINE = 400;
const DISTANCE = 14;

/**
 * @param {{clientX: number, clientY: number}} pointer
 * @param {string[]} lines The first is the title. With none, the box is hidden.
 */
export function showTooltip({ clientX, clientY }, lines) {
  const box = byId("tooltip");
  box.hidden = lines.length === 0;
  if (box.hidden) return;
  const shortened = lines.map((line) => (line.length > LONGEST_LINE ? `${line.slice(0, LONGEST_LINE)}…` : line));
  fill(box, ...shortened.map((line) => element("div", {}, line)));
  const x = Math.max(Math.min(clientX + DISTANCE, innerWidth - box.offsetWidth - 6), 0);
  const fitsBelow = clientY + DISTANCE + box.offsetHeight < innerHeight;
  const y = fitsBelow ? clientY + DISTANCE : clientY - DISTANCE - box.offsetHeight;
  box.style.translate = `${Math.round(x)}px ${Math.round(y)}px`;
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}
