// Keyboard shortcuts. A button's `data-key` attribute both displays and binds its shortcut.

import { isBusy } from "./session.js";

/** Return the digit of `event.key`, or of `event.code` on layouts with no digits in the top row. */
export const getDigit = (event) =>
  /^\d$/.exec(event.key)?.[0] ?? /^Digit(\d)$/.exec(event.code)?.[1];

function getKeyName(event) {
  if (["?", "؟"].includes(event.key)) return "?";
  if (/^[a-z]$/i.test(event.key)) return event.key.toUpperCase();
  if (event.key === "Escape") return "Esc";
  // On non-Latin layouts, such as Persian or Russian, use the key's position in the US layout.
  return getDigit(event) ?? /^Key(\w)$/.exec(event.code)?.[1] ?? event.key;
}

/**
 * Bind the buttons' shortcuts, and `handlersByKey` for keys that have no button.
 * If a handler returns false, the key keeps its default action.
 */
export function bindKeys(handlersByKey) {
  document.addEventListener("keydown", (event) => {
    const key = getKeyName(event);
    // Auto-repeat would otherwise answer several items in a row.
    if (event.repeat && key === "Enter") return event.preventDefault();
    if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented) return;
    if (event.target.closest("input, dialog[open]")) return;
    if (key === "Enter" && event.target.closest("button")) return;
    if (isBusy() || (event.repeat && !key.startsWith("Arrow"))) return;
    const buttons = [...document.querySelectorAll("button[data-key]")];
    const button = buttons.find(({ dataset, offsetParent }) => dataset.key === key && offsetParent);
    if (button) button.click();
    else if (!handlersByKey[key] || handlersByKey[key](event) === false) return;
    event.preventDefault();
  });
}
