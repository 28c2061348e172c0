"""Dependency trees, and the events whose arguments are their subtrees."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from spanferry.core.events import ANCHOR_LABEL, ARGUMENT_LABEL, EventSpec, add_events
from spanferry.core.records import Range, Record, Span
from spanferry.formats.conll import META_KEY
from spanferry.formats.read_context import InvalidRecordError
from spanferry.text.offsets import get_char_range

PREDICATE_EVENT_TYPE = "predicate"  # the type of every event built from a tree

# The predicate's word index, and a (role, head word index) pair for each argument.
PredicateFrame = tuple[int, Sequence[tuple[str, int]]]

_UPOS_COLUMN_INDEX, _HEAD_COLUMN_INDEX, _RELATION_COLUMN_INDEX = 3, 6, 7


@dataclass(frozen=True, slots=True)
class DependencyTree:
    """A sentence, and for each token its universal tag, head (-1 for a root) and relation."""

    record: Record
    pos_tags: Sequence[str]
    heads: Sequence[int]
    relations: Sequence[str]
    children: Mapping[int, Sequence[int]]

    @classmethod
    def from_record(cls, record: Record) -> DependencyTree:
        """Build the tree from the CoNLL-U columns in `record.meta`."""
        columns = record.meta.get(META_KEY, {}).get("columns", ())
        required_columns = (
            columns[column_index] if column_index < len(columns) else None
            for column_index in (0, _UPOS_COLUMN_INDEX, _HEAD_COLUMN_INDEX, _RELATION_COLUMN_INDEX)
        )
        if not all(
            isinstance(column, list) and len(column) == len(record.tokens)
            for column in required_columns
        ):
            raise InvalidRecordError(
                "the sentence lacks the CoNLL-U columns ID, UPOS, HEAD or DEPREL.", code="no_tree"
            )
        if "" in record.words:
            raise InvalidRecordError("a word of the sentence is empty.", code="no_tree")
        indices_by_word_id = {
            word_id: word_index for word_index, word_id in enumerate(columns[0])
        } | {"0": -1}
        if unknown_heads := [
            head for head in columns[_HEAD_COLUMN_INDEX] if head not in indices_by_word_id
        ]:
            raise InvalidRecordError(
                f"the head {unknown_heads[0]!r} is not a word id in the sentence.", code="no_tree"
            )
        heads, children = (
            [indices_by_word_id[head] for head in columns[_HEAD_COLUMN_INDEX]],
            defaultdict(list),
        )
        for word_index, head in enumerate(heads):
            children[head].append(word_index)
        return cls(
            record, columns[_UPOS_COLUMN_INDEX], heads, columns[_RELATION_COLUMN_INDEX], children
        )

    def get_phrase_range(self, head_index: int, predicate_index: int) -> Range:
        """Return the contiguous range of the subtree at `head_index`, without outer punctuation.

        The subtree at `predicate_index` is excluded, because an argument can be the predicate's
        ancestor, as a noun is for the verb of its relative clause.
        """
        descendant_indices = [head_index]
        for word_index in descendant_indices:
            # Excluding the head also breaks any cycle.
            descendant_indices += (
                index
                for index in self.children.get(word_index, ())
                if index not in (head_index, predicate_index)
            )
        subtree_indices = set(descendant_indices)
        first_index = last_index = head_index
        while first_index - 1 in subtree_indices:
            first_index -= 1
        while last_index + 1 in subtree_indices:
            last_index += 1
        word_indices = [
            index
            for index in range(first_index, last_index + 1)
            if index == head_index or self.pos_tags[index] != "PUNCT"
        ]
        return word_indices[0], word_indices[-1] + 1

    def build_event_record(self, frames: Iterable[PredicateFrame]) -> Record:
        """Return the sentence with one event per frame and no other labels or metadata.

        Phrases with the same range share one span.
        """

        def build_span(word_range: Range, label: str) -> Span:
            return Span(*get_char_range(self.record.tokens, *word_range), label)

        event_specs = [
            EventSpec(
                PREDICATE_EVENT_TYPE,
                build_span((word_index, word_index + 1), ANCHOR_LABEL),
                [
                    (
                        role,
                        build_span(self.get_phrase_range(head_index, word_index), ARGUMENT_LABEL),
                    )
                    for role, head_index in roles
                ],
            )
            for word_index, roles in frames
        ]
        return add_events(replace(self.record, spans=(), events=(), meta={}), event_specs)
