// What is on the screen and where: the times across the timeline, and the tracks and lanes down it.

import { bandOf, lanesOf } from "./bands.js";
import { clamp, lengthOf, timeAt } from "./range.js";

/** @import { Layout, Track } from "./layout.js" */
/** @import { TimeRange } from "./range.js" */
/** @import { LaneRange } from "./source.js" */

/** @typedef {{x: number, y: number, width: number, height: number}} Box */
/** @typedef {{width: number, height: number, gutter: number, scrollbar: number}} Size */
/** @typedef {{track: Track, y: number}} ShownTrack */
/** @typedef {{row: number, lane: number, y: number, height: number}} ShownLane */

/**
 * The pinned tracks, or those that scroll. Its first and last track may reach out of its box.
 * @typedef {{box: Box, tracks: ShownTrack[], lanes: ShownLane[]}} Region
 */

export class Viewport {
  /**
   * @param {Size} size
   * @param {TimeRange} view
   * @param {Layout} layout
   * @param {number} scroll
   */
  constructor(size, view, layout, scroll) {
    this.view = view;
    this.layout = layout;
    this.scroll = scroll;
    this.width = size.width;
    this.height = size.height;
    /** The part that shows time, between the names and the scrollbar. @type {Box} */
    this.plot = {
      x: size.gutter,
      y: 0,
      width: Math.max(size.width - size.gutter - size.scrollbar, 2),
      height: size.height,
    };
    this.left = this.plot.x;
    this.right = this.plot.x + this.plot.width;
    /** Pixels for a nanosecond. */
    this.scale = this.plot.width / lengthOf(view);
    this.fixed = this.#region(0, layout.fixedHeight, 0);
    this.scrolling = this.#region(layout.fixedHeight, size.height, scroll);
    this.regions = [this.fixed, this.scrolling];
    this.lanes = [...this.fixed.lanes, ...this.scrolling.lanes];
  }

  /** @param {bigint} time */
  xOf(time) {
    return this.left + Number(time - this.view.begin) * this.scale;
  }

  /**
   * How far across the plot a place is, from 0 to 1.
   * @param {number} x
   */
  shareAt(x) {
    return clamp((x - this.left) / this.plot.width, 0, 1);
  }

  /** @param {number} x */
  timeAt(x) {
    return timeAt(this.view, this.shareAt(x));
  }

  /** @param {Track} track */
  yOf(track) {
    return track.top < this.layout.fixedHeight ? track.top : track.top - this.scroll;
  }

  /** @param {Track} track */
  regionOf(track) {
    return track.top < this.layout.fixedHeight ? this.fixed : this.scrolling;
  }

  /** @param {number} y */
  regionAt(y) {
    return y < this.layout.fixedHeight ? this.fixed : this.scrolling;
  }

  /**
   * The part of a range that is in view, widened if need be.
   * @param {TimeRange} range
   * @param {number} leastWidth
   * @returns {{x: number, width: number} | null}
   */
  extentOf(range, leastWidth) {
    if (range.end < this.view.begin || range.begin > this.view.end) return null;
    const from = Math.max(this.xOf(range.begin), this.left);
    const to = Math.min(this.xOf(range.end), this.right);
    if (to - from >= leastWidth) return { x: from, width: to - from };
    return { x: clamp((from + to - leastWidth) / 2, this.left, this.right - leastWidth), width: leastWidth };
  }

  /**
   * Where a span is, if any of it is on the screen.
   * @param {LaneRange} place
   * @returns {Box | null}
   */
  boxOf(place) {
    const track = this.layout.byRow.get(place.row);
    const band = track && bandOf(track, place.lane);
    const extent = this.extentOf(place, 4);
    if (!track || !band || !extent) return null;
    const region = this.regionOf(track).box;
    const top = Math.max(this.yOf(track) + band.top, region.y);
    const bottom = Math.min(this.yOf(track) + band.top + band.height, region.y + region.height);
    return bottom > top ? { ...extent, y: top, height: bottom - top } : null;
  }

  /**
   * @param {number} top
   * @param {number} bottom
   * @param {number} scroll
   * @returns {Region}
   */
  #region(top, bottom, scroll) {
    /** @type {Region} */
    const region = { box: { x: 0, y: top, width: this.width, height: bottom - top }, tracks: [], lanes: [] };
    const tracks = this.layout.tracks;
    for (let index = this.layout.indexAt(top + scroll); index < tracks.length; index++) {
      const track = tracks[index];
      const y = track.top - scroll;
      if (y >= bottom) break;
      region.tracks.push({ track, y });
      for (const lane of lanesOf(track)) {
        const band = bandOf(track, lane);
        if (!track.row || !band || y + band.top >= bottom || y + band.top + band.height <= top) continue;
        region.lanes.push({ row: track.row.id, lane, y: y + band.top, height: band.height });
      }
    }
    return region;
  }
}
