// Display names of labels, and the label selection dialog.

import { createElement, getElement, setContent, showDialog } from "./dom.js";
import { getDigit } from "./keys.js";
import { callApi, session } from "./session.js";

const LABEL_DESCRIPTIONS = new Map([
  ["PER", "person"],
  ["LOC", "place"],
  ["ORG", "organisation"],
  ["GPE", "country or town"],
  ["MISC", "other name"],
]);
const MAX_SHORTCUT_COUNT = 9; // one per digit key

export const formatLabel = (label) =>
  LABEL_DESCRIPTIONS.has(label) ? `${LABEL_DESCRIPTIONS.get(label)} (${label})` : label;

const filterInput = getElement("label-filter");

function renderLabelList() {
  const query = filterInput.value.trim();
  const lowercaseQuery = query.toLowerCase();
  const isExactMatch = (label) => label.toLowerCase() === lowercaseQuery;
  const matchingLabels = session.config.labels
    .filter((label) => formatLabel(label).toLowerCase().includes(lowercaseQuery))
    .sort((a, b) => isExactMatch(b) - isExactMatch(a));
  const createButton = (label, text, key) =>
    createElement(
      "button",
      { dataset: key ? { key } : {}, onclick: () => getElement("label-dialog").close(label) },
      text,
    );
  const buttons = matchingLabels.map((label, index) => {
    const key = query ? index === 0 && "Enter" : index < MAX_SHORTCUT_COUNT && index + 1;
    return createButton(label, formatLabel(label), key);
  });
  const isNewLabel = query && !matchingLabels.some(isExactMatch);
  setContent(
    "label-list",
    buttons,
    isNewLabel && createButton(query, `New label: ${query}`, !matchingLabels.length && "Enter"),
  );
}

filterInput.addEventListener("input", renderLabelList);
filterInput.addEventListener("keydown", (event) => {
  const key = filterInput.value ? event.key === "Enter" && "Enter" : getDigit(event);
  const button =
    key && !event.isComposing && getElement("label-list").querySelector(`[data-key="${key}"]`);
  if (button) {
    event.preventDefault();
    button.click();
  }
});

/** Resolve to the chosen label, or to "" if cancelled. Reject if the server finds it invalid. */
export async function chooseLabel() {
  filterInput.value = "";
  renderLabelList();
  const label = await showDialog("label-dialog");
  if (label) await callApi("check_label", { label });
  if (label && !session.config.labels.includes(label)) session.config.labels.push(label);
  return label;
}
