"""Sentence segmentation for any script."""

import re
from collections.abc import Iterator

from icu4py.breakers import SentenceBreaker
from msgspec.structs import replace

from spanferry.core.records import Range, Record
from spanferry.text.offsets import get_token_range

# Abbreviations, mostly titles, after which ICU would end a sentence because a capital follows.
_NON_FINAL_ABBREVIATIONS = (
    "Adm Alh Amb Apt Barr Brig Capt Cdr Col Cpl Dr Dra Engr Fr Gen Gov Hon Hr Insp Lt Maj Messrs "
    "Mlle Mme Mr Mrs Ms Mt Pres Prof Pst Rep Rev Rt Sen Sgt Sr Sra St Supt cf e.g i.e v vs"
)
_ABBREVIATION = re.compile(
    r"(?<!\w)(?:(\w)|{}) ?\.$".format(re.escape(_NON_FINAL_ABBREVIATIONS).replace(r"\ ", "|"))
)
_LOOKBACK_CHARACTERS = 12
# The Ethiopic full stop (U+1362) is often typed as two Ethiopic word separators (U+1361) or two
# colons. Each such pair is replaced by two full stops, so that offsets are unchanged.
_AMHARIC_FULL_STOP_SUBSTITUTE = re.compile(r"፡፡|(?<=[\u1200-\u137f])::|(?<=[\u1200-\u137f] )::")
_LINE_BREAK = re.compile(r"(?<![\r\n])(\r\n|[\n\r\x85\u2028])(?![\r\n])")


def find_sentence_ranges(text: str) -> list[Range]:
    """Return the character range of each sentence, by the Unicode segmentation rules.

    A title, an initial or a single line break does not end a sentence. The ranges cover every
    character except the whitespace between sentences.
    """
    normalized_text = _LINE_BREAK.sub(
        lambda match: " " * len(match[0]), _AMHARIC_FULL_STOP_SUBSTITUTE.sub("።።", text)
    )
    ranges: list[Range] = []
    end, is_continuation = 0, False
    for segment in SentenceBreaker(normalized_text, ""):
        start, end = end, end + len(segment)
        if segment.strip():
            stripped_start, stripped_end = (
                end - len(segment.lstrip()),
                start + len(segment.rstrip()),
            )
            ranges.append((ranges.pop()[0] if is_continuation else stripped_start, stripped_end))
            abbreviation_match = _ABBREVIATION.search(
                normalized_text, max(0, stripped_end - _LOOKBACK_CHARACTERS), stripped_end
            )
            is_continuation = abbreviation_match is not None and (
                abbreviation_match[1] is None or abbreviation_match[1].isupper()
            )
        is_continuation = is_continuation and "\n" not in segment
    return ranges


def split_sentences(record: Record) -> Iterator[Record]:
    """Yield one record per sentence of an unlabelled `record`. Existing tokens are never split."""
    ranges: list[Range] = []
    for start, end in find_sentence_ranges(record.text):
        # The token range is non-empty if `start` is inside a token. Such sentences are merged.
        start_index, end_index = get_token_range(record.tokens, start, start)
        ranges.append((ranges.pop()[0] if start_index < end_index and ranges else start, end))
    for sentence_number, (start, end) in enumerate(ranges, 1):
        sentence_tokens = record.tokens[slice(*get_token_range(record.tokens, start, end))]
        yield replace(
            record,
            text=record.text[start:end],
            tokens=tuple(
                (max(token_start, start) - start, min(token_end, end) - start)
                for token_start, token_end in sentence_tokens
            ),
            id=record.id and (f"{record.id}.{sentence_number}" if len(ranges) > 1 else record.id),
        )
