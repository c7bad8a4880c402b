// Decides which tracks there are, in which order and how high. A track is a row of the trace, or a header over some.

import { TITLE_HEIGHT, heightOf } from "./bands.js";
import { bisect } from "./range.js";
import { fullNameOf } from "./store.js";

/** @import { Row } from "./protocol.js" */
/** @import { Store } from "./store.js" */

/**
 * @typedef {object} Track
 * @property {string} key It names the track in the address, and among the folded.
 * @property {"section" | "host" | "group" | "row"} kind A section has the pinned rows or those of a critical path.
 * @property {string} title
 * @property {Row | null} row
 * @property {number} members How many rows a header stands for.
 * @property {number} indent
 * @property {boolean} isFolded
 * @property {boolean} isApart Whether it is a row that is not under its group's header.
 * @property {number} depth How many lanes of spans it shows.
 * @property {number} index
 * @property {number} top
 * @property {number} height
 */

/** The limits on a row's lanes from which the greatest is taken that lets all rows fit, or else the last. */
const DEPTH_LIMITS = [64, 48, 32, 24, 20, 16, 14, 12, 10, 9, 8, 7, 6, 5];

export class Layout {
  /** @type {Track[]} */
  tracks = [];
  /** @type {Map<number, Track>} */
  byRow = new Map();
  height = 0;
  /** The height of the first tracks, which do not scroll. */
  fixedHeight = 0;
  /** How many lanes a row shows unless it is folded or expanded. */
  depthLimit = 0;

  /**
   * @param {Store} store
   * @param {number} screenHeight
   */
  constructor(store, screenHeight) {
    this.#addSection(store, "pinned", "Pinned", [...store.pins]);
    const pinnedTracks = this.tracks.length;
    this.#addSection(
      store,
      "path",
      "Critical path",
      store.pathRows.filter((id) => !store.pins.has(id)),
    );

    const matches = matcher(store.search);
    const rows = store.rows.filter(
      (row) => !store.pins.has(row.id) && !store.pathRows.includes(row.id) && matches(row),
    );
    if (store.sort === "activity") {
      rows.sort((one, other) => other.activity - one.activity);
      if (this.tracks.length > 0) this.#add("section", "others", "By activity", 0).members = rows.length;
      for (const row of rows) this.#addRow(store, row, 0).isApart = true;
    } else {
      this.#addGroups(store, rows);
    }

    const mayFit = this.tracks.length * TITLE_HEIGHT <= screenHeight;
    for (const limit of mayFit ? DEPTH_LIMITS : DEPTH_LIMITS.slice(-1)) {
      this.#measure(store, limit);
      if (this.height <= screenHeight) break;
    }
    const pinnedHeight = this.tracks[pinnedTracks]?.top ?? this.height;
    if (pinnedHeight <= screenHeight * 0.6) this.fixedHeight = pinnedHeight;
  }

  /**
   * The index of the track at a height, or the number of tracks if that is below them all.
   * @param {number} y
   */
  indexAt(y) {
    return bisect(this.tracks.length, (index) => this.tracks[index].top + this.tracks[index].height > y);
  }

  /** @param {string} key */
  find(key) {
    return key.startsWith("row:")
      ? this.byRow.get(Number(key.slice(4)))
      : this.tracks.find((track) => track.key === key);
  }

  /**
   * @param {Store} store
   * @param {string} key
   * @param {string} title
   * @param {number[]} ids
   */
  #addSection(store, key, title, ids) {
    const rows = ids.flatMap((id) => store.rowsById.get(id) ?? []);
    if (rows.length === 0) return;
    this.#add("section", key, title, 0).members = rows.length;
    for (const row of rows) this.#addRow(store, row, 0).isApart = true;
  }

  /**
   * @param {Store} store
   * @param {Row[]} rows
   */
  #addGroups(store, rows) {
    /** @type {Track | null} */
    let host = null;
    /** @type {Track | null} */
    let group = null;
    /** @type {Row | null} */
    let previous = null;
    for (const row of rows) {
      const isNewHost = row.host !== previous?.host;
      const isNewGroup = isNewHost || row.group !== previous?.group;
      previous = row;
      if (isNewHost) host = this.#addHeader(store, "host", hostKey(row), row.host, 0);
      if (host) host.members += 1;
      if (host?.isFolded) continue;
      if (isNewGroup) group = this.#addHeader(store, "group", groupKey(row), row.group, host ? 1 : 0);
      if (group) group.members += 1;
      if (!group?.isFolded) this.#addRow(store, row, (host ? 1 : 0) + (group ? 1 : 0));
    }
  }

  /**
   * @param {Store} store
   * @param {"host" | "group"} kind
   * @param {string} key
   * @param {string} title
   * @param {number} indent
   */
  #addHeader(store, kind, key, title, indent) {
    if (!title) return null;
    const track = this.#add(kind, key, title, indent);
    track.isFolded = store.toggled.has(key);
    return track;
  }

  /**
   * @param {Store} store
   * @param {Row} row
   * @param {number} indent
   */
  #addRow(store, row, indent) {
    const track = this.#add("row", rowKey(row), row.name, indent);
    track.row = row;
    track.isFolded = startsFolded(row) !== (store.toggled.size > 0 && store.toggled.has(track.key));
    this.byRow.set(row.id, track);
    return track;
  }

  /**
   * @param {Track["kind"]} kind
   * @param {string} key
   * @param {string} title
   * @param {number} indent
   */
  #add(kind, key, title, indent) {
    /** @type {Track} */
    const track = {
      key,
      kind,
      title,
      row: null,
      members: 0,
      indent,
      isFolded: false,
      isApart: false,
      depth: 0,
      index: this.tracks.length,
      top: 0,
      height: TITLE_HEIGHT,
    };
    this.tracks.push(track);
    return track;
  }

  /**
   * @param {Store} store
   * @param {number} depthLimit
   */
  #measure(store, depthLimit) {
    this.depthLimit = depthLimit;
    this.height = 0;
    for (const track of this.tracks) {
      const row = track.row;
      if (row) {
        // A report may name a span that is deeper than the lanes that it has kept.
        const depth = Math.max(row.depth, store.selected?.row === row.id ? store.selected.lane + 1 : 0);
        track.depth = Math.min(
          depth,
          store.expanded.has(row.id) ? Infinity : depthLimit,
          track.isFolded ? 1 : Infinity,
        );
        track.height = heightOf(track, row);
      }
      track.top = this.height;
      this.height += track.height;
    }
  }
}

/**
 * The interrupts within a CPU's interrupts are seldom worth their height.
 * @param {Row} row
 */
function startsFolded(row) {
  return row.kind === "cpu" && row.depth > 1;
}

/** @param {Row} row */
export function rowKey(row) {
  return `row:${row.id}`;
}

/** @param {Row} row */
export function groupKey(row) {
  return `group:${row.host}/${row.group}`;
}

/** @param {Row} row */
export function hostKey(row) {
  return `host:${row.host}`;
}

/**
 * A test of whether a row's names have all the words of a search.
 * @param {string} search
 * @returns {(row: Row) => boolean}
 */
export function matcher(search) {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length === 0) return () => true;
  return (row) => {
    const name = fullNameOf(row).toLowerCase();
    return words.every((word) => name.includes(word));
  };
}
