"""Writing of Universal Propositions."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

import msgspec
from msgspec.structs import replace

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.events import AGENT_ROLE, PATIENT_ROLE, MentionResolver, has_entity_labels
from spanferry.core.records import Event, Range, Record, Span
from spanferry.formats.conll import META_KEY, MISC_COLUMN_INDEX, TAG_ROLE, ConllMetadata
from spanferry.formats.conll.writer import (
    build_default_conllu_columns,
    can_reuse_columns,
    encode_conllu,
    get_conll_metadata,
)
from spanferry.formats.dependency_trees import PREDICATE_EVENT_TYPE, DependencyTree
from spanferry.formats.options import WriteOptions
from spanferry.formats.propbank import (
    CONTINUATION_PREFIX,
    FLAG_COLUMN_INDEX,
    NOT_ANNOTATED_COMMENT,
    PREDICATE_FLAG,
    ROLES_BY_CELL,
    SENSE_KEY,
    VERB_CELL,
    Columns,
    Predicate,
    has_predicate_flags,
    parse_predicates,
)
from spanferry.formats.propbank.reader import create_phrase_expander, has_tree, iterate_arguments
from spanferry.formats.read_context import InvalidRecordError
from spanferry.formats.tagged_tokens import get_output_tokens
from spanferry.text.offsets import get_token_range

_LOOKAHEAD_RECORDS = 1000  # records inspected to choose the file's layout
# The key is whether the layout marks each predicate with PREDICATE_FLAG.
_ROLE_CELLS_BY_LAYOUT = {
    False: {AGENT_ROLE: "ARG0", PATIENT_ROLE: "ARG1"},
    True: {AGENT_ROLE: "A0", PATIENT_ROLE: "A1"},
}


def _peek_records(records: Iterable[Record]) -> tuple[list[Record], Iterator[Record]]:
    stream = iter(records)
    first_records = list(islice(stream, _LOOKAHEAD_RECORDS))
    return first_records, chain(first_records, stream)


def encode_tags_or_events(
    records: Iterable[Record], options: WriteOptions, diagnostics: Diagnostics
) -> Iterator[bytes]:
    """Yield CoNLL-U: propositions if the first records have events and no entities, else tags."""
    first_records, records = _peek_records(records)
    if any(record.events for record in first_records) and not any(
        map(has_entity_labels, first_records)
    ):
        diagnostics.add_message("the events are written as Universal Propositions")
        return encode_records(records, options, diagnostics)

    def count_dropped_events() -> Iterator[Record]:
        for record in records:
            hint = "--output-format propbank writes them instead of the tags"
            diagnostics.increment_counter(f"events omitted ({hint})", len(record.events))
            yield record

    return encode_conllu(count_dropped_events(), options, diagnostics)


def encode_records(
    records: Iterable[Record], options: WriteOptions, diagnostics: Diagnostics
) -> Iterator[bytes]:
    """Yield CoNLL-U with one column per predicate, in the layout that the records had."""
    first_records, records = _peek_records(records)
    use_predicate_flags = any(
        has_predicate_flags(get_conll_metadata(record).columns) for record in first_records
    )
    sentences = (
        _PropositionColumnBuilder(record, use_predicate_flags, options, diagnostics).build_record()
        for record in records
    )
    return encode_conllu(sentences, options, diagnostics)


class _PropositionColumnBuilder:
    """A converter of one record's events to sense and role columns."""

    def __init__(
        self,
        record: Record,
        use_predicate_flags: bool,
        options: WriteOptions,
        diagnostics: Diagnostics,
    ) -> None:
        self._has_predicate_flags = use_predicate_flags
        self._diagnostics = diagnostics
        self._resolve_mentions = MentionResolver(record)
        record = replace(record, tokens=get_output_tokens(record, options, diagnostics))
        self._is_unannotated = record.unknown == ((0, len(record.text)),) and not record.events
        metadata = get_conll_metadata(record)
        if self._is_unannotated and NOT_ANNOTATED_COMMENT in metadata.comments:
            record = replace(record, unknown=())  # NOT_ANNOTATED_COMMENT replaces the marker
        comments = [line for line in metadata.comments if line != NOT_ANNOTATED_COMMENT]
        self._metadata = replace(
            metadata, comments=[NOT_ANNOTATED_COMMENT] * self._is_unannotated + comments
        )
        self._original_predicates: dict[int, Predicate] = {}
        self._head_indices: Sequence[int] = ()
        columns = metadata.columns
        are_columns_reusable = (
            can_reuse_columns(columns, record.words)
            and TAG_ROLE not in columns[: MISC_COLUMN_INDEX + 1]
        )
        if are_columns_reusable and has_tree(columns):
            with suppress(InvalidRecordError):
                self._head_indices = DependencyTree.from_record(record).heads
            are_columns_reusable = bool(self._head_indices)
        if not are_columns_reusable:
            diagnostics.increment_counter("records whose other columns were dropped", bool(columns))
            columns = build_default_conllu_columns(record, record.words)
        with suppress(ValueError):  # the extra columns are not propositions
            self._original_predicates = {
                predicate.word_index: predicate for predicate in parse_predicates(columns)
            }
        self._columns = columns[: MISC_COLUMN_INDEX + 1]
        if has_predicate_flags(columns):
            self._columns[FLAG_COLUMN_INDEX:] = [["_"] * len(record.tokens)] * 2
        self._record = self._replace_columns(record, self._columns)
        self._expand_phrase = create_phrase_expander(self._record)

    def _replace_columns(self, record: Record, columns: Columns) -> Record:
        metadata = ConllMetadata(
            self._metadata.comments, list(columns), non_token_rows=self._metadata.non_token_rows
        )
        return replace(record, meta={META_KEY: msgspec.to_builtins(metadata)})

    def build_record(self) -> Record:
        """Return the record with its spans and events replaced by proposition columns."""
        record, predicates_by_index = self._record, dict[int, Predicate]()
        for event in record.events:
            predicate = self._build_predicate(event)
            if (
                predicate is None
                or predicates_by_index.setdefault(predicate.word_index, predicate) is not predicate
            ):
                self._diagnostics.increment_counter(
                    "events omitted because their anchor word is missing or already a predicate"
                )
        has_entities = has_entity_labels(record)
        self._diagnostics.increment_counter(
            "records whose span labels cannot be stored as propositions", has_entities
        )
        senses = [
            predicates_by_index[word_index].sense if word_index in predicates_by_index else "_"
            for word_index in range(len(record.tokens))
        ]
        columns = list(self._columns)
        if self._has_predicate_flags:
            columns[FLAG_COLUMN_INDEX:] = [
                ["_" if sense == "_" else PREDICATE_FLAG for sense in senses]
            ]
        columns += [
            senses,
            *(
                list(predicates_by_index[word_index].roles)
                for word_index in sorted(predicates_by_index)
            ),
        ]
        if not senses or self._is_unannotated:
            columns = list(self._columns) if senses else []
        return self._replace_columns(replace(record, spans=(), events=()), columns)

    def _get_word_range(self, spans: Sequence[Span]) -> Range | None:
        """Return the word range of the first of `spans`, or None if it covers no word."""
        self._diagnostics.increment_counter(
            "mentions after the first omitted", max(len(spans) - 1, 0)
        )
        start_index, stop_index = (
            get_token_range(self._record.tokens, spans[0].start, spans[0].end) if spans else (0, 0)
        )
        return (start_index, stop_index) if start_index < stop_index else None

    def _find_head_index(self, word_range: Range) -> int:
        """Return the index of the phrase's head, or of its first word if there is no tree."""
        word_indices = range(*word_range)
        return next(
            (
                index
                for index in word_indices
                if not self._head_indices or self._head_indices[index] not in word_indices
            ),
            word_range[0],
        )

    def _build_predicate(self, event: Event) -> Predicate | None:
        anchors = self._resolve_mentions(event.anchors)
        if (anchor_range := self._get_word_range(anchors)) is None:
            return None
        word_index, diagnostics = self._find_head_index(anchor_range), self._diagnostics
        diagnostics.increment_counter(
            "events whose type cannot be stored in a proposition",
            event.type != PREDICATE_EVENT_TYPE,
        )
        # A predicted event must not inherit the other roles of a gold predicate on the same word.
        original_predicate = (
            self._original_predicates.get(word_index) if anchors[0].origin is None else None
        )
        roles = ["_"] * len(self._record.tokens)
        if original_predicate and self._head_indices:
            roles = ["_" if cell in ROLES_BY_CELL else cell for cell in original_predicate.roles]
        sense = "_".join(str((event.meta or {}).get(SENSE_KEY, "")).split())
        predicate = Predicate(
            word_index, sense or f"{'_'.join(self._record.words[word_index].split())}.XX", roles
        )
        if not self._head_indices or not (original_predicate or self._has_predicate_flags):
            self._assign_role(predicate, roles, anchor_range, VERB_CELL, word_index)
        original_head_indices = (
            {
                (role, self._expand_phrase(index, original_predicate)): index
                for role, index in iterate_arguments(original_predicate)
            }
            if original_predicate
            else {}
        )
        for argument in event.arguments:
            cell = _ROLE_CELLS_BY_LAYOUT[self._has_predicate_flags].get(argument.role)
            word_range = (
                self._get_word_range(self._resolve_mentions(argument.refs)) if cell else None
            )
            if cell and word_range:
                head_index = original_head_indices.get(
                    (argument.role, word_range), self._find_head_index(word_range)
                )
                if roles[head_index] not in (*ROLES_BY_CELL, VERB_CELL):
                    self._assign_role(predicate, roles, word_range, cell, head_index)
                    continue
            diagnostics.increment_counter(
                f"{argument.role} arguments omitted because their role or head word is unavailable"
            )
        return predicate

    def _assign_role(
        self, predicate: Predicate, roles: list[str], word_range: Range, cell: str, head_index: int
    ) -> None:
        roles[head_index] = cell
        for word_index in () if self._head_indices else range(head_index + 1, word_range[1]):
            if roles[word_index] == "_":
                roles[word_index] = CONTINUATION_PREFIX + cell
        description = (
            "spans that will be read back with different boundaries, such as their head's subtree"
        )
        self._diagnostics.increment_counter(
            description, self._expand_phrase(head_index, predicate) != word_range
        )
