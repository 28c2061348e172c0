// The event roles of the span under review, and the anchors of those events.

import { createElement, isolateText, setContentOrHide } from "./dom.js";
import { formatLabel } from "./labels.js";
import { sliceText } from "./text.js";

const EVENT_LABELS = ["anchor", "argument"];

/** Return whether `span` exists only as an event's anchor or argument, with no entity label. */
export const isEventOnly = (span) =>
  span.event_roles.length > 0 && EVENT_LABELS.includes(span.label);

export const formatRoles = (span) =>
  [...new Set(span.event_roles.map(({ role }) => role))].join(", ");

/** Return the roles of an event-only `span` whose `label` is unchanged, or else the label. */
export const formatLabelOrRoles = (span, label) =>
  isEventOnly(span) && label === span.label ? formatRoles(span) : formatLabel(label);

const getEventAnchors = (item, eventRole) =>
  item.other_spans.filter((span) => eventRole.anchor_keys.includes(span.key));

/** Return the anchors of the events in which `item.span` is an argument. */
export const getAnchors = (item) =>
  item.span.event_roles
    .filter(({ role }) => role !== "anchor")
    .flatMap((eventRole) => getEventAnchors(item, eventRole));

const createAnchorElement = (text) =>
  createElement("span", { className: "anchor" }, isolateText(text));

function describeArgument(item, eventRole) {
  const anchors = getEventAnchors(item, eventRole);
  const anchor = anchors.find((span) => span.labeled_range) ?? anchors[0];
  if (!anchor) return [" of an event"];
  const anchorElement = createAnchorElement(anchor.source_form);
  if (!anchor.labeled_range)
    return [" of ", anchorElement, ", which is not marked in the translation"];
  const translation = anchor.source_range
    ? [", here ", createAnchorElement(sliceText(item.text, anchor.labeled_range))]
    : [];
  return [" of ", anchorElement, ...translation];
}

function describeAnchor(item, eventRole) {
  const argumentDescriptions = item.other_spans.flatMap((span) =>
    span.event_roles
      .filter(({ role, event_id: eventId }) => eventId === eventRole.event_id && role !== "anchor")
      .map(({ role }) => [isolateText(role), " “", isolateText(span.source_form), "”"]),
  );
  return [
    " of an event",
    ...argumentDescriptions.flatMap((nodes, index) => [index ? ", " : " with ", ...nodes]),
  ];
}

export function renderEventRoles(item, isAdding) {
  const listItems = item.span.event_roles.map((eventRole) =>
    createElement(
      "li",
      {},
      "The ",
      createElement("strong", {}, isolateText(eventRole.role)),
      eventRole.role === "anchor"
        ? describeAnchor(item, eventRole)
        : describeArgument(item, eventRole),
      createElement(
        "span",
        { className: "muted" },
        " (type: ",
        isolateText(eventRole.event_type),
        ")",
      ),
    ),
  );
  setContentOrHide("event-roles", !isAdding && listItems);
}
