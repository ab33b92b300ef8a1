// Shortcuts, and the list of them.

import { $, make } from "./dom.js";
import { state } from "./state.js";

/** @type {{ mode: string, keys: string[], help: string, act: (key: string) => unknown }[]} */
const bound = [];

/** @param {State["mode"] | "both"} mode @param {string[]} keys @param {string} help @param {(key: string) => unknown} act */
export const onKey = (mode, keys, help, act) => bound.push({ mode, keys, help, act });

const active = () => bound.filter(({ mode }) => mode === "both" || mode === state.mode);

export function startKeys() {
  const dialog = /** @type {HTMLDialogElement} */ ($("help"));
  const open = () => {
    /** @param {string} key */
    const cap = (key) => make("kbd", {}, key === " " ? "Space" : key[0].toUpperCase() + key.slice(1));
    const rows = active().map(({ keys, help }) => {
      const caps = keys.length > 3 ? [cap(keys[0]), "… ", cap(keys[keys.length - 1])] : keys.slice(0, 2).map(cap);
      return [make("dt", {}, ...caps), make("dd", {}, help)];
    });
    $("keys").replaceChildren(...rows.flat());
    dialog.showModal();
  };
  $("help-open").onclick = open;
  $("help-close").onclick = () => dialog.close();
  onKey("both", ["?"], "This list", open);
  addEventListener("pointerdown", () => ($("alert").hidden = true));
  // After a click, Space must replay the sound, and not press that button again.
  addEventListener("click", ({ detail, target }) => detail && /** @type {Element} */ (target).closest("button")?.blur());
  addEventListener("keydown", (event) => {
    const target = /** @type {HTMLElement} */ (event.target);
    // AltGr, which some layouts need for brackets, comes as Ctrl with Alt.
    if (dialog.open || event.metaKey || (event.ctrlKey && !event.altKey)) return;
    if (target.matches("select, input:not([type=checkbox])")) return void (event.key === "Escape" && target.blur());
    if (event.key === " " && target.matches("button, input")) return;
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    const found = active().find(({ keys }) => keys.includes(key));
    if (!found) return;
    event.preventDefault();
    if (event.repeat && state.mode === "code") return; // A held key must not code unheard tokens.
    $("alert").hidden = true;
    found.act(key);
  });
}
