// The review view: the state of the current item, and the handlers that submit answers.

import { getElement, pluralize } from "./dom.js";
import { getAnchors } from "./events.js";
import * as itemView from "./item_view.js";
import { chooseLabel, formatLabel } from "./labels.js";
import { RangePicker } from "./picker.js";
import { renderProgress } from "./progress.js";
import { showPropagationDialog } from "./propagation.js";
import {
  callApi,
  createActionRequest,
  getElapsedSeconds,
  runAction,
  showAlert,
  showStatus,
  startTimer,
} from "./session.js";

let item = null;
let label = "";
let isAdding = false;
let isCharacterMode = false;

const picker = new RangePicker(getElement("target"), () => {
  itemView.renderSelection(item, { range: picker.range, label, isAdding });
});

function renderItem(range) {
  const choices = itemView.getChoices(item);
  const otherSpans = [...item.other_spans, ...(isAdding ? [item.span] : [])];
  itemView.renderQuestion(item, isAdding);
  itemView.renderSource(item, isAdding);
  itemView.renderChoices(item, choices, {
    onSelect: submitChoice,
    onPreview: (choiceRange) => picker.previewRange(choiceRange),
  });
  itemView.renderOtherSpans(item, (itemKey) =>
    runAction(() => showItem({ pair_key: item.pair_key, item_key: itemKey })),
  );
  getElement("character-mode").ariaPressed = isCharacterMode;
  picker.renderText({
    text: item.text,
    tokens: item.tokens,
    isCharacterMode,
    range,
    otherRanges: otherSpans.map((span) => span.labeled_range),
    anchorRanges: isAdding ? [] : getAnchors(item).map((anchor) => anchor.labeled_range),
    previewRanges: choices.map(itemView.getChoiceRange),
  });
  getElement("item").focus({ preventScroll: true });
}

function resetSelection() {
  isAdding = false;
  label = item.span.label;
  renderItem(item.span.labeled_range);
}

/** Show the item with the `pair_key` and `item_key` of `request`, or else the next item. */
export async function showItem(request = {}) {
  const response = await callApi("get_item", request);
  item = response.item;
  showAlert(response.lexicon_error);
  renderProgress(response.progress);
  getElement("item").hidden = !item;
  getElement("completion").hidden = Boolean(item);
  if (item) resetSelection();
  else getElement("completion").focus();
  window.scrollTo(0, 0);
  startTimer();
}

function describeEffect(answer) {
  if (answer.labeled_range)
    return `The marked words would be saved as ${formatLabel(answer.labeled_range[2])}`;
  return answer.verdict === "absent"
    ? "The translations would lose their marks, as they omit the name"
    : "The original and the translation would lose their marks";
}

async function submitAnswer(answer) {
  const { pair_key: pairKey, span } = item;
  const request = createActionRequest({
    pair_key: pairKey,
    item_key: span.key,
    answer,
    is_addition: isAdding,
  });
  const preview = await callApi("submit_answer", request);
  const statusMessage = [
    answer.verdict === "skipped" ? "" : "Saved: ",
    ...itemView.describeAnswer(item, answer),
  ];
  showStatus(statusMessage);
  const excludedIds =
    preview && (await showPropagationDialog(preview, request.action_token, describeEffect(answer)));
  if (excludedIds) {
    const propagatedCount = await callApi("propagate_decision", {
      action_token: request.action_token,
      seconds: getElapsedSeconds(),
      excluded_ids: excludedIds,
    });
    showStatus(statusMessage, `, here and in ${pluralize(propagatedCount, "other place")}`);
  }
  await showItem({ pair_key: pairKey, item_key: isAdding ? span.key : "" });
}

const createPlacedAnswer = (range) => ({
  verdict: "placed",
  labeled_range: [range[0], range[1], label],
});
const submitChoice = (choice) =>
  runAction(() => submitAnswer(choice.answer ?? createPlacedAnswer(choice.range)));

async function changeLabel() {
  const chosenLabel = await chooseLabel();
  label = chosenLabel || label;
  renderItem(picker.range);
  return chosenLabel;
}

async function acceptSelection() {
  if (!isAdding || (await changeLabel())) await submitAnswer(createPlacedAnswer(picker.range));
}

const createVerdictAction = (verdict) => () => submitAnswer({ verdict });
const actionsByButtonId = {
  accept: acceptSelection,
  relabel: changeLabel,
  cancel: resetSelection,
  absent: createVerdictAction("absent"),
  reject: createVerdictAction("rejected"),
  "bad-pair": createVerdictAction("bad_pair"),
  skip: createVerdictAction("skipped"),
  "add-span"() {
    isAdding = true;
    renderItem(null);
  },
  "character-mode"() {
    isCharacterMode = !isCharacterMode;
    renderItem(picker.range);
  },
  async "restore-skipped"() {
    await callApi("restore_skipped_items");
    await showItem();
  },
};
for (const [id, action] of Object.entries(actionsByButtonId))
  getElement(id).onclick = () => runAction(action);

/** Wrap `handler` so that the key keeps its default action, scrolling, if no item is visible. */
const requireVisibleItem = (handler) => (event) =>
  Boolean(getElement("item").offsetParent) && handler(event);
const getBoundaryName = (event) => (event.shiftKey ? "start" : "end");

export const arrowKeyHandlers = {
  ArrowLeft: requireVisibleItem((event) => picker.moveBoundary(getBoundaryName(event), -1)),
  ArrowRight: requireVisibleItem((event) => picker.moveBoundary(getBoundaryName(event), 1)),
  ArrowUp: requireVisibleItem(() => picker.selectAdjacentUnit(false)),
  ArrowDown: requireVisibleItem(() => picker.selectAdjacentUnit(true)),
};
