// What the page asks, and what it is told. The server answers `GET api/NAME?…` with JSON, or with a `Refusal` and a
// status of 400 or more. A report has an `Embedded` in place of a server.
//
// A `Time` is exact. Durations and offsets are plain numbers of nanoseconds. Ranges include both of their ends.

/** A thread's states. Its pieces are named after them. */
export const STATES_LANE = -3;
/** The values of a counter. */
export const COUNTER_LANE = -2;
/** A thread's events that are no part of a span. Lanes from 0 on have spans, the outermost first. */
export const INSTANTS_LANE = -1;

/** How many numbers a piece takes in `LanePieces.pieces`. */
export const PIECE_SIZE = 6;
/** In a piece's flags: it is one span that has no measured end, and lasts as long as it was seen to be open. */
export const UNMEASURED = 1;
/** In a piece's flags: each of its ends is rounded outward, by up to half a cell. Its length is then no duration to show. */
export const ROUNDED = 2;

/** @typedef {string} Time Nanoseconds from the clock's origin, in decimal. */
/** @typedef {{error: string}} Refusal It may have several lines. */

/**
 * `api/status`
 * @typedef {object} Status
 * @property {number} revision It changes whenever any other answer may have. Ids stay the same.
 * @property {boolean} isIndexed
 * @property {number} progress From 0 to 1.
 * @property {boolean} hasChanged Whether the trace's files have, since they were opened.
 * @property {string | null} failure Why indexing has stopped. The server then ends.
 */

/**
 * `api/overview`. While the trace is being indexed, it tells of the part so far.
 * @typedef {object} Overview
 * @property {string} title
 * @property {string[]} formats
 * @property {number} streams
 * @property {Time} begin
 * @property {Time} end
 * @property {number} events
 * @property {number} spans
 * @property {number} unmatched Begins with no end, and ends with no begin.
 * @property {number} lostEvents
 * @property {number} lostPackets
 * @property {number} damagedPlaces
 * @property {{begin: Time, step: number, counts: number[]}} rate How many events each step of time has.
 * @property {Mark[]} marks At most 20,000, by their beginning. They may overlap.
 * @property {{kind: "damage" | "loss" | "warning", text: string}[]} notes
 * @property {{name: string, count: number}[]} commonest The most frequent events. Only a report has them.
 * @property {string} command The `tracemill view` command for these inputs, to which ` --begin=Tns --end=Tns` can be added.
 * @property {string | null} selection Of a report that is not of the whole trace: the options that select it.
 * @property {string[]} limits What a report has merged or left out, in sentences.
 * @property {{begin: Time, end: Time} | null} firstRange What the command line asks to see.
 * @property {string} firstFilter
 * @property {{to: string, title: string}[]} exports For `api/export?to&begin&end`, which answers with a file.
 */

/**
 * Where events are missing.
 * @typedef {object} Mark
 * @property {"loss" | "damage"} kind
 * @property {Time} begin
 * @property {Time} end
 * @property {boolean} isPlaced If not, nothing tells when it was, and its range is the whole trace.
 * @property {number} places More than 1 if neighbours are one mark, to keep within the limit.
 * @property {number} events
 * @property {number} packets
 * @property {number} bytes
 * @property {string} label Its count, such as "1,204 events lost".
 * @property {string} text Its stream and cause.
 */

/**
 * `api/rows?from=N` gives `{rows: Row[], next: number | null}`, in the order in which they are first shown.
 * @typedef {object} Row
 * @property {number} id
 * @property {"cpu" | "thread" | "other" | "counter"} kind
 * @property {string} name
 * @property {string} host Empty if the trace names none.
 * @property {string} group Its process, or "CPUs" and the like. A group's rows follow on each other, as a host's groups do.
 * @property {boolean} hasStates
 * @property {boolean} hasInstants
 * @property {number} depth How many lanes of spans it has, at most 1,000. A counter has only its own lane.
 * @property {number} activity How many spans, states and instants it has.
 */

/**
 * `api/window?begin&end&cells&lanes=ROW:LANE,ROW:LANE…`, for at most 400 lanes and 4,096 cells. Neighbours that together
 * fit into one cell are one piece; the server also leaves pieces of up to two cells merged.
 * @typedef {object} Window
 * @property {LanePieces[]} lanes
 * @property {Label[]} labels
 * @property {Arrow[]} arrows Those that end in the window on a row that was asked for. None if there are over 400.
 * @property {boolean} isCoarse Whether some piece of several is wider than two cells.
 */

/**
 * @typedef {object} LanePieces
 * @property {number} row
 * @property {number} lane
 * @property {number[]} pieces For each that overlaps the window, by start: its start from the window's beginning, its
 *   length, the index of its label, how many it stands for, the share of it that is busy (0 to 255), and its flags.
 *   Of several, the label is only that of one of them. A blocked thread and an idle CPU are not busy.
 *   A counter's piece has its least, greatest and last value as its third, fifth and sixth number. The last holds until
 *   the next piece, and the first piece may be before the window.
 */

