"""The `Translator` class, which translates labelled records and projects their spans."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from os import PathLike
from typing import Any

from msgspec.structs import replace

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import UsageError
from spanferry.core.provenance import TranslationProvenance
from spanferry.core.records import FLAG_EMPTY, Record, assign_missing_ids
from spanferry.core.validation import check_choice, iterate_typed_items
from spanferry.execution.options import ExecutionOptions
from spanferry.projection.decoder import SpanAssignment
from spanferry.projection.projector import Projector
from spanferry.projection.tokenized_pair import build_projected_record, tokenize_pair
from spanferry.translation import marker_probe, span_recovery
from spanferry.translation.client import CachingTranslationClient
from spanferry.translation.detokenization import DetokenizedText, detokenize_record
from spanferry.translation.engines.registry import open_engine
from spanferry.translation.markers import (
    STYLES_BY_NAME,
    DamagedMarkersError,
    MarkerStyle,
    has_markable_spans,
    remove_markers,
)
from spanferry.translation.quality_flags import (
    MARKERS_DAMAGED,
    compute_quality_flags,
    discard_if_too_long,
)
from spanferry.translation.settings import ALIGN, MARKER_STYLES, MARKERS, PLACEHOLDERS, STRATEGIES

SHARD_RECORD_COUNT = 4096


@dataclass
class _TranslationItem:
    """The mutable state of one record during translation."""

    source: Record
    sentence: DetokenizedText
    style: MarkerStyle | None  # None if markers are not used, or were damaged
    target: Record = field(default_factory=lambda: Record(""))
    marker_result: DetokenizedText | None = None  # the translation and its marker ranges
    flags: list[str] = field(default_factory=list)

    @property
    def request_texts(self) -> list[str]:
        return self.style.insert_markers(self.sentence) if self.style else [self.sentence.text]


class Translator:
    """A translator of labelled records, which projects their spans onto the output of `engine`.

    `strategy` is "align", "markers" or "placeholders". `marker_style` ("tags" or "brackets")
    skips the probe that selects the style. With `strict`, a record with damaged markers is flagged
    but not retranslated without markers. `engine_options` contains fields of `EngineOptions`. See
    `Projector` for the other parameters.
    """

    def __init__(
        self,
        source_language: str,
        target_language: str,
        engine: str | None,
        *,
        engine_options: Mapping[str, Any] | None = None,
        strategy: str | None = None,
        marker_style: str | None = None,
        strict: bool = False,
        encoder: str | PathLike[str] | None = None,
        clitics: str = "whole",
        pair_check: bool = True,
        threads: int | None = None,
        device: str = "auto",
    ) -> None:
        check_choice(strategy, STRATEGIES, "strategy")
        check_choice(marker_style, MARKER_STYLES, "marker_style")
        self.uses_file_engine = engine == "file"
        self.strategy = strategy or (MARKERS if marker_style else ALIGN)
        if marker_style and self.strategy != MARKERS:
            raise UsageError(
                f'`marker_style` requires `strategy="markers"`; got {self.strategy!r}.',
                code="conflicting_parameters",
            )
        execution = ExecutionOptions(threads, device)
        languages = source_language, target_language
        self.client = CachingTranslationClient(
            open_engine(engine, engine_options, *languages, execution)
        )
        # The file engine cannot be probed; any tool or human translator can preserve brackets.
        skip_probe = self.uses_file_engine and self.strategy == MARKERS
        self.marker_style = marker_style or ("brackets" if skip_probe else None)
        self._strict, self._split_clitics = strict, clitics == "split"
        self._skip_projector = strict and self.strategy == PLACEHOLDERS
        # Only the file engine can return translations that are misaligned with their sources.
        self._projector = Projector(
            encoder=encoder,
            clitics=clitics,
            pair_check=pair_check and self.uses_file_engine,
            **execution.to_keywords(),
        )
        profile = self.client.profile
        self.provenance = TranslationProvenance(
            profile.name, *languages, self.strategy, profile.licence
        )

    def __call__(self, record: Record) -> Record:
        """Translate one `record`. For many records, `translate` is much faster."""
        return next(self.translate([record]))

    def translate(
        self, records: Record | Iterable[Record], notes: Diagnostics | None = None
    ) -> Iterator[Record]:
        """Yield one projected record for each of `records`, in order."""
        sources, notes = _iterate_records(records), Diagnostics() if notes is None else notes
        shards = iter(lambda: list(islice(sources, SHARD_RECORD_COUNT)), [])
        return assign_missing_ids(
            record for shard in shards for record in self.translate_shard(shard, notes)
        )

    def load(self) -> None:
        """Load the encoder now, so that a loading error occurs before any paid request."""
        if not self._skip_projector:
            _ = self._projector.aligner

    def probe(self, records: Iterable[Record], notes: Diagnostics) -> str | None:
        """Set and return `marker_style`, by translating the first markable `records`.

        Nothing is sent if the style is already set or `strategy` is not "markers". To distribute
        shards over workers, call this first and pass the style to every worker.
        """
        if self.strategy == MARKERS and self.marker_style is None:
            probe_sentences = marker_probe.select_probe_sentences(
                map(detokenize_record, _iterate_records(records))
            )
            self.marker_style = (
                marker_probe.select_marker_style(self.client, probe_sentences, notes)
                if probe_sentences
                else None
            )
        return self.marker_style

    def texts(self, records: Iterable[Record]) -> Iterator[tuple[list[str], list[str]]]:
        """Yield each record's request texts, and its fallback texts for damaged markers."""
        for item in map(self._create_item, _iterate_records(records)):
            yield item.request_texts, [item.sentence.text] * bool(item.style and not self._strict)

    def translate_shard(self, shard: Sequence[Record], notes: Diagnostics) -> list[Record]:
        """Return the projected records for `shard`, with the ids of their source records."""
        shard = list(_iterate_records(shard))
        self.probe(shard, notes)
        items = [self._create_item(source) for source in shard]
        if self.strategy != ALIGN:
            notes.increment_counter(
                "records projected without markers (overlapping spans or marker-like text)",
                sum(bool(item.source.spans and not item.style) for item in items),
            )
        damaged_items = self._translate_items(items, notes)
        if not self._strict:
            self._translate_items(damaged_items, notes)
        items_to_project = [item for item in items if self._needs_projector(item)]
        pairs = ((item.source, item.target) for item in items_to_project)
        projections_by_id = dict(
            zip(map(id, items_to_project), self._projector.project(pairs, notes=notes), strict=True)
        )
        records = (
            self._create_record(item, projections_by_id.get(id(item)), notes) for item in items
        )
        return [
            self.provenance.attach_to_record(replace(record, id=source.id))
            for source, record in zip(shard, records, strict=True)
        ]

    def _create_item(self, source: Record) -> _TranslationItem:
        sentence, style = detokenize_record(source), None
        if self.strategy != ALIGN and has_markable_spans(sentence):
            style_name = PLACEHOLDERS if self.strategy == PLACEHOLDERS else self.marker_style
            style = STYLES_BY_NAME[style_name or MARKER_STYLES[0]]
        return _TranslationItem(
            source, sentence, style if style and style.can_mark(sentence.text) else None
        )

    def _translate_items(
        self, items: Sequence[_TranslationItem], diagnostics: Diagnostics
    ) -> list[_TranslationItem]:
        """Set the `target` of each of `items`; return the items whose markers were damaged."""
        texts_by_item = [item.request_texts for item in items]
        responses = self.client.translate(
            (text for texts in texts_by_item for text in texts), diagnostics
        )
        damaged_items = []
        for item, texts in zip(items, texts_by_item, strict=True):
            item_responses = [discard_if_too_long(responses[text]) for text in texts]
            try:
                if item.style:
                    item.marker_result = remove_markers(
                        item.style, item.sentence, [response.text for response in item_responses]
                    )
                    item.target = span_recovery.tokenize_translation(
                        item.marker_result, self._split_clitics
                    )
                else:
                    item.target = Record(item_responses[0].text)
                item.flags += compute_quality_flags(
                    item.sentence, item.target.text, item_responses, diagnostics
                )
            except DamagedMarkersError as error:
                self._discard_markers(item, error, diagnostics)
                damaged_items.append(item)
        return damaged_items

    def _discard_markers(
        self, item: _TranslationItem, error: DamagedMarkersError, diagnostics: Diagnostics
    ) -> None:
        item.style = item.marker_result = None
        item.flags.insert(0, MARKERS_DAMAGED)
        diagnostics.increment_counter(f"records with damaged markers ({error})")

    def _needs_projector(self, item: _TranslationItem) -> bool:
        if self._skip_projector and (item.marker_result or MARKERS_DAMAGED in item.flags):
            return False
        return bool(item.source.spans) or (self.uses_file_engine and not self._skip_projector)

    def _create_record(
        self, item: _TranslationItem, projected: Record | None, diagnostics: Diagnostics
    ) -> Record:
        if item.style and item.marker_result:
            marker_ranges, candidates_by_span = (
                item.marker_result.char_ranges,
                span_recovery.extract_range_candidates(projected) if projected else None,
            )
            try:
                if candidates_by_span and not item.style.is_numbered:
                    marker_ranges = span_recovery.assign_marker_ranges(
                        item.source, marker_ranges, candidates_by_span
                    )
                if candidates_by_span:
                    span_recovery.check_marker_ranges(
                        item.source, marker_ranges, candidates_by_span
                    )
                flags = [*item.flags, *(projected.flags if projected else ())]
                return span_recovery.create_marker_record(
                    item.source, item.target, marker_ranges, candidates_by_span, flags
                )
            except DamagedMarkersError as error:
                self._discard_markers(item, error, diagnostics)
        return span_recovery.prepend_flags(projected or _create_unplaced_record(item), item.flags)


def _iterate_records(records: Record | Iterable[Record]) -> Iterator[Record]:
    return iterate_typed_items(records, (Record,), "records")


def _create_unplaced_record(item: _TranslationItem) -> Record:
    """Return the output record for an `item` with no spans or no usable translation."""
    pair = tokenize_pair(item.source, item.target)
    assignments = [
        SpanAssignment(None, reason=MARKERS_DAMAGED) for _ in pair.projectable_span_indices
    ]
    return build_projected_record(
        pair, assignments, [] if all(pair.words) else [FLAG_EMPTY], "model", split_clitics=False
    )
