// The lexicon view: the undecided entries, with their examples.

import { createElement, getElement, isolateText, pluralize, setContent } from "./dom.js";
import { chooseLabel, formatLabel } from "./labels.js";
import {
  callApi,
  createActionRequest,
  runAction,
  session,
  showAlert,
  showStatus,
  startTimer,
} from "./session.js";
import { createExcerpt } from "./text.js";

const EMPTY_LEXICON_MESSAGE =
  "Your answers add to it as you review. To list every name of the corpus here, run " +
  "“spanferry lexicon build”, and pass its file to “review serve” with --lexicon.";

/** Return an excerpt of the example `text`, in which square brackets enclose the mention. */
function createExample(text, className) {
  const [, prefix, mention, suffix] = /^(.*?)\[([^[]*?)\](.*)$/su.exec(text) ?? [];
  if (mention === undefined) return text && createExcerpt(text, null, className);
  const start = [...prefix].length;
  return createExcerpt(prefix + mention + suffix, [start, start + [...mention].length], className);
}

function createFormRow(row, createEditButton) {
  const isUndecided = row.status === "proposed";
  const targetForm = row.target ? isolateText(row.target) : "No translation was found";
  const details = [pluralize(row.count, "time"), !isUndecided && row.status]
    .filter(Boolean)
    .join(", ");
  return createElement(
    "div",
    { className: "row form-row" },
    createElement(
      "div",
      {},
      createElement("strong", {}, targetForm),
      createElement("span", { className: "muted" }, details),
      createExample(row.source_example, "muted"),
      createExample(row.example, ""),
    ),
    row.target && isUndecided && createEditButton("Right", { approved: row.target }),
    row.target && isUndecided && createEditButton("Wrong", { rejected: row.target }),
  );
}

function createEntry(rows, index) {
  const { source, label, proposed_label: proposedLabel } = rows[0];

  async function submitEdit(fields) {
    const edit = { source, label: proposedLabel || label, ...fields };
    await callApi("submit_lexicon_edit", createActionRequest({ edit }));
    showStatus("Saved in the lexicon: “", isolateText(source), "”");
    await showLexicon(getElement("entries").children.length);
    const entries = getElement("entries").children;
    entries[Math.min(index, entries.length - 1)]?.focus();
  }

  async function changeLabel() {
    const chosenLabel = await chooseLabel();
    if (chosenLabel && chosenLabel !== label) await submitEdit({ new_label: chosenLabel });
  }

  const createEditButton = (text, fields) =>
    createElement("button", { onclick: () => runAction(() => submitEdit(fields)) }, text);
  const prompt = "Type its translation";
  const input = createElement("input", {
    placeholder: prompt,
    ariaLabel: prompt,
    dir: "auto",
    required: true,
  });
  const handleSubmit = (event) => {
    event.preventDefault();
    const targetForm = input.value.trim().replace(/\s+/g, " ").normalize();
    if (targetForm) runAction(() => submitEdit({ approved: targetForm }));
  };
  return createElement(
    "li",
    { className: "entry", tabIndex: -1 },
    createElement(
      "div",
      { className: "row" },
      createElement("h3", {}, isolateText(source)),
      createElement(
        "button",
        { className: "borderless", onclick: () => runAction(changeLabel) },
        `Label: ${formatLabel(label)}`,
      ),
      Object.assign(createEditButton("Not a name", { dismissed: true }), {
        className: "borderless",
      }),
    ),
    rows.map((row) => createFormRow(row, createEditButton)),
    createElement(
      "form",
      { className: "row", onsubmit: handleSubmit },
      input,
      createElement("button", {}, "Add"),
    ),
  );
}

/** Show the undecided entries, loading pages until there are at least `minEntryCount`. */
export async function showLexicon(minEntryCount = 1) {
  const entries = [];
  let page;
  do {
    page = await callApi("list_lexicon_entries", { offset: entries.length });
    entries.push(...page.entries);
  } while (page.entries.length && entries.length < Math.min(minEntryCount, page.total_count));
  showAlert(page.lexicon_error);
  setContent(
    "lexicon-title",
    pluralize(page.total_count, "open entry", "open entries"),
    " in ",
    isolateText(session.config.lexicon_name),
  );
  const description =
    "A decision here holds for every mention, the next time that this lexicon is used.";
  setContent("lexicon-description", page.total_count ? description : EMPTY_LEXICON_MESSAGE);
  setContent("entries", entries.map(createEntry));
  getElement("more-entries").hidden = entries.length >= page.total_count;
  startTimer();
}

getElement("more-entries").onclick = () =>
  runAction(async () => {
    const visibleCount = getElement("entries").children.length;
    await showLexicon(visibleCount + 1);
    getElement("entries").children[visibleCount]?.focus();
  });
