// The Selection tab: the selected span's facts, fields and stack, and its explanation.

import { aside, button, commandLine, element, fill, link, pairs, section } from "./dom.js";
import { explanationOf } from "./explanation.js";
import { formatCompact, formatExact, formatTime, messageOf } from "./format.js";
import { palette } from "./palette.js";
import { describeLength } from "./piece.js";
import { INSTANTS_LANE, STATES_LANE } from "./protocol.js";
import { framed, isSameRange, parseRange } from "./range.js";
import { Latest } from "./source.js";
import { fullNameOf, parsePlace } from "./store.js";

/** @import { Child } from "./dom.js" */
/** @import { Navigation } from "./navigation.js" */
/** @import { ListedEvent, SpanDetails, SpanPlace } from "./protocol.js" */
/** @import { Reader } from "./source.js" */
/** @import { Place } from "./store.js" */

/** A span over more events than this is only explained when the user asks. */
const MOST_EVENTS_UNASKED = 5e6;

export class SelectionTab {
  id = "selection";
  title = "Selection";
  #body = element("div", { class: "scroller" });
  content = [this.#body];

  #headline = element("div", { class: "headline" });
  #details = element("div", { id: "details", class: "stack" });
  #explanation = element("div", { id: "explanation", class: "stack" });
  #detailsWork = new Latest();
  #explanationWork = new Latest();
  /** Whether the selection's details could not be had, which a longer index may mend. */
  #isIncomplete = false;

  /** @param {Navigation} navigation */
  constructor(navigation) {
    this.navigation = navigation;
    this.store = navigation.store;
    this.store.on(["selected"], () => this.#load());
    this.store.on(["theme"], () => this.store.selected && this.#showHeadline(this.store.selected));
    this.store.on(["trace"], () => this.#isIncomplete && this.store.status.isIndexed && this.#load());
    this.#load();
  }

  /** It follows the selection even while it is hidden, since the timeline draws the explanation's steps. */
  setShown() {}

  async #load() {
    const signal = this.#detailsWork.restart();
    this.#explanationWork.cancel();
    this.#isIncomplete = false;
    const { selected, source } = this.store;
    if (!selected) {
      fill(this.#body, element("p", { class: "notice" }, "Click a span on the timeline, or a maximum under Spans."));
      return;
    }
    this.#showHeadline(selected);
    fill(this.#details, pairs(this.#factsOf(selected)));
    fill(this.#explanation);
    fill(this.#body, this.#headline, element("div", { class: "cards" }, this.#details, this.#explanation));
    if (!source.reader) {
      const command = commandLine(this.store.commandFor(framed(selected)));
      fill(this.#explanation, section("Its fields, stack and explanation", command));
      return;
    }

    try {
      const details = await source.reader.span(selected, signal);
      if (!details) throw new Error("The trace has no span here.");
      this.#showDetails(selected, details, source.reader);
      this.#offerExplanation(selected, source.reader);
    } catch (error) {
      if (signal.aborted) return;
      this.#isIncomplete = true;
      this.#details.append(element("p", { class: "error" }, messageOf(error)));
    }
  }

  /** @param {Place} place */
  #showHeadline(place) {
    fill(
      this.#headline,
      palette.swatch(place.name, place.kind),
      element("h2", { title: place.name }, place.name),
      place.lane === INSTANTS_LANE ? null : element("span", {}, describeLength(place)),
      place.kind === place.name ? null : element("span", { class: "muted" }, place.kind),
      button("Zoom", () => this.navigation.zoomToSelection(), { title: "Zoom to it (Z)" }),
      button("Set range", () => this.store.setRange(place), { title: "Make it the range of the figures (M)" }),
    );
  }

  /**
   * What a place tells by itself.
   * @param {Place} place
   */
  #factsOf(place) {
    /** @type {[string, Child][]} */
    const facts = [];
    /**
     * @param {string} title
     * @param {number | undefined} id
     */
    const addRow = (title, id) => {
      const row = id === undefined ? undefined : this.store.rowsById.get(id);
      if (row) facts.push([title, link(fullNameOf(row), () => this.navigation.goToRow(row.id))]);
    };
    addRow("Track", place.row);
    addRow("Runs", place.threadRow);
    if (place.isRounded) return facts;
    const offset = element(
      "span",
      { class: "muted" },
      `  ${formatExact(place.begin - this.store.bounds.begin)} from the start`,
    );
    facts.push([
      place.lane === INSTANTS_LANE ? "Time" : "Begins",
      element("span", {}, formatTime(place.begin), offset),
    ]);
    if (place.lane !== INSTANTS_LANE) {
      facts.push([place.isUnmeasured ? "Open for" : "Lasts", formatExact(place.end - place.begin)]);
    }
    return facts;
  }

  /**
   * @param {Place} place
   * @param {SpanDetails} details
   * @param {Reader} reader
   */
  #showDetails(place, { span, facts, stack, beginEvent, endEvent }, reader) {
    // A place from the address, or of a rounded or very long piece, may be only near the span's own.
    if (place.isRounded || place.name !== span.name || !isSameRange(place, parseRange(span))) {
      Object.assign(place, parsePlace(span), { isRounded: false });
      this.#showHeadline(place);
      this.store.emit("overlay");
    }
    const known = this.#factsOf(place);
    const frames = stack.map((outer) =>
      element(
        "li",
        {},
        link(outer.name, () => this.#goToOuter(outer, place, reader)),
      ),
    );
    fill(
      this.#details,
      pairs([...known, ...facts.filter(([title]) => !known.some(([other]) => other === title))]),
      fieldsOf(endEvent ? "Begin" : "Event", beginEvent),
      fieldsOf("End", endEvent),
      frames.length > 0
        ? section("Stack, innermost first", element("ul", { id: "stack", class: "frames" }, ...frames.reverse()))
        : null,
    );
  }

  /**
   * @param {SpanPlace} outer
   * @param {Place} inner
   * @param {Reader} reader
   */
  async #goToOuter(outer, inner, reader) {
    // Its own beginning may also be its neighbour's end, so it is looked for just after.
    const begin = BigInt(outer.begin);
    const time = inner.end > begin ? begin + 1n : begin;
    const signal = this.#detailsWork.restart();
    try {
      const details = await reader.span({ row: outer.row, lane: outer.lane, begin: time, end: time }, signal);
      if (details) this.navigation.goToSpan(parsePlace(details.span));
    } catch (error) {
      if (!signal.aborted) this.#details.append(element("p", { class: "error" }, messageOf(error)));
    }
  }

  /**
   * @param {Place} place
   * @param {Reader} reader
   */
  #offerExplanation(place, reader) {
    const isOfWork = place.lane >= 0 && place.kind !== "cpu" && place.kind !== "idle" && !place.isUnmeasured;
    if (!isOfWork && place.lane !== STATES_LANE) return;
    if (this.store.estimateEvents(place) < MOST_EVENTS_UNASKED) this.#explain(place, reader);
    else this.#showExplainButton(place, reader);
  }

  /**
   * @param {Place} place
   * @param {Reader} reader
   */
  #showExplainButton(place, reader) {
    this.#explanationWork.cancel();
    const cost = aside(
      `Explaining this takes reading about ${formatCompact(this.store.estimateEvents(place))} events.`,
    );
    fill(
      this.#explanation,
      section(
        "Explanation",
        cost,
        button("Explain", () => this.#explain(place, reader)),
      ),
    );
  }

  /**
   * @param {Place} place
   * @param {Reader} reader
   */
  async #explain(place, reader) {
    const signal = this.#explanationWork.restart();
    fill(
      this.#explanation,
      section(
        "Explanation",
        aside("Reading…"),
        button("Cancel", () => this.#showExplainButton(place, reader)),
      ),
    );
    try {
      const explained = await reader.explain(place, signal);
      fill(this.#explanation, ...explanationOf(explained, place, this.navigation));
      this.navigation.showPath(explained.steps.map((step) => ({ ...step, ...parseRange(step) })));
    } catch (error) {
      if (signal.aborted) return;
      this.#isIncomplete = !this.store.status.isIndexed;
      fill(this.#explanation, section("Explanation", aside(messageOf(error))));
    }
  }
}

/**
 * @param {string} title
 * @param {ListedEvent | null} event
 */
function fieldsOf(title, event) {
  if (!event) return null;
  /** @type {[string, Child][]} */
  const items = [...event.fields, ...event.context];
  if (event.cpu !== null) items.push(["on CPU", String(event.cpu)]);
  const heading = element("h3", {}, `${title} `, element("code", {}, event.name));
  return element("section", {}, heading, pairs(items));
}
