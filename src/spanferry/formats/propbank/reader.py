"""Reading of Universal Propositions."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy

from msgspec.structs import replace

from spanferry.core.events import ANCHOR_LABEL, ARGUMENT_LABEL, EventSpec, add_events
from spanferry.core.records import Range, Record, Span
from spanferry.formats.conll import META_KEY
from spanferry.formats.conll.reader import read_records as read_conll_records
from spanferry.formats.dependency_trees import PREDICATE_EVENT_TYPE, DependencyTree
from spanferry.formats.propbank import (
    BLANK_CELLS,
    CONTINUATION_PREFIX,
    HEAD_COLUMN_INDEX,
    NOT_ANNOTATED_COMMENT,
    ROLES_BY_CELL,
    SENSE_KEY,
    VERB_CELL,
    Predicate,
    parse_predicates,
)
from spanferry.formats.read_context import OptionalRecordIterator, ReadContext
from spanferry.text.offsets import get_char_range

PhraseExpander = Callable[[int, Predicate], Range]


def read_records(context: ReadContext) -> OptionalRecordIterator:
    """Yield one record per sentence, with an event for each predicate."""
    conll_context = copy(context)
    conll_context.include_labels = False
    for record in read_conll_records(conll_context):
        context.line_number = conll_context.line_number
        if record is None or not context.include_labels:
            yield record
        else:
            yield from context.build_records([record], _add_events)


def _add_events(context: ReadContext, record: Record) -> Record:
    metadata = record.meta.get(META_KEY, {})
    if NOT_ANNOTATED_COMMENT in metadata.get("comments", ()):
        context.increment_counter("sentences marked as not annotated, whose events are unknown")
        return replace(record, unknown=((0, len(record.text)),))
    if "misc_key" in metadata:
        context.diagnostics.add_message(
            "the tags in MISC are skipped; --input-format conllu reads them"
        )
    predicates = parse_predicates(metadata.get("columns", ()))
    if not predicates:
        return record
    expand_phrase = create_phrase_expander(record)
    skipped_count = sum(
        cell not in BLANK_CELLS
        and cell not in ROLES_BY_CELL
        and cell != VERB_CELL
        and not cell.startswith(CONTINUATION_PREFIX)
        for predicate in predicates
        for cell in predicate.roles
    )
    context.diagnostics.increment_counter(
        "arguments other than ARG0 and ARG1 skipped", skipped_count
    )
    return add_events(
        record, [build_event_spec(record, predicate, expand_phrase) for predicate in predicates]
    )


def has_tree(columns: Sequence[str | list[str]]) -> bool:
    """Return whether the sentence's HEAD column has any value."""
    return any(cell not in BLANK_CELLS for cell in columns[HEAD_COLUMN_INDEX])


def create_phrase_expander(record: Record) -> PhraseExpander:
    """Return a function from a role's word index and its predicate to the phrase's word range.

    The phrase is the word's subtree. Without a tree, it is the word and the following words that
    have the same role with the prefix `C-`.
    """
    if not has_tree(record.meta[META_KEY]["columns"]):
        return _get_continuation_range
    tree = DependencyTree.from_record(record)
    return lambda word_index, predicate: (
        (word_index, word_index + 1)
        if word_index == predicate.word_index
        else tree.get_phrase_range(word_index, predicate.word_index)
    )


def _get_continuation_range(word_index: int, predicate: Predicate) -> Range:
    roles, stop_index = predicate.roles, word_index + 1
    while stop_index < len(roles) and roles[stop_index] == CONTINUATION_PREFIX + roles[word_index]:
        stop_index += 1
    return word_index, stop_index


def iterate_arguments(predicate: Predicate) -> Iterator[tuple[str, int]]:
    """Yield (role, word index) for each agent and patient of `predicate`."""
    return (
        (ROLES_BY_CELL[cell], word_index)
        for word_index, cell in enumerate(predicate.roles)
        if cell in ROLES_BY_CELL
    )


def build_event_spec(
    record: Record, predicate: Predicate, expand_phrase: PhraseExpander
) -> EventSpec:
    """Return the event of `predicate`, with its anchor, arguments and sense."""

    def build_span(word_index: int, label: str) -> Span:
        return Span(*get_char_range(record.tokens, *expand_phrase(word_index, predicate)), label)

    arguments = [
        (role, build_span(word_index, ARGUMENT_LABEL))
        for role, word_index in iterate_arguments(predicate)
    ]
    return EventSpec(
        PREDICATE_EVENT_TYPE,
        build_span(predicate.word_index, ANCHOR_LABEL),
        arguments,
        {SENSE_KEY: predicate.sense},
    )
