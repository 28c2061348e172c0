// The progress bar, the answer counts, and the estimate of the remaining errors.

import { createElement, getElement, pluralize, setContent, setContentOrHide } from "./dom.js";
import { session } from "./session.js";

const formatPercentage = (ratio) => `${(100 * ratio).toFixed(1)}%`;
const formatCount = (count) => count.toLocaleString("en");

function formatEstimate({ precision, errors_left: errorCount, unchecked, conflicts }) {
  if (session.config.queue === "conflicts")
    return [`${pluralize(conflicts, "conflict")} to resolve`];
  if (precision) {
    const [low, high] = [precision.low, precision.high].map(formatPercentage);
    const interval = `(95% interval ${low} to ${high})`;
    return [
      createElement("strong", {}, `${formatPercentage(precision.share)} were right`),
      ` ${interval}`,
    ];
  }
  if (!unchecked) return ["Everything has been checked"];
  const errorText =
    errorCount < 0.5 ? "Probably no error" : `About ${pluralize(Math.round(errorCount), "error")}`;
  return [
    createElement("strong", {}, `${errorText} left`),
    ` among ${formatCount(unchecked)} unchecked`,
  ];
}

export function renderProgress(progress) {
  const {
    answered: answeredCount,
    carried: propagatedCount,
    skipped: skippedCount,
    waiting: remainingCount,
    spent: isBudgetExhausted,
  } = progress;
  getElement("progress-bar").value = answeredCount / (answeredCount + remainingCount || 1);
  const countTexts = [
    `${formatCount(answeredCount)} answered`,
    propagatedCount && `${formatCount(propagatedCount)} also resolved`,
    skippedCount && `${formatCount(skippedCount)} skipped`,
    `${formatCount(remainingCount)} to go`,
  ];
  setContent(
    "counts",
    countTexts
      .filter(Boolean)
      .flatMap((text, index) => [index > 0 && " · ", createElement("span", {}, text)]),
  );
  setContent("estimate", formatEstimate(progress));
  const emptyQueueMessage =
    answeredCount + skippedCount
      ? "That was the last one. Thank you!"
      : "There is nothing to review.";
  setContent(
    "completion-title",
    isBudgetExhausted
      ? `You have given the ${pluralize(answeredCount, "answer")} asked of you. Thank you!`
      : emptyQueueMessage,
  );
  setContentOrHide(
    "restore-skipped",
    skippedCount > 0 &&
      !isBudgetExhausted &&
      `Look again at the ${formatCount(skippedCount)} you skipped`,
  );
}
