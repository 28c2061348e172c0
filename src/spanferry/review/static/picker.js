// Selection of a range in the target text, by pointer or arrow keys.

import {
  getGraphemeRanges,
  getWordRanges,
  hasOverlap,
  renderSegments,
  scrollToHighlight,
  toggleSegmentClass,
} from "./text.js";

export class RangePicker {
  range = null;
  #units = []; // the selectable ranges: words, or graphemes in character mode
  #segments = [];
  #unitByNode = new Map();
  #pointerDown = null; // while the pointer is down, `{ unit }` with the first unit of the drag
  #isDragging = false;
  #firstClickUnit = null; // the first unit of a two-click selection

  constructor(element, onChange) {
    this.element = element;
    this.onChange = onChange;
    element.addEventListener("pointerdown", (event) => this.#handlePointerDown(event));
    element.addEventListener("pointermove", (event) => this.#handlePointerMove(event));
    element.addEventListener("pointerup", (event) => this.#handlePointerUp(event));
    element.addEventListener("pointercancel", () => (this.#pointerDown = null));
  }

  /**
   * Render `text` with `range` selected and `otherRanges` underlined. `anchorRanges`, a subset of
   * `otherRanges`, are emphasised. `previewRange` can later show any of `previewRanges`.
   */
  renderText({ text, tokens, isCharacterMode, range, otherRanges, anchorRanges, previewRanges }) {
    const codePoints = [...text];
    const units = isCharacterMode ? getGraphemeRanges(text) : getWordRanges(text, tokens);
    this.#units = units.filter((unit) =>
      codePoints
        .slice(...unit)
        .join("")
        .trim(),
    );
    this.#segments = renderSegments(this.element, text, [
      ...this.#units,
      range,
      ...otherRanges,
      ...previewRanges,
    ]);
    this.#unitByNode.clear();
    let unitIndex = 0;
    for (const segment of this.#segments) {
      while (this.#units[unitIndex]?.[1] <= segment.range[0]) unitIndex += 1;
      if (hasOverlap(segment.range, this.#units[unitIndex])) {
        this.#unitByNode.set(segment.node, this.#units[unitIndex]);
        segment.node.className = "unit";
      }
    }
    toggleSegmentClass(this.#segments, "other-span", otherRanges);
    toggleSegmentClass(this.#segments, "anchor", anchorRanges);
    this.selectRange(range);
    scrollToHighlight(this.element);
  }

  selectRange(range) {
    this.range = range && range.slice(0, 2);
    this.#firstClickUnit = null;
    toggleSegmentClass(this.#segments, "highlighted", [range]);
    this.onChange();
  }

  previewRange(range) {
    toggleSegmentClass(this.#segments, "previewed", [range]);
  }

  /**
   * Move the "start" or "end" boundary by one unit, left (-1) or right (1) on the screen.
   * If it crosses the other boundary, only the new unit is selected.
   */
  moveBoundary(boundaryName, screenDirection) {
    const isForward = (this.element.dir === "rtl" ? -screenDirection : screenDirection) > 0;
    if (!this.range) return this.selectAdjacentUnit(isForward);
    const [start, end] = this.range;
    const boundaryIndex = boundaryName === "start" ? 0 : 1;
    const unit = isForward
      ? this.#units.find((candidate) => candidate[boundaryIndex] > this.range[boundaryIndex])
      : this.#units.findLast((candidate) => candidate[boundaryIndex] < this.range[boundaryIndex]);
    if (!unit) return;
    const newRange = boundaryIndex ? [start, unit[1]] : [unit[0], end];
    this.selectRange(newRange[0] < newRange[1] ? newRange : unit);
    scrollToHighlight(this.element);
  }

  /** Select only the unit after the current range if `isForward`, or else the unit before it. */
  selectAdjacentUnit(isForward) {
    const [start, end] = this.range ?? [Infinity, 0];
    const unit = isForward
      ? this.#units.find((candidate) => candidate[0] >= end)
      : this.#units.findLast((candidate) => candidate[1] <= start);
    if (unit) this.selectRange(unit);
    scrollToHighlight(this.element);
  }

  #getUnitAtPointer(event) {
    return this.#unitByNode.get(document.elementFromPoint(event.clientX, event.clientY));
  }

  #selectEnclosingRange(firstRange, secondRange) {
    const start = Math.min(firstRange[0], secondRange[0]);
    this.selectRange([start, Math.max(firstRange[1], secondRange[1])]);
  }

  #handlePointerDown(event) {
    if (event.button !== 0 || event.offsetX > this.element.clientWidth + this.element.clientLeft)
      return;
    // If the drag starts outside any unit, the first unit that it enters becomes its start.
    this.#pointerDown = { unit: this.#getUnitAtPointer(event) };
    this.#isDragging = false;
    this.element.setPointerCapture(event.pointerId);
  }

  #handlePointerMove(event) {
    const unit = this.#pointerDown && this.#getUnitAtPointer(event);
    if (!unit || (unit === this.#pointerDown.unit && !this.#isDragging)) return;
    this.#isDragging = true;
    this.#selectEnclosingRange((this.#pointerDown.unit ??= unit), unit);
  }

  #handlePointerUp(event) {
    const unit = this.#pointerDown?.unit;
    this.#pointerDown = null;
    if (!unit || this.#isDragging) return;
    const startRange = this.#firstClickUnit ?? (event.shiftKey ? this.range : null);
    this.#selectEnclosingRange(startRange ?? unit, unit);
    this.#firstClickUnit = startRange ? null : unit;
  }
}
