"""Strings that are labelled in more than one way."""

from collections import Counter
from collections.abc import Callable
from itertools import compress, count

from msgspec import Struct

from spanferry.core.display import format_with_context
from spanferry.core.records import Range, Record
from spanferry.datasets.inputs import RecordInput
from spanferry.evaluation.character_offsets import normalize_mention_text
from spanferry.text.normalization import normalize_nfc
from spanferry.text.offsets import get_token_range

# Called for each mention with its text, label, record and character range.
MentionCallback = Callable[[str, str | None, Record, Range], None]


class LabelUsage(Struct, frozen=True):
    """One label of a string, with its mention count and first example."""

    label: str | None  # None for mentions outside every span
    count: int
    place: str  # the file location of the example
    example: str


class LabelInconsistency(Struct, frozen=True):
    """A string and its labels, in descending order of frequency."""

    text: str
    uses: list[LabelUsage]

    @property
    def has_conflicting_labels(self) -> bool:
        """Whether the string has several labels, not just one label and unlabelled mentions."""
        return sum(usage.label is not None for usage in self.uses) > 1


class LabelConsistencyChecker:
    """Label counts per string. A second pass finds the unlabelled mentions of those strings."""

    def __init__(self, on_mention: MentionCallback | None = None) -> None:
        self._on_mention = on_mention
        self._label_counts_by_text: dict[str, Counter[str | None]] = {}
        # The file location and excerpt of the first mention of each (text, label) pair.
        self._first_examples: dict[tuple[str, str | None], tuple[str, str]] = {}
        # The lengths, in tokens, of the labelled strings that start with each word.
        self._token_counts_by_first_word: dict[str, set[int]] = {}

    def _count_mention(
        self, record_input: RecordInput, record: Record, start: int, end: int, label: str | None
    ) -> None:
        # Case-sensitive, because "US" and "us" legitimately have different labels.
        mention_text = normalize_mention_text(record.text[start:end])
        label_counts = self._label_counts_by_text.get(
            mention_text
        ) or self._label_counts_by_text.setdefault(mention_text, Counter())
        label_counts[label] += 1
        if label_counts[label] == 1:
            example = format_with_context(record.text, start, end)
            self._first_examples[mention_text, label] = (
                record_input.format_location(record, start),
                example,
            )
        if self._on_mention:
            self._on_mention(mention_text, label, record, (start, end))

    def get_label_counts(self, text: str) -> Counter[str | None]:
        """Return the mention count of `text` per label; the key None counts unlabelled mentions."""
        return self._label_counts_by_text.get(normalize_mention_text(text), Counter())

    def add_labelled_mentions(self, record_input: RecordInput, record: Record) -> None:
        """Count the spans of the tokenised `record`."""
        for span in record.spans:
            self._count_mention(record_input, record, span.start, span.end, span.label)
            start_token_index, stop_token_index = get_token_range(
                record.tokens, span.start, span.end
            )
            if start_token_index < stop_token_index:
                first_word = normalize_nfc(record.text[slice(*record.tokens[start_token_index])])
                self._token_counts_by_first_word.setdefault(first_word, set()).add(
                    stop_token_index - start_token_index
                )

    def add_unlabelled_mentions(self, record_input: RecordInput, record: Record) -> None:
        """Count unlabelled mentions, in the tokenised `record`, of strings labelled elsewhere."""
        if not record.complete:
            return
        tokens, words = record.tokens, record.words
        if normalize_nfc(record.text) != record.text:
            words = [*map(normalize_nfc, words)]
        covered_indices = {
            index
            for span in record.spans
            for index in range(*get_token_range(tokens, span.start, span.end))
        }
        for start_token_index in compress(
            count(), map(self._token_counts_by_first_word.__contains__, words)
        ):
            if start_token_index in covered_indices:
                continue
            for token_count in sorted(
                self._token_counts_by_first_word[words[start_token_index]], reverse=True
            ):
                stop_token_index = start_token_index + token_count
                if stop_token_index <= len(tokens) and covered_indices.isdisjoint(
                    range(start_token_index, stop_token_index)
                ):
                    start, end = tokens[start_token_index][0], tokens[stop_token_index - 1][1]
                    if normalize_mention_text(record.text[start:end]) in self._label_counts_by_text:
                        self._count_mention(record_input, record, start, end, None)
                        covered_indices.update(range(start_token_index, stop_token_index))
                        break

    def find_inconsistencies(self) -> list[LabelInconsistency]:
        """Return the inconsistently labelled strings, by descending count of minority mentions."""
        inconsistencies = [
            LabelInconsistency(
                text,
                [
                    LabelUsage(label, mention_count, *self._first_examples[text, label])
                    for label, mention_count in label_counts.most_common()
                ],
            )
            for text, label_counts in self._label_counts_by_text.items()
            if len(label_counts) > 1
        ]
        return sorted(
            inconsistencies,
            key=lambda inconsistency: (
                -sum(usage.count for usage in inconsistency.uses[1:]),
                inconsistency.text,
            ),
        )
