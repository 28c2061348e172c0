"""Renaming, merging and dropping labels, event types and roles."""

from collections import Counter
from collections.abc import Iterable, Iterator, Set

from msgspec.structs import replace

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import UsageError
from spanferry.core.events import EVENT_LABELS, EventSpec, list_event_references, prune_events
from spanferry.core.records import REASON_REJECTED, Argument, Record, Span, Unplaced, replace_spans
from spanferry.core.validation import (
    check_labels,
    check_observed_labels,
    find_similar_labels,
    normalize_items,
    parse_names,
)
from spanferry.datasets.label_rules import (
    LABEL_MAP_PRESETS,
    WILDCARD_LABEL,
    LabelRules,
    LabelRuleSet,
    parse_rule_set,
)
from spanferry.io.input import PathLike


def _collect_event_refs(record: Record) -> set[str]:
    """Return the ids that the events of `record` and of its source refer to."""
    events = (*record.events, *(record.source.events if record.source else ()))
    return {ref for event in events for ref in list_event_references(event)}


def _is_event_only_span(span: Span, event_refs: Set[str]) -> bool:
    return span.label in EVENT_LABELS and span.id in event_refs


class LabelMap:
    """Label mapping rules, with counts of their effects. A later rule overrides an earlier one."""

    def __init__(self, rules: LabelRules = (), kept_labels: str | Iterable[str] = ()) -> None:
        self.rules: dict[str, str | None] = {}
        self.rule_sets: list[dict[str, str | None]] = []  # `rules` is their union
        self.rule_files: list[PathLike] = []  # inputs, which no output may replace
        # Excludes the labels of presets, which need not occur in the input.
        self._explicit_rule_labels: set[str] = set()
        rule_sets: Iterable[LabelRuleSet] = normalize_items(rules)
        for rule_set in rule_sets:
            self._add_rule_set(rule_set)
        self._kept_labels = set(parse_names(kept_labels))
        self._check_kept_labels_reachable()
        self._source_labels: set[str] = set()
        self._unplaced_label_counts: Counter[str] = Counter()
        self._span_label_counts: Counter[str] = Counter()
        self._event_type_counts: Counter[str] = Counter()
        self._role_counts: Counter[str] = Counter()
        self._dropped_event_count = self._merged_span_count = 0

    def _add_rule_set(self, rule_set: LabelRuleSet) -> None:
        rules, path = parse_rule_set(rule_set)
        if path is not None:
            self.rule_files.append(path)
        self.rule_sets.append(rules)
        self.rules.update(rules)
        self._explicit_rule_labels.update(() if rules in LABEL_MAP_PRESETS.values() else rules)

    def _check_kept_labels_reachable(self) -> None:
        """Raise UsageError for a label to keep that the rules rename or drop and never produce."""
        target_labels = set(filter(None, self.rules.values()))
        unreachable_labels = sorted(
            label
            for label in self._kept_labels - target_labels
            if self._apply_rules(label) != label
        )
        if unreachable_labels:
            raise UsageError(
                "`labels` applies after `label_map`, which renames or drops "
                f"{', '.join(unreachable_labels)}. "
                f"Labels that `label_map` produces: {', '.join(sorted(target_labels)) or 'none'}.",
                code="unknown_label",
            )

    def _apply_rules(self, label: str) -> str | None:
        return self.rules.get(label, self.rules.get(WILDCARD_LABEL, label))

    def __bool__(self) -> bool:
        return bool(self.rules or self._kept_labels)

    def map_label(self, label: str) -> str | None:
        """Return the new label for `label`, or None if it is dropped."""
        new_label = self._apply_rules(label)
        return new_label if not self._kept_labels or new_label in self._kept_labels else None

    def map_role(self, role: str) -> str | None:
        """Return the new role, or None if it is dropped. The wildcard does not apply to roles."""
        return self.rules.get(role, role)

    def map_event_specs(self, event_specs: Iterable[EventSpec]) -> Iterator[EventSpec]:
        """Yield `event_specs` with their types and roles mapped, omitting dropped types."""
        for spec in event_specs:
            self._event_type_counts[spec.type] += 1
            self._role_counts.update(role for role, _ in spec.arguments)
            if event_type := self.map_label(spec.type):
                arguments = [
                    (new_role, span)
                    for role, span in spec.arguments
                    if (new_role := self.map_role(role))
                ]
                yield spec._replace(type=event_type, arguments=arguments)

    def __call__(self, record: Record) -> Record:
        """Return `record` with its spans and events, and those of its source, relabelled."""
        self._count_labels(record)
        mapped_record = self._map_record(record)
        kept_event_count = sum(self.map_label(event.type) is not None for event in record.events)
        self._dropped_event_count += kept_event_count - len(mapped_record.events)
        return mapped_record

    def _count_labels(self, record: Record) -> None:
        event_refs = _collect_event_refs(record)
        self._span_label_counts.update(
            span.label for span in record.spans if not _is_event_only_span(span, event_refs)
        )
        if record.events:
            self._event_type_counts.update(event.type for event in record.events)
            self._role_counts.update(
                argument.role for event in record.events for argument in event.arguments
            )
        if record.unplaced:
            spans = (unplaced.source for unplaced in record.unplaced)
            self._unplaced_label_counts.update(
                span.label for span in spans if not _is_event_only_span(span, event_refs)
            )
        if source := record.source:
            self._source_labels.update(
                span.label for span in source.spans if not _is_event_only_span(span, event_refs)
            )
            self._source_labels.update(event.type for event in source.events)

    def _get_observed_labels(self) -> set[str]:
        return {
            *self._span_label_counts,
            *self._event_type_counts,
            *self._unplaced_label_counts,
            *self._source_labels,
        }

    def map_records(self, records: Iterable[Record], origin: str) -> Iterator[Record]:
        """Yield the mapped records, then call `check_observed` before the stream ends."""
        yield from map(self, records)
        self.check_observed(origin)

    def check_records(self, records: Iterable[Record], origin: str) -> None:
        """Run `check_observed` in a separate pass, until every requested label has occurred."""
        counting_map = self.copy_without_counts()
        rule_labels = self._explicit_rule_labels - {WILDCARD_LABEL}
        for record in records:
            counting_map._count_labels(record)
            labels = counting_map._get_observed_labels()
            all_rules_match = rule_labels <= labels | counting_map._role_counts.keys()
            if all_rules_match and self._kept_labels <= set(map(self._apply_rules, labels)):
                return
        counting_map.check_observed(origin)

    def check_observed(self, origin: str = "the input") -> None:
        """Raise UsageError if a rule or a label to keep is wrong for the records seen so far."""
        labels = self._get_observed_labels()
        self._check_rules(labels, self._role_counts.keys(), origin)
        check_observed_labels(self._kept_labels, *self._make_label_check_arguments(labels, origin))

    def check_label_set(self, labels: Set[str], roles: Set[str], origin: str) -> None:
        """Like `check_observed`, for a complete label set: every label to keep must be in it."""
        self._check_rules(labels, roles, origin)
        check_labels(self._kept_labels, *self._make_label_check_arguments(labels, origin))

    def _make_label_check_arguments(
        self, labels: Set[str], origin: str
    ) -> tuple[set[str], str, str]:
        """Return the mapped labels, and the parameter and origin for an error about them."""
        mapped_labels = set(filter(None, map(self._apply_rules, labels)))
        return mapped_labels, "labels", f"{origin} after `label_map`" if self.rules else origin

    def _check_rules(self, labels: Set[str], roles: Set[str], origin: str) -> None:
        """Raise UsageError for an unmatched rule that is a typo or lets `*=` drop all labels."""
        available_labels = {*labels, *roles}
        unmatched_labels = self._explicit_rule_labels - {WILDCARD_LABEL} - available_labels
        unmapped_labels = available_labels - self.rules.keys()
        if WILDCARD_LABEL not in self.rules:  # PERSON=PER is valid for data that already has PER
            unmapped_labels -= set(self.rules.values())
        drops_all = bool(labels) and not any(map(self._apply_rules, labels))
        invalid_labels = [
            label
            for label in unmatched_labels
            if (drops_all and self.rules[label] and WILDCARD_LABEL in self.rules)
            or find_similar_labels(label, unmapped_labels)
        ]
        check_labels(invalid_labels, available_labels, "label_map", origin)

    def _map_events(self, record: Record) -> Record:
        events = []
        for event in record.events:
            if event_type := self.map_label(event.type):
                roles = (
                    (self.map_role(argument.role), argument.refs) for argument in event.arguments
                )
                arguments = tuple(Argument(role, refs) for role, refs in roles if role)
                events.append(replace(event, type=event_type, arguments=arguments))
        return prune_events(record, record.spans, events)

    def _map_record(
        self, record: Record, referenced_span_keys: Set[tuple[int, int, str]] = frozenset()
    ) -> Record:
        """Map each span by its own label. Spans in `referenced_span_keys` are never dropped."""
        original_refs, source = _collect_event_refs(record), record.source
        if source:
            # A remaining target span keeps its source span, even if that one's label is dropped.
            source = self._map_record(
                source,
                {
                    (span.source.start, span.source.end, span.source.label)
                    for span in record.spans
                    if span.source
                    and self.map_label(span.label)
                    and not _is_event_only_span(span, original_refs)
                },
            )
        if original_refs:
            record = replace(self._map_events(record), source=source)
        remaining_refs = _collect_event_refs(record)

        def map_span_label(span: Span) -> str | None:
            """Return the new label. An event-only span is kept while an event refers to it."""
            if _is_event_only_span(span, original_refs):
                return span.label if span.id in remaining_refs else None
            return self.map_label(span.label)

        spans = []
        seen_keys = set()
        unplaced = list(record.unplaced)
        for span in record.spans:
            label = map_span_label(span)
            if label is None and (span.start, span.end, span.label) in referenced_span_keys:
                label = span.label
            if label is None:
                if span.source and not _is_event_only_span(span, original_refs):
                    # This entry is removed below if the source span's label is dropped too.
                    unplaced.append(Unplaced(span.source, REASON_REJECTED))
                continue
            # Spans with the same range become duplicates when their labels are merged.
            key = (span.start, span.end, label)
            if key in seen_keys and span.id is None and span.meta is None and span.source is None:
                self._merged_span_count += 1
                continue
            seen_keys.add(key)
            source_span = span.source and replace(
                span.source, label=map_span_label(span.source) or span.source.label
            )
            spans.append(replace(span, label=label, source=source_span))
        unplaced = [
            replace(unplaced_span, source=replace(unplaced_span.source, label=label))
            for unplaced_span in unplaced
            if (label := map_span_label(unplaced_span.source))
        ]
        return replace(replace_spans(record, spans), unplaced=tuple(unplaced), source=source)

    def copy_without_counts(self) -> LabelMap:
        """Return a LabelMap with the same rules and with all counts at zero."""
        copy = LabelMap(self.rules, self._kept_labels)
        copy._explicit_rule_labels = self._explicit_rule_labels
        return copy

    def validate_and_report_labels(self, diagnostics: Diagnostics) -> None:
        """Call `check_observed`, then report the changes and the rules that matched no span."""
        self.check_observed()
        self.report_counts(diagnostics)
        self.report_unused_rules({*self._get_observed_labels(), *self._role_counts}, diagnostics)

    def report_counts(self, diagnostics: Diagnostics) -> None:
        """Add the counts of renamed and dropped items to `diagnostics`."""
        for item_type, label_counts, map_label in (
            ("spans", self._span_label_counts, self.map_label),
            ("unplaced spans", self._unplaced_label_counts, self.map_label),
            ("events", self._event_type_counts, self.map_label),
            ("arguments", self._role_counts, self.map_role),
        ):
            for label, count in sorted(label_counts.items()):
                if (new_label := map_label(label)) != label:
                    action = f"renamed to {new_label}" if new_label else "dropped"
                    diagnostics.increment_counter(f"{label} {item_type} {action}", count)
        diagnostics.increment_counter("duplicate spans merged", self._merged_span_count)
        diagnostics.increment_counter("events dropped with their spans", self._dropped_event_count)

    def report_unused_rules(self, labels: Set[str], diagnostics: Diagnostics) -> None:
        """Report the rules that match none of `labels`, because they are probably misspelled."""
        mapped_labels = set(map(self.map_label, labels))
        unused_labels = (self._explicit_rule_labels - {WILDCARD_LABEL} - labels) | (
            self._kept_labels - mapped_labels
        )
        if self.rules and self.rules.keys().isdisjoint(labels) and not unused_labels:
            diagnostics.add_message(
                f"no label mapping rule matches any of the labels: {', '.join(sorted(labels))}"
            )
        if unused_labels:
            label_list = ", ".join(sorted(labels)) or "none"
            diagnostics.add_message(
                f"no span is labelled {', '.join(sorted(unused_labels))}; "
                f"the labels are: {label_list}"
            )
