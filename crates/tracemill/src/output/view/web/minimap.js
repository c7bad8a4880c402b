// The overview strip: the whole trace's event rate and marks, with the present window over them.

import { penOf } from "./canvas.js";
import { byId, onDrag, typedById } from "./dom.js";
import { formatCompact, formatDuration } from "./format.js";
import { palette } from "./palette.js";
import { between, clamp, lengthOf, middleOf, shifted, timeAt } from "./range.js";

/** @import { Store } from "./store.js" */

/** @param {Store} store */
export function attachMinimap(store) {
  const plot = byId("minimap-plot");
  const canvas = typedById("rate", HTMLCanvasElement);
  const paint = () => paintRate(store, canvas);
  store.on(["trace", "theme"], paint);
  new ResizeObserver(paint).observe(plot);
  store.on(["trace", "view"], () => placeWindow(store));
  placeWindow(store);

  /** @param {MouseEvent} event */
  function timeUnder(event) {
    const box = plot.getBoundingClientRect();
    return timeAt(store.bounds, (event.clientX - box.left) / box.width);
  }

  let hasMoved = false;
  onDrag(plot, (down) => {
    const anchor = timeUnder(down);
    const view = store.view;
    const holdsWindow = down.target === byId("minimap-window") && !down.shiftKey;
    hasMoved = false;
    return (move) => {
      hasMoved ||= Math.abs(move.clientX - down.clientX) > 2;
      if (hasMoved) {
        store.moveView(holdsWindow ? shifted(view, timeUnder(move) - anchor) : between(anchor, timeUnder(move)));
      }
    };
  });
  plot.addEventListener("click", (event) => {
    if (!hasMoved) store.moveView(shifted(store.view, timeUnder(event) - middleOf(store.view)));
  });
  plot.addEventListener("dblclick", () => store.showAll());
}

/** @param {Store} store */
function placeWindow({ view, bounds }) {
  const from = clamp(Number(view.begin - bounds.begin) / lengthOf(bounds), 0, 1);
  const to = clamp(Number(view.end - bounds.begin) / lengthOf(bounds), 0, 1);
  const frame = byId("minimap-window");
  frame.classList.toggle("whole", from === 0 && to === 1);
  frame.style.left = `min(${100 * from}%, 100% - 3px)`;
  frame.style.width = `${100 * (to - from)}%`;
  byId("shown").textContent = `${formatDuration(lengthOf(view))} shown`;
}

/**
 * @param {Store} store
 * @param {HTMLCanvasElement} canvas
 */
function paintRate({ overview, bounds, marks }, canvas) {
  const width = canvas.clientWidth;
  const height = canvas.clientHeight;
  const pen = penOf(canvas, width, height);
  const scale = width / lengthOf(bounds);
  const { begin, step, counts } = overview.rate;
  const origin = Number(BigInt(begin) - bounds.begin);

  // Each column of pixels shows the busiest step that touches it, so that a burst is never averaged away.
  const columns = new Float64Array(width);
  for (const [index, count] of counts.entries()) {
    const from = clamp(Math.floor((origin + index * step) * scale), 0, width - 1);
    const to = clamp(Math.floor((origin + (index + 1) * step) * scale), from + 1, width);
    for (let x = from; x < to; x++) columns[x] = Math.max(columns[x], count);
  }
  const most = columns.reduce((one, other) => Math.max(one, other), 0);
  byId("peak").textContent = most > 0 ? `up to ${formatCompact((most * 1e9) / step)} events/s` : "";

  pen.clearRect(0, 0, width, height);
  pen.fillStyle = palette.tones.accent.css;
  pen.globalAlpha = 0.45;
  for (const [x, count] of columns.entries()) {
    const tall = count > 0 ? Math.max(2, ((height - 7) * count) / most) : 0;
    pen.fillRect(x, height - tall, 1, tall);
  }
  pen.globalAlpha = 1;
  for (const mark of marks) {
    if (!mark.isPlaced) continue;
    pen.fillStyle = palette.tones[mark.kind].css;
    pen.fillRect(
      Math.min(Number(mark.begin - bounds.begin) * scale, width - 2),
      0,
      Math.max(lengthOf(mark) * scale, 2),
      3,
    );
  }
}
