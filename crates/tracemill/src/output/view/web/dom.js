// Makes and finds the page's elements. Strings become text nodes, never markup.

/** @typedef {Node | string | null} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} [attributes]
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  fill(node, ...children);
  return node;
}

/**
 * Replaces what a node holds.
 * @param {Element} node
 * @param {Child[]} children
 */
export function fill(node, ...children) {
  node.replaceChildren(...children.filter((child) => child !== null));
}

/** @param {string} id */
export function byId(id) {
  return typedById(id, HTMLElement);
}

/**
 * @template {HTMLElement} Type
 * @param {string} id
 * @param {new () => Type} type
 * @returns {Type}
 */
export function typedById(id, type) {
  const node = document.getElementById(id);
  if (!(node instanceof type)) throw new Error(`the page has no #${id}`);
  return node;
}

/**
 * @param {string} text
 * @param {() => void} onClick
 * @param {Record<string, string>} [attributes]
 */
export function button(text, onClick, attributes = {}) {
  const node = element("button", { type: "button", ...attributes }, text);
  node.addEventListener("click", onClick);
  return node;
}

/**
 * A button that looks like a link.
 * @param {string} text
 * @param {() => void} onClick
 * @param {Record<string, string>} [attributes]
 */
export function link(text, onClick, attributes = {}) {
  return button(text, onClick, { class: "link", ...attributes });
}

/**
 * @param {string} title
 * @param {Child[]} children
 */
export function section(title, ...children) {
  return element("section", {}, element("h3", {}, title), ...children);
}

/** @param {string} text */
export function aside(text) {
  return element("p", { class: "muted" }, text);
}

/**
 * Names beside their values.
 * @param {[string, Child][]} items
 */
export function pairs(items) {
  const list = element("dl", { class: "pairs" });
  for (const [name, value] of items) list.append(element("dt", {}, name), element("dd", {}, value));
  return list;
}

/**
 * A horizontal bar of parts, each with a class for its colour and a share from 0 to 1.
 * @param {{tone: string, share: number}[]} parts
 */
export function meter(parts) {
  const bar = element("span", { class: "meter", "aria-hidden": "true" });
  for (const { tone, share } of parts) {
    if (!(share > 0)) continue;
    const part = element("i", { class: tone });
    part.style.width = `max(1px, ${100 * share}%)`;
    bar.append(part);
  }
  return bar;
}

/**
 * A command for the shell, with a button that copies it.
 * @param {string} command
 */
export function commandLine(command) {
  const code = element("code", { title: command }, command);
  const copy = button("Copy", async () => {
    try {
      await navigator.clipboard.writeText(command);
      copy.textContent = "Copied";
    } catch {
      // Without the right to the clipboard, the text is left ready for Ctrl+C.
      getSelection()?.selectAllChildren(code);
    }
  });
  return element("div", { class: "command" }, code, copy);
}

/**
 * Has a screen reader say this.
 * @param {string} text
 */
export function announce(text) {
  byId("announcement").textContent = text;
}

/**
 * Follows a drag of the main button that starts on a node.
 * @param {HTMLElement} node
 * @param {(down: PointerEvent) => ((move: PointerEvent) => void) | null} begin Gives what to do at each move.
 * @param {() => void} [end]
 */
export function onDrag(node, begin, end) {
  /** @type {((move: PointerEvent) => void) | null} */
  let follow = null;
  node.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    follow = begin(event);
    if (follow) node.setPointerCapture(event.pointerId);
  });
  node.addEventListener("pointermove", (event) => follow?.(event));
  node.addEventListener("lostpointercapture", () => {
    follow = null;
    end?.();
  });
}
