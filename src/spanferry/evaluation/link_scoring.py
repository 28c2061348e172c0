"""The alignment error rate, with detection of mismatched word index bases."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from itertools import islice, zip_longest

from msgspec.structs import replace

from spanferry.core.display import pluralize
from spanferry.core.errors import InputError
from spanferry.datasets.inputs import RecordInput
from spanferry.evaluation.score_result import LinkScore, format_signature
from spanferry.formats import Reader
from spanferry.formats.links import PairLinks, format_links, looks_like_links, parse_links

_SAMPLE_LINE_COUNT = 50


def _read_lines(reader: Reader) -> Iterator[str]:
    # Reuse the reader: it has buffered any pipe, which cannot be opened a second time.
    return (record.text for record in reader.with_options(replace(reader.options, format="text")))


def is_link_file(record_input: RecordInput) -> bool:
    """Return whether `record_input` is a file of word links."""
    if record_input.reader is None or record_input.reader.labelled:
        return False
    return looks_like_links(
        islice(filter(str.strip, _read_lines(record_input.reader)), _SAMPLE_LINE_COUNT)
    )


def _zip_link_lines(
    predicted: Reader, gold: Reader, index_base: int
) -> Iterator[tuple[PairLinks, PairLinks]]:
    for predicted_links, gold_links in zip_longest(
        parse_links(_read_lines(predicted), predicted.name),
        parse_links(_read_lines(gold), gold.name, index_base),
    ):
        if predicted_links is None or gold_links is None:
            if (
                extra_links := predicted_links or gold_links
            ) and not extra_links.all_links:  # a blank line at the end
                continue
            predicted_count, gold_count = (
                sum(1 for _ in _read_lines(reader)) for reader in (predicted, gold)
            )
            raise InputError(
                f"{predicted.name} has {pluralize(predicted_count, 'line')}, but {gold.name} has "
                f"{gold_count:,}. Expected one line per sentence pair; an empty line is a pair "
                "with no links.",
                code="record_count_mismatch",
            )
        yield predicted_links, gold_links


def score_links(predicted: Reader, gold: Reader, index_base: int | None) -> LinkScore:
    """Score 0-based `predicted` links against `gold` links, whose first index is `index_base`.

    If `index_base` is None, assume 0, and raise InputError if the bases seem to differ.
    """
    counts: Counter[str] = Counter()
    index_statistics: Counter[str] = Counter()
    gold_digest = hashlib.sha256()
    for predicted_links, gold_links in _zip_link_lines(predicted, gold, index_base or 0):
        links, allowed_links = predicted_links.all_links, gold_links.all_links
        counts.update(
            pairs=1,
            predicted=len(links),
            sure=len(gold_links.sure),
            possible=len(gold_links.possible),
            correct=len(links & allowed_links),
            correct_sure=len(links & gold_links.sure),
        )
        index_statistics.update(
            predicted_zero=any(0 in link for link in links),
            gold_zero=any(0 in link for link in allowed_links),
            matches_if_incremented=sum((i + 1, j + 1) in allowed_links for i, j in links),
            matches_if_decremented=sum((i - 1, j - 1) in allowed_links for i, j in links),
            matches_if_swapped=sum((j, i) in allowed_links for i, j in links),
        )
        gold_digest.update(
            f"{format_links(gold_links.sure)}|{format_links(gold_links.possible)}\n".encode()
        )
    if not counts["sure"] + counts["possible"]:
        raise InputError("contains no gold links to score against.", gold.name, code="empty_input")
    notes = []
    if warning := _detect_index_base_mismatch(index_statistics, counts["correct"], index_base):
        if index_base is None:
            raise InputError(
                f"{warning} `links_base=0` scores the files unchanged.",
                gold.name,
                code="ambiguous_index_base",
            )
        # The CLI converts parameter names to option names in errors, but not in notes.
        warning = warning.replace("`links_base=1`", "--links-base 1")
        notes.append(f"the scores may be wrong: {warning}")
    if index_statistics["matches_if_swapped"] > counts["correct"]:
        notes.append(
            "more links would match with source and target indices swapped: check the index order"
        )
    return LinkScore(
        **counts,
        signature=format_signature(
            match="links", base=index_base or 0, gold=gold_digest.hexdigest()[:8]
        ),
        notes=tuple(notes),
    )


def _detect_index_base_mismatch(
    index_statistics: Counter[str], correct_count: int, index_base: int | None
) -> str | None:
    """Return a message if the two files seem to use different index bases, else None."""
    improves_if_incremented = index_statistics["matches_if_incremented"] > correct_count
    if (
        not index_base
        and not index_statistics["gold_zero"]
        and (index_statistics["predicted_zero"] or improves_if_incremented)
    ):
        return "no gold link has index 0, so the gold seems to be 1-based. Pass `links_base=1`."
    if (
        not index_statistics["predicted_zero"]
        and index_statistics["matches_if_decremented"] > correct_count
    ):
        error_hint = (
            "Omit --links-base if both files are 1-based."
            if index_base
            else "Subtract 1 from its indices."
        )
        return f"no predicted link has index 0, so the prediction seems to be 1-based. {error_hint}"
    return None
