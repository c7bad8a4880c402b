// A table that sorts by its headings, and shows its rows a page at a time.

import { element, fill, link } from "./dom.js";
import { formatCount } from "./format.js";

/** @import { Child } from "./dom.js" */

/**
 * @template Item
 * @typedef {object} Column
 * @property {string} title
 * @property {string} [style] The class of its cells.
 * @property {(item: Item) => Child | Child[]} cell
 * @property {(item: Item) => number | string} [key] What it sorts by. Numbers go down first, and names up.
 */

/**
 * Rows that are sorted among themselves, under a heading if it has a title.
 * @template Item
 * @typedef {{title: string, items: Item[]}} Group
 */

const FIRST_ROWS = 50;
const MORE_ROWS = 500;

/** @template Item */
export class Table {
  element = element("table");
  #head = this.element.createTHead();
  /** @type {Group<Item>[]} */
  #groups = [];
  #isAscending = false;
  /** Called for each row as it is made. @type {(line: HTMLTableRowElement, item: Item) => void} */
  onRow = () => {};

  /**
   * @param {Column<Item>[]} columns
   * @param {string} sortedBy A column's title. With none, the items keep their order.
   */
  constructor(columns, sortedBy) {
    this.columns = columns;
    this.sorted = columns.find(({ title, key }) => key && title === sortedBy);
    this.headings = columns.map((column) => {
      const title = column.key ? link(column.title, () => this.#sortBy(column)) : column.title;
      return element("th", { class: column.style ?? "", scope: "col" }, title);
    });
    this.#head.append(element("tr", {}, ...this.headings));
  }

  /** @param {Group<Item>[]} groups */
  show(groups) {
    this.#groups = groups;
    for (const [index, heading] of this.headings.entries()) {
      heading.removeAttribute("aria-sort");
      if (this.columns[index] === this.sorted) {
        heading.setAttribute("aria-sort", this.#isAscending ? "ascending" : "descending");
      }
    }
    for (const body of [...this.element.tBodies]) body.remove();
    for (const { title, items } of groups) {
      const body = this.element.createTBody();
      if (title) {
        fill(
          body,
          element("tr", {}, element("th", { colspan: String(this.columns.length), scope: "rowgroup" }, title)),
        );
      }
      this.#append(body, this.#inOrder(items), FIRST_ROWS);
    }
  }

  /** @param {Column<Item>} column */
  #sortBy(column) {
    const sample = this.#groups[0]?.items[0];
    const hasNames = sample !== undefined && typeof column.key?.(sample) === "string";
    this.#isAscending = column === this.sorted ? !this.#isAscending : hasNames;
    this.sorted = column;
    this.show(this.#groups);
  }

  /** @param {Item[]} items */
  #inOrder(items) {
    const key = this.sorted?.key;
    if (!key) return items;
    const sign = this.#isAscending ? 1 : -1;
    const collator = new Intl.Collator("en", { numeric: true });
    return items.toSorted((one, other) => {
      const [first, second] = [key(one), key(other)];
      return sign * (typeof first === "string" ? collator.compare(first, String(second)) : first - Number(second));
    });
  }

  /**
   * Adds the first rows, and a button for the others.
   * @param {HTMLTableSectionElement} body
   * @param {Item[]} items
   * @param {number} count
   */
  #append(body, items, count) {
    for (const item of items.slice(0, count)) {
      const cells = this.columns.map(({ style = "", cell }) => element("td", { class: style }, ...[cell(item)].flat()));
      this.onRow(body.appendChild(element("tr", {}, ...cells)), item);
    }
    const rest = items.slice(count);
    if (rest.length === 0) return;
    const more = link(`Show more (${formatCount(rest.length)} left)`, () => {
      this.#append(body, rest, MORE_ROWS);
      line.nextElementSibling?.querySelector("button")?.focus();
      line.remove();
    });
    const line = element(
      "tr",
      { class: "more" },
      element("td", { class: "text", colspan: String(this.columns.length) }, more),
    );
    body.append(line);
  }
}

/**
 * A table of items in their own order.
 * @template Item
 * @param {Column<Item>[]} columns
 * @param {Item[]} items
 */
export function plainTable(columns, items) {
  const table = new Table(columns, "");
  table.show([{ title: "", items }]);
  return table.element;
}
