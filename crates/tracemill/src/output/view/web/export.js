// The dialog that saves the selected range, or else the window, as a file.

import { button, byId, element, fill, typedById } from "./dom.js";
import { formatDuration, formatTime, messageOf } from "./format.js";
import { lengthOf } from "./range.js";
import { Latest } from "./source.js";

/** @import { Store } from "./store.js" */

/** How long the browser is given to start saving, before the file's memory is freed. */
const SAVE_TIME_MS = 60_000;

/** @param {Store} store */
export function attachExport(store) {
  const { reader } = store.source;
  if (!reader) return;
  const dialog = typedById("export-dialog", HTMLDialogElement);
  const status = byId("export-status");
  const work = new Latest();
  dialog.addEventListener("close", () => work.cancel());

  /**
   * @param {string} text
   * @param {string} tone
   */
  function say(text, tone) {
    status.textContent = text;
    status.className = tone;
  }

  byId("export").hidden = store.overview.exports.length === 0;
  byId("export").addEventListener("click", () => {
    const range = store.range ?? store.view;
    const what = store.range ? "The selected range" : "The window";
    byId("export-range").textContent = `${what}: ${formatDuration(lengthOf(range))} from ${formatTime(range.begin)}`;
    const choices = store.overview.exports.map(({ to, title }) =>
      button(title, async () => {
        const signal = work.restart();
        say("Writing… Closing this stops it.", "muted");
        try {
          const file = await reader.export(to, range, signal);
          save(file);
          say(`Saved as ${file.name}`, "muted");
        } catch (error) {
          if (!signal.aborted) say(messageOf(error), "error");
        }
      }),
    );
    fill(byId("export-choices"), ...choices);
    say("", "");
    dialog.showModal();
    choices[0]?.focus();
  });
}

/** @param {File} file */
function save(file) {
  const address = URL.createObjectURL(file);
  element("a", { href: address, download: file.name }).click();
  setTimeout(() => URL.revokeObjectURL(address), SAVE_TIME_MS);
}
