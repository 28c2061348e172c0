// Text segmentation and rendering. Offsets count code points, as on the server, not UTF-16 units.

import { createElement } from "./dom.js";

// The Unicode blocks that are reserved for right-to-left scripts.
const RIGHT_TO_LEFT_PATTERN =
  /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]/u;
const CONTEXT_LENGTH = 60; // code points on each side of an excerpt's range
const segmenter = new Intl.Segmenter(undefined, { granularity: "grapheme" });

/** Return "rtl" or "ltr" by majority of words: a Persian sentence can start with a Latin name. */
export function detectDirection(text) {
  const words = text.match(/\p{L}[\p{L}\p{M}]*/gu) ?? [];
  const rtlWordCount = words.filter((word) => RIGHT_TO_LEFT_PATTERN.test(word)).length;
  return rtlWordCount && 2 * rtlWordCount >= words.length ? "rtl" : "ltr";
}

export const sliceText = (text, [start, end]) => [...text].slice(start, end).join("");

export const hasOverlap = (firstRange, secondRange) =>
  Boolean(secondRange) && firstRange[0] < secondRange[1] && secondRange[0] < firstRange[1];

/** Return the range of each grapheme cluster in `text`. */
export function getGraphemeRanges(text) {
  let end = 0;
  return Array.from(segmenter.segment(text), ({ segment }) => [end, (end += [...segment].length)]);
}

/** Return the ranges of `tokens`, extended and merged so that none splits a grapheme cluster. */
export function getWordRanges(text, tokens) {
  const graphemeByOffset = getGraphemeRanges(text).flatMap((range) =>
    Array(range[1] - range[0]).fill(range),
  );
  const wordRanges = [];
  for (const [tokenStart, tokenEnd] of tokens.filter(([start, end]) => start < end)) {
    const [start, end] = [graphemeByOffset[tokenStart][0], graphemeByOffset[tokenEnd - 1][1]];
    if (start < wordRanges.at(-1)?.[1]) wordRanges.at(-1)[1] = end;
    else wordRanges.push([start, end]);
  }
  return wordRanges;
}

/** Render `text` in `element`, split at the boundaries of `ranges`, and return the segments. */
export function renderSegments(element, text, ranges) {
  const codePoints = [...text];
  const offsets = ranges.filter(Boolean).flatMap((range) => range.slice(0, 2));
  const boundaries = [...new Set([0, codePoints.length, ...offsets])].sort((a, b) => a - b);
  const segments = boundaries.slice(1).map((end, index) => ({
    range: [boundaries[index], end],
    node: createElement("span", {}, codePoints.slice(boundaries[index], end).join("")),
  }));
  element.dir = detectDirection(text);
  element.replaceChildren();
  for (const { node } of segments) element.append(node);
  return segments;
}

/** Add `className` to the segments that overlap `ranges`, and remove it from all others. */
export function toggleSegmentClass(segments, className, ranges) {
  for (const segment of segments) {
    segment.node.classList.toggle(
      className,
      ranges.some((range) => hasOverlap(segment.range, range)),
    );
  }
}

/** Scroll `element`, but not the page, until its highlighted text is visible. */
export function scrollToHighlight(element) {
  const highlightRect = element.querySelector(".highlighted")?.getBoundingClientRect();
  const elementRect = element.getBoundingClientRect();
  if (
    highlightRect &&
    (highlightRect.top < elementRect.top || highlightRect.bottom > elementRect.bottom)
  ) {
    element.scrollTop += highlightRect.top - elementRect.top - elementRect.height / 3;
  }
}

/** Return an element with `range` highlighted in context, or the start of `text` if it is null. */
export function createExcerpt(text, range, className = "") {
  const [start, end] = range ?? [0, 0];
  const contextRange = range
    ? [start - CONTEXT_LENGTH, end + CONTEXT_LENGTH]
    : [0, 5 * CONTEXT_LENGTH];
  const graphemes = getGraphemeRanges(text).filter((grapheme) =>
    hasOverlap(grapheme, contextRange),
  );
  const [excerptStart, excerptEnd] = [graphemes[0]?.[0] ?? 0, graphemes.at(-1)?.[1] ?? 0];
  return createElement(
    "span",
    { className: `excerpt ${className}`, dir: detectDirection(text), lang: "", translate: false },
    excerptStart > 0 && "…",
    sliceText(text, [excerptStart, start]),
    range && createElement("mark", {}, sliceText(text, range)),
    sliceText(text, [end, excerptEnd]),
    excerptEnd < [...text].length && "…",
  );
}
