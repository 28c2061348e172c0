"""Size limits for a record. Alignment time and memory are quadratic in its word count."""

from spanferry.align.similarity import SentencePair, SubwordSequencePair
from spanferry.core.errors import InputError

MAX_RECORD_WORDS = 3_000
MAX_RECORD_SUBWORDS = 8_000
MAX_RECORD_SPANS = 1_000

_SPLIT_HINT = "Split it, and its translation, into paragraphs or sentences."


class RecordTooLargeError(InputError):
    """A record has more words, subwords or spans than the limit."""


def _check_limit(count: int, limit: int, unit: str, record_description: str = "the record") -> None:
    if count > limit:
        raise RecordTooLargeError(
            f"{record_description} has {count:,} {unit}; the limit is {limit:,}. {_SPLIT_HINT}",
            code="limit",
        )


def check_word_count(count: int) -> None:
    """Raise RecordTooLargeError if `count` exceeds MAX_RECORD_WORDS."""
    _check_limit(count, MAX_RECORD_WORDS, "words")


def check_span_count(count: int) -> None:
    """Raise RecordTooLargeError if `count` exceeds MAX_RECORD_SPANS."""
    _check_limit(count, MAX_RECORD_SPANS, "spans")


def check_subword_count(words: SentencePair, subwords: SubwordSequencePair) -> None:
    """Raise RecordTooLargeError if either side has more than MAX_RECORD_SUBWORDS subwords."""
    for side_words, side_subwords in zip(words, subwords, strict=True):
        if len(side_subwords.ids) > MAX_RECORD_SUBWORDS:
            record_description = f"the record that begins {' '.join(side_words)[:40]!r}"
            _check_limit(
                len(side_subwords.ids), MAX_RECORD_SUBWORDS, "subwords", record_description
            )