/**
 * @typedef {object} Label
 * @property {string} text
 * @property {string} kind As for `--kind`; or "instant"; or one of the states "running", "runnable", "blocked", "unknown".
 * @property {number} [row] Of a CPU's slice, the thread that runs.
 */

/**
 * A wake-up, or a ROS 2 message. Its times count from the window's beginning.
 * @typedef {{fromRow: number, from: number, toRow: number, to: number}} Arrow
 */

/**
 * One span, state or instant.
 * @typedef {{row: number, lane: number, begin: Time, end: Time, name: string, kind: string}} SpanPlace
 */

/**
 * `api/span?row&lane&begin&end`: the longest within these times, or else the longest that overlaps them, or else `null`.
 * @typedef {object} SpanDetails
 * @property {SpanPlace} span
 * @property {[string, string][]} facts Titles and texts: its full name, source line, self time, how it ended, its waker…
 * @property {SpanPlace[]} stack The spans around it, outermost first. Each one's `end` is only its `begin`.
 * @property {ListedEvent | null} beginEvent
 * @property {ListedEvent | null} endEvent
 */

/**
 * `api/explain?row&lane&begin&end`, for a span's exact place; or with the lane of states, for a thread over any range.
 * It reads all of that time, so it may take long. Typical times are of the spans of that name in the part that it read.
 * @typedef {object} Explained
 * @property {number} count How many that are.
 * @property {number | null} typical
 * @property {number | null} self
 * @property {number | null} typicalSelf
 * @property {{name: string, count: number, sum: number, typical: number | null}[]} children Most above the typical first.
 * @property {Cause[]} causes Longest first. Empty if no kernel's trace tells.
 * @property {Step[]} steps The longest 2,000.
 */

/** @typedef {{state: string, dur: number, count: number, text: string, row: number | null, causes: Cause[]}} Cause */

/**
 * A stretch of the critical path: at depth 0 the span's own thread, at 1 a thread that it waited for, and so on.
 * @typedef {{row: number, begin: Time, end: Time, state: string, depth: number}} Step
 */

/**
 * `api/figures?begin&end`, once the trace is indexed. It reads all of that time, so it may take long.
 * @typedef {object} Figures
 * @property {TableRow[]} table As `account` has it. Durations of different kinds do not add up.
 * @property {[number, string, number][]} flame Depth, name and total time, in pre-order. The first is the root, at 0.
 * @property {{row: number, name: string, running: number, runnable: number, blocked: number, unknown: number}[]} threads
 * @property {Record<"table" | "flame" | "threads", string[]>} limits What each leaves out, in sentences.
 */

/**
 * @typedef {object} TableRow
 * @property {string} name
 * @property {string} kind
 * @property {number} count
 * @property {number} sum
 * @property {number} self
 * @property {number} min
 * @property {number} median
 * @property {number} p90
 * @property {number} p99
 * @property {number} max
 * @property {SpanPlace} slowest
 * @property {Bar[]} bars At most 24, in equal steps of the logarithm from `min` to `max`.
 */

/** @typedef {{low: number, high: number, count: number, slowest: SpanPlace | null}} Bar */

/**
 * `api/events?direction=forward|back&count&where`, and either `time` or `from`. It gives up to 500 matches in the order in
 * which it meets them. `time` starts forward with the first event at or after it, and back with the last before it.
 * `from` is the number of the first event to look at. It stops after a moment, so it may give too few or none, and a `next`.
 * @typedef {object} EventPage
 * @property {ListedEvent[]} events
 * @property {number | null} next The `from` with which to go on, unless the trace has no further event.
 * @property {Time} reached How far it has looked.
 */

/**
 * @typedef {object} ListedEvent
 * @property {number} number Its place in the trace, from 0.
 * @property {Time} time
 * @property {string} name
 * @property {"instant" | "begin" | "end" | "span"} kind
 * @property {number} row Its thread's row, which may be none that is shown.
 * @property {string} thread
 * @property {number | null} cpu
 * @property {[string, string][]} fields Names and values.
 * @property {[string, string][]} context
 */

/**
 * A report's data. It can answer no `span`, `explain`, `events` or `export`, and `figures` only for the whole.
 * @typedef {object} Embedded
 * @property {Overview} overview
 * @property {Row[]} rows
 * @property {Label[]} labels
 * @property {{row: number, lane: number, pieces: (number | string)[]}[]} lanes As in a `Window`, but each start counts from
 *   the lane's last, and the first from the overview's beginning. A start or a length past 2^53 is a string.
 * @property {{fromRow: number, from: Time, toRow: number, to: Time}[]} arrows
 * @property {Figures} figures Every row that they name is among `rows`, but a span that they name may be within a merged piece.
 */
