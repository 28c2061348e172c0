"""Extension of a lexicon from a projected corpus. The user's edits are never overwritten."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from spanferry.core.display import format_with_context
from spanferry.core.events import EVENT_LABELS
from spanferry.core.records import Range, Record, Span, get_span_range
from spanferry.lexicon.cascade import IDENTICAL, KNOWN, TRANSLATION, Glossary, generate_lookup_steps
from spanferry.lexicon.entries import PROPOSED, REJECTED, Lexicon, LexiconRow, get_source_form
from spanferry.lexicon.matching import FormMatcher, SearchableSentence
from spanferry.lexicon.normalization import compute_search_pattern, normalize_form
from spanferry.lexicon.table.schema import validate_row
from spanferry.text.clitics import strip_clitics
from spanferry.text.normalization import normalize_nfc
from spanferry.text.offsets import has_overlap

PROJECTOR, NOT_FOUND = "projector", "not found"
LOOKUP_STEPS = (KNOWN, IDENTICAL, TRANSLATION, PROJECTOR, REJECTED, NOT_FOUND)

_MIN_CONFIDENCE = 0.5
_MAX_EXAMPLE_CHARACTERS = 300


@dataclass
class _Mention:
    """A source span, with the lookup step that found it and its range in the target."""

    span: Span
    source_form: str
    step: str = NOT_FOUND
    char_range: Range | None = None


@dataclass
class ExtensionStatistics:
    """The counts from extending a lexicon with one corpus."""

    step_counts: Counter[str] = field(default_factory=Counter)  # mentions by lookup step
    pair_count: int = 0
    flagged_pair_count: int = 0  # flagged pairs are skipped
    error_counts: Counter[str] = field(default_factory=Counter)  # skipped mentions, by message


def extend_lexicon(
    lexicon: Lexicon, read_records: Callable[[], Iterable[Record]], glossary: Glossary | None = None
) -> ExtensionStatistics:
    """Add the mentions of projected records to `lexicon`. `read_records` is called twice.

    The first pass adds new forms. The second counts mentions with all forms present, which makes
    a rerun on the same corpus idempotent.
    """
    extender = _LexiconExtender(lexicon, glossary or {})
    for record in read_records():
        extender.add_forms(record)
    return extender.update_counts(read_records())


def find_unmatched_forms(
    lexicon: Lexicon, records: Iterable[Record], glossary: Glossary
) -> list[str]:
    """Return the source forms of mentions without an approved, identical or glossary match."""
    extender = _LexiconExtender(lexicon, glossary)
    return list(
        dict.fromkeys(form for record in records for form in extender.find_unmatched_forms(record))
    )


class _LexiconExtender:
    def __init__(self, lexicon: Lexicon, glossary: Glossary) -> None:
        self._lexicon, self._glossary = lexicon, glossary
        self._existing_row_ids = {id(row) for row in lexicon.rows}
        self._error_counts: Counter[str] = Counter()

    def add_forms(self, record: Record) -> None:
        if not record.flags:
            sentence = SearchableSentence(record.text, record.tokens)
            for mention in self._locate_mentions(record, sentence, use_proposed_forms=False):
                if mention.char_range:
                    self._get_or_add_row(record, mention)

    def find_unmatched_forms(self, record: Record) -> Iterator[str]:
        if not record.flags:
            sentence = SearchableSentence(record.text, record.tokens)
            for mention in self._locate_mentions(record, sentence, use_proposed_forms=False):
                is_non_entity = self._lexicon.dismisses(mention.source_form, mention.span.label)
                if mention.step in (PROJECTOR, NOT_FOUND) and not is_non_entity:
                    yield mention.source_form

    def update_counts(self, records: Iterable[Record]) -> ExtensionStatistics:
        lexicon, statistics = self._lexicon, ExtensionStatistics()
        self._error_counts = statistics.error_counts
        matcher = FormMatcher({compute_search_pattern(row.target): None for row in lexicon.rows})
        counts_by_row_id: Counter[int] = Counter()
        unlabelled_by_pattern: defaultdict[str, Counter[bool]] = defaultdict(Counter)
        for record in records:
            statistics.pair_count += 1
            statistics.flagged_pair_count += bool(record.flags)
            if record.flags:
                continue
            sentence = SearchableSentence(record.text, record.tokens)
            mentions = self._locate_mentions(record, sentence, use_proposed_forms=True)
            for mention in mentions:
                step, row = mention.step, self._get_or_add_row(record, mention)
                if row is not None:
                    counts_by_row_id[id(row)] += 1
                    step = (
                        KNOWN if mention.char_range and id(row) in self._existing_row_ids else step
                    )
                    step = REJECTED if row.status == REJECTED else step
                statistics.step_counts[step] += 1
            mention_ranges = [mention.char_range for mention in mentions if mention.char_range]
            for match in matcher(sentence):
                if not any(
                    start <= match.start and match.end <= end for start, end in mention_ranges
                ):
                    unlabelled_by_pattern[match.pattern][sentence.is_capitalized(match)] += 1
        # Sums would grow on every rerun, so keep the counts of the corpus with the most mentions.
        for row in lexicon.rows:
            mention_count, unlabelled_counts = (
                counts_by_row_id[id(row)],
                unlabelled_by_pattern[compute_search_pattern(row.target)],
            )
            if mention_count >= row.count and (mention_count or unlabelled_counts):
                row.count, row.unlabelled = mention_count, unlabelled_counts.total()
                row.unlabelled_with_capital = unlabelled_counts[True]
        lexicon.rows = [row for row in lexicon.rows if not self._is_obsolete_placeholder(row)]
        return statistics

    def _locate_mentions(
        self, record: Record, sentence: SearchableSentence, *, use_proposed_forms: bool
    ) -> list[_Mention]:
        """Locate each source span in the target, longest first, as forms may be nested."""
        source = record.source or Record("")
        projected_by_range = {
            get_span_range(span.source): span for span in record.spans if span.source
        }
        entity_spans = (
            span for span in source.spans if span.label not in EVENT_LABELS or not source.events
        )
        spans = sorted(entity_spans, key=lambda span: span.start - span.end)
        mentions = [
            _Mention(source_span, source_form)
            for source_span in spans
            if _has_alphanumeric(source_form := get_source_form(source, source_span))
        ]

        # The source ranges of the mentions that cover each target character offset.
        sources_by_offset: defaultdict[int, list[Range]] = defaultdict(list)

        def assign_range(mention: _Mention, step: str, char_ranges: Iterable[Range]) -> None:
            """Assign the first available range. Mentions may overlap only if their sources do."""
            source_range = get_span_range(mention.span)
            for char_range in char_ranges if mention.char_range is None else ():
                if all(
                    has_overlap(source_range, other_range)
                    for offset in range(*char_range)
                    for other_range in sources_by_offset[offset]
                ):
                    mention.step, mention.char_range = step, char_range
                    for offset in range(*char_range):
                        sources_by_offset[offset].append(source_range)
                    return

        proposed_matches_by_mention = []
        for mention in mentions:
            if self._lexicon.dismisses(mention.source_form, mention.span.label):
                continue
            *steps, (_, proposed_matches) = generate_lookup_steps(
                sentence, mention.source_form, mention.span.label, self._lexicon, self._glossary
            )
            proposed_matches_by_mention.append((mention, proposed_matches))
            span = projected_by_range.get(get_span_range(mention.span))
            for step, matches in steps:
                char_ranges = [match.char_range for match in matches]
                overlapping_ranges = [
                    char_range
                    for char_range in char_ranges
                    if span and has_overlap(char_range, get_span_range(span))
                ]
                assign_range(mention, step, overlapping_ranges + char_ranges)
        for mention, _ in proposed_matches_by_mention:
            span = projected_by_range.get(get_span_range(mention.span))
            if span and span.origin == "model" and (span.confidence or 0) >= _MIN_CONFIDENCE:
                stripped_range = strip_clitics(
                    record.text, span.start, span.end, mention.source_form
                )
                assign_range(
                    mention, PROJECTOR, [stripped_range] * _has_alphanumeric(record.text_of(span))
                )
        for mention, matches in proposed_matches_by_mention if use_proposed_forms else ():
            assign_range(mention, KNOWN, (match.char_range for match in matches))
        return mentions

    def _get_or_add_row(self, record: Record, mention: _Mention) -> LexiconRow | None:
        """Return the row of `mention`, adding one if necessary.

        Return None if the new row is invalid, or if the mention was not found and its entry
        already has rows.
        """
        label = mention.span.label
        rows = self._lexicon.entry(mention.source_form, label)
        target = (
            normalize_nfc(" ".join(record.text[slice(*mention.char_range)].split()))
            if mention.char_range
            else ""
        )
        for row in _find_rows_by_target(target, rows):
            return row
        if not target and rows:
            return None
        source = record.source or Record("")
        row = LexiconRow(
            rows[0].source if rows else mention.source_form,
            self._lexicon.label_of(mention.source_form, label),
            target,
            origin=mention.step if target else "",
            example=format_with_context(record.text, *mention.char_range)
            if mention.char_range
            else _truncate_example(record.text),
            source_example=format_with_context(source.text, *get_span_range(mention.span)),
            proposed_source=mention.source_form,
            proposed_label=label,
            proposed_target=target,
        )
        try:
            validate_row(row)
        except ValueError as error:
            self._error_counts[str(error)] += 1
            return None
        return self._lexicon.add(row)

    def _is_obsolete_placeholder(self, row: LexiconRow) -> bool:
        """Return whether `row` is an unedited placeholder whose entry now has a target form."""
        is_unedited = row.status == PROPOSED and row.label == row.proposed_label
        if row.target or row.proposed_target or any(row.own_cells) or not is_unedited:
            return False
        return any(sibling.target for sibling in self._lexicon.entry(row.source, row.label))


def _find_rows_by_target(target: str, rows: list[LexiconRow]) -> Iterator[LexiconRow]:
    """Yield the rows whose form is `target`, then those whose form was `target` before an edit."""
    key = normalize_form(target)
    yield from (row for row in rows if normalize_form(row.target) == key)
    yield from (row for row in rows if target and normalize_form(row.proposed_target) == key)


def _truncate_example(text: str) -> str:
    example = " ".join(text.split())
    return example[:_MAX_EXAMPLE_CHARACTERS] + "…" * (len(example) > _MAX_EXAMPLE_CHARACTERS)


def _has_alphanumeric(form: str) -> bool:
    return any(map(str.isalnum, form))
