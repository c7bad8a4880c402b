// The timeline's scrollbar. It is not the browser's, since the tracks may be higher than an element can be.

import { byId, onDrag } from "./dom.js";

/** @import { Timeline } from "./timeline.js" */

const LEAST_THUMB = 28;

/** @param {Timeline} timeline */
export function attachScrollbar(timeline) {
  const bar = byId("scrollbar");
  const thumb = byId("thumb");
  let thumbHeight = 0;
  let travel = 1;

  timeline.onFrame.push(() => {
    const height = timeline.frame?.viewport.height ?? 0;
    bar.hidden = timeline.mostScroll === 0;
    if (bar.hidden) return;
    thumbHeight = Math.max(LEAST_THUMB, (height * height) / timeline.layout.height);
    travel = Math.max(height - thumbHeight, 1);
    thumb.style.height = `${thumbHeight}px`;
    thumb.style.translate = `0 ${(travel * timeline.scroll) / timeline.mostScroll}px`;
  });

  onDrag(bar, (down) => {
    const top = bar.getBoundingClientRect().top;
    const grip = down.target === thumb ? down.clientY - thumb.getBoundingClientRect().top : thumbHeight / 2;
    /** @param {PointerEvent} event */
    const follow = (event) => timeline.scrollTo(((event.clientY - top - grip) / travel) * timeline.mostScroll);
    follow(down);
    return follow;
  });
}
