// Rendering of one review item. The answer handlers are in review.js.

import { createElement, getElement, isolateText, setContent, setContentOrHide } from "./dom.js";
import {
  formatLabelOrRoles,
  formatRoles,
  getAnchors,
  isEventOnly,
  renderEventRoles,
} from "./events.js";
import { formatLabel } from "./labels.js";
import {
  hasOverlap,
  renderSegments,
  scrollToHighlight,
  sliceText,
  toggleSegmentClass,
} from "./text.js";

const VERDICT_DESCRIPTIONS = {
  absent: "Not in this translation",
  rejected: "Should not be marked",
  bad_pair: "Sentences don’t match",
  skipped: "Skipped",
};
const MAX_CHOICE_COUNT = 9; // one per digit key

export function describeAnswer(item, { verdict, labeled_range: range }) {
  if (!range) return [VERDICT_DESCRIPTIONS[verdict]];
  return [
    "“",
    isolateText(sliceText(item.text, range)),
    `” as ${formatLabelOrRoles(item.span, range[2])}`,
  ];
}

/** Return the numbered choices: the reviewers' answers in a conflict, or else the alternatives. */
export function getChoices(item) {
  const answers = Object.entries(item.answers_by_reviewer).map(([reviewer, answer]) => ({
    reviewer,
    answer,
  }));
  const alternatives = item.alternatives.map(({ start, end }) => ({ range: [start, end] }));
  return (answers.length > 1 ? answers : alternatives).slice(0, MAX_CHOICE_COUNT);
}

export const getChoiceRange = (choice) => choice.range ?? choice.answer.labeled_range;

export function renderSource(item, isAdding) {
  getElement("source-panel").hidden = item.source_text === null;
  const otherRanges = item.other_spans.map((span) => span.source_range);
  const allRanges = [item.span.source_range, ...otherRanges];
  const segments = renderSegments(getElement("source"), item.source_text ?? "", allRanges);
  toggleSegmentClass(segments, "other-span", isAdding ? allRanges : otherRanges);
  toggleSegmentClass(
    segments,
    "anchor",
    isAdding ? [] : getAnchors(item).map((anchor) => anchor.source_range),
  );
  toggleSegmentClass(segments, "highlighted", isAdding ? [] : [item.span.source_range]);
  scrollToHighlight(getElement("source"));
}

export function renderChoices(item, choices, { onSelect, onPreview }) {
  const buttons = choices.map((choice, index) => {
    const showPreview = () => onPreview(getChoiceRange(choice));
    const hidePreview = () => onPreview(null);
    const handlers = {
      onpointerenter: showPreview,
      onfocus: showPreview,
      onpointerleave: hidePreview,
      onblur: hidePreview,
    };
    return createElement(
      "button",
      { dataset: { key: index + 1 }, onclick: () => onSelect(choice), ...handlers },
      choice.range
        ? isolateText(sliceText(item.text, choice.range))
        : describeAnswer(item, choice.answer),
      choice.reviewer && createElement("small", {}, "says ", isolateText(choice.reviewer)),
    );
  });
  const prompt = choices[0]?.reviewer
    ? "Choose:"
    : item.span.labeled_range
      ? "Or is it:"
      : "Is it:";
  setContent(
    "choices",
    buttons.length > 0 && createElement("span", { className: "muted" }, prompt),
    buttons,
  );
}

export function renderOtherSpans(item, onOpen) {
  const buttons = item.other_spans.map((span) =>
    createElement(
      "button",
      { onclick: () => onOpen(span.key) },
      isolateText(span.labeled_range ? sliceText(item.text, span.labeled_range) : span.source_form),
      createElement(
        "small",
        {},
        span.event_roles.length ? formatRoles(span) : span.label,
        !span.labeled_range && ", not marked",
        span.is_decided && " ✓",
      ),
    ),
  );
  setContent("other-spans", buttons.length > 0 && "Also marked here:", buttons);
}

function formatQuestion(item, isAdding) {
  if (isAdding) return ["Which words did nobody mark?"];
  if (getChoices(item)[0]?.reviewer) return ["The reviewers differ. Which is right?"];
  const attributeName = isEventOnly(item.span) ? "role" : "label";
  if (!item.span.source_range) return [`Are the marked words and their ${attributeName} right?`];
  const quotedForm = ["“", isolateText(item.span.source_form), "”"];
  if (!item.span.labeled_range) return ["Which words of the translation say ", ...quotedForm, "?"];
  return ["Do the marked words say ", ...quotedForm, "?"];
}

/** Render the question, and show the controls that apply to `item`. */
export function renderQuestion(item, isAdding) {
  setContent("question", formatQuestion(item, isAdding));
  renderEventRoles(item, isAdding);
  const misalignmentWarning =
    item.flags.includes("misaligned") && "These sentences may not be translations of each other.";
  setContentOrHide("warning", misalignmentWarning);
  setContent(
    "reject",
    item.span.source_range ? "Wrongly marked in the original" : "Should not be marked",
  );
  for (const id of ["absent", "bad-pair"]) getElement(id).hidden = !item.span.source_range;
  for (const id of ["relabel", "skip", "choices", "verdicts", "add-span", "other-spans"])
    getElement(id).hidden = isAdding;
  // Roles come from the source and cannot be changed, and an added span would belong to no event.
  if (isEventOnly(item.span)) getElement("relabel").hidden = true;
  if ([item.span, ...item.other_spans].every(isEventOnly)) getElement("add-span").hidden = true;
}

/** Render the controls that depend on the selected `range` and `label`. */
export function renderSelection(item, { range, label, isAdding }) {
  const isChanged = String(range && [...range, label]) !== String(item.span.labeled_range);
  setContent(
    "accept",
    isAdding ? "Add these words" : isChanged || !range ? "Save my choice" : "Yes, that’s right",
  );
  getElement("accept").disabled = !range;
  getElement("cancel").hidden = !isAdding && !isChanged;
  setContent(
    "relabel",
    createElement("span", { className: "wide-only" }, "Label: "),
    createElement("strong", {}, formatLabel(label)),
  );
  // Event spans may overlap other spans.
  const spansToCheck = item.span.event_roles.length ? [] : item.other_spans;
  const overlappingSpan =
    range && isChanged && spansToCheck.find((span) => hasOverlap(range, span.labeled_range));
  // The warning is below the sentence, so that the sentence does not shift during a drag.
  setContentOrHide(
    "overlap-warning",
    overlappingSpan && [
      "This overlaps “",
      isolateText(sliceText(item.text, overlappingSpan.labeled_range)),
      "”.",
    ],
  );
  setContent(
    "selection-announcement",
    range ? `Marked: ${sliceText(item.text, range)}` : "Nothing is marked.",
  );
}
