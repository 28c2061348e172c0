"""The projector, which loads its models once and projects any number of pairs."""

import dataclasses
import reprlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from os import PathLike

from spanferry.align.aligner import Aligner
from spanferry.align.limits import check_subword_count
from spanferry.align.pair_check import PairStatus, classify_pairs
from spanferry.align.shards import split_pair_shards
from spanferry.align.similarity import SentencePair, SubwordSequencePair
from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import UsageError
from spanferry.core.records import (
    FLAG_DRIFT,
    FLAG_EMPTY,
    FLAG_MISALIGNED,
    Record,
    assign_missing_ids,
)
from spanferry.core.validation import normalize_items
from spanferry.execution.options import ExecutionOptions
from spanferry.execution.threads import enable_intra_op_threads, limit_blas_to_one_thread
from spanferry.formats.links import Link
from spanferry.lexicon.entries import Lexicon
from spanferry.projection.decoder import SpanAssignment
from spanferry.projection.lexicon_constraints import apply_lexicon_labels, find_rejected_spans
from spanferry.projection.long_pairs import SectionedPair
from spanferry.projection.methods.protocol import ShardContext
from spanferry.projection.methods.registry import check_option_supported, create_method
from spanferry.projection.options import Nearest, ProjectionOptions, load_lexicon
from spanferry.projection.tokenized_pair import TokenizedPair, build_projected_record, tokenize_pair

_FLAGS_BY_STATUS = {
    PairStatus.PARALLEL: (),
    PairStatus.MISALIGNED: (FLAG_MISALIGNED,),
    PairStatus.DRIFT: (FLAG_MISALIGNED, FLAG_DRIFT),
}


class Projector:
    """A projector of spans and events from source records onto their translations.

    `method` is "spans", or one of the published methods "links", "nearest" and "lexicon".
    `max_gap` applies to "links", and `nearest` (a `Nearest` or a preset name) to "nearest".
    Approved and rejected forms in `lexicon` override the scorer. With `clitics="split"`, a span
    excludes a clitic in the same token: it covers only Abuja in n'Abuja.
    """

    def __init__(
        self,
        method: str = "spans",
        *,
        encoder: str | PathLike[str] | None = None,
        layer: int | None = None,
        lexicon: Lexicon | str | PathLike[str] | None = None,
        clitics: str = "whole",
        pair_check: bool = True,
        max_gap: int | None = None,
        nearest: Nearest | str | None = None,
        threads: int | None = None,
        device: str = "auto",
    ) -> None:
        options = ProjectionOptions(
            method, encoder, layer, load_lexicon(lexicon), clitics, pair_check, max_gap, nearest
        )
        self.method = method
        self._execution = ExecutionOptions(threads, device)
        self._shard_projector = ShardProjector(options, self._execution)

    @property
    def aligner(self) -> Aligner:
        """The aligner. Its encoder is loaded on first use; projecting with `links` needs none."""
        return self._shard_projector.load_aligner()

    def __call__(self, source: Record, target: Record | str) -> Record:
        """Project one pair. For a corpus, `project` is more accurate: it uses corpus statistics."""
        with enable_intra_op_threads(self._execution.threads):
            return next(self.project([(source, target)]))

    def project(
        self,
        pairs: Iterable[tuple[Record, Record | str]],
        links: Iterable[Sequence[Link]] | None = None,
        notes: Diagnostics | None = None,
    ) -> Iterator[Record]:
        """Yield one projected record for each (source, target) pair, in input order.

        `links` has the 0-based word links of each pair. `notes` receives warnings.
        """
        if links is not None:
            check_option_supported(self.method, "links")
        items: Iterable[object] = normalize_items(pairs)
        pairs = map(_check_pair, items)
        linked_pairs = zip(
            pairs, repeat(None) if links is None else links, strict=links is not None
        )
        tokenized_pairs = (
            tokenize_pair(source, target, pair_links)
            for (source, target), pair_links in linked_pairs
        )
        yield from assign_missing_ids(
            record
            for shard in split_pair_shards(tokenized_pairs, lambda pair: pair.words)
            for record in self._shard_projector.project_shard(shard, notes)
        )


class ShardProjector:
    """Runs the steps that all methods share, and delegates span assignment to the method."""

    def __init__(self, options: ProjectionOptions, execution: ExecutionOptions) -> None:
        self._options, self._execution = options, execution
        self._method = create_method(options)
        self._aligner: Aligner | None = None

    def load_aligner(self) -> Aligner:
        """Return the aligner, loading its encoder on the first call."""
        if self._aligner is None:
            self._aligner = Aligner(
                self._options.encoder,
                layer=self._options.layer,
                for_spans=self._options.method == "spans",
                **self._execution.to_keywords(),
            )
        return self._aligner

    def project_shard(
        self, pairs: Sequence[TokenizedPair], diagnostics: Diagnostics | None
    ) -> list[Record]:
        """Return one record for each of `pairs`, which share their corpus statistics."""
        lexicon, split_clitics = self._options.lexicon, self._options.clitics == "split"
        if lexicon is not None:
            pairs = [
                dataclasses.replace(
                    pair, rejected_span_indices=find_rejected_spans(pair.source, lexicon)
                )
                for pair in pairs
            ]
        with limit_blas_to_one_thread():
            pair_flags, assignments_by_index = self._assign_shard(pairs, diagnostics)
        records = []
        for index, (pair, flags) in enumerate(zip(pairs, pair_flags, strict=True)):
            pair_assignments = assignments_by_index.get(index) or [
                SpanAssignment(None, reason=flags[0]) for _ in pair.projectable_span_indices
            ]
            record = build_projected_record(
                pair, pair_assignments, flags, self._method.origin, split_clitics
            )
            records.append(
                record if lexicon is None else apply_lexicon_labels(record, lexicon, diagnostics)
            )
        return records

    def _assign_shard(
        self, pairs: Sequence[TokenizedPair], diagnostics: Diagnostics | None
    ) -> tuple[list[tuple[str, ...]], dict[int, list[SpanAssignment]]]:
        """Return every pair's flags, and the assignments of the projectable pairs by index.

        A pair is projectable if it has a span and is flagged neither empty nor drift.
        """
        uses_encoder = pairs[0].links is None and "encoder" in self._method.supported_options
        subwords: dict[SentencePair, SubwordSequencePair] = {}
        status_by_pair: dict[SentencePair, PairStatus] = {}
        if uses_encoder:
            aligner = self.load_aligner()
            subwords = aligner.spell([pair.words for pair in pairs], diagnostics)
            if self._options.pair_check:
                status_by_pair = classify_pairs(subwords, aligner.encoder.embedding_table)
            subwords = {
                words: subword_pair
                for words, subword_pair in subwords.items()
                if status_by_pair.get(words) != PairStatus.DRIFT
            }
        pair_flags: list[tuple[str, ...]] = [
            _FLAGS_BY_STATUS[status_by_pair.get(pair.words, PairStatus.PARALLEL)]
            if all(pair.words)
            else (FLAG_EMPTY,)
            for pair in pairs
        ]
        projectable_pairs_by_index = {
            index: pair
            for index, (pair, flags) in enumerate(zip(pairs, pair_flags, strict=True))
            if pair.projectable_span_indices and FLAG_DRIFT not in flags and FLAG_EMPTY not in flags
        }
        if not projectable_pairs_by_index:
            return pair_flags, {}
        assign_spans = self._assign_by_section if uses_encoder else self._method.assign_spans
        context = ShardContext(self.load_aligner, subwords, diagnostics)
        assignments = assign_spans([*projectable_pairs_by_index.values()], context)
        return pair_flags, dict(zip(projectable_pairs_by_index, assignments, strict=True))

    def _assign_by_section(
        self, pairs: Sequence[TokenizedPair], context: ShardContext
    ) -> list[list[SpanAssignment]]:
        """Split long pairs into sections, run the method on all of them, and merge the results."""
        for pair in pairs:
            check_subword_count(pair.words, context.subwords[pair.words])
        aligner = self.load_aligner()
        sectioned_pairs = [
            SectionedPair(pair, aligner.encoder, self._options.lexicon) for pair in pairs
        ]
        section_pairs = [
            section_pair
            for sectioned_pair in sectioned_pairs
            for section_pair in sectioned_pair.section_pairs
        ]
        new_sentence_pairs = [
            section_pair.words
            for section_pair in section_pairs
            if section_pair.words not in context.subwords
        ]
        subwords = {**context.subwords, **aligner.spell(new_sentence_pairs, None)}
        context = dataclasses.replace(context, subwords=subwords)
        section_assignments = iter(
            self._method.assign_spans(
                [
                    section_pair
                    for section_pair in section_pairs
                    if section_pair.projectable_span_indices
                ],
                context,
            )
        )
        return [
            sectioned_pair.merge_assignments(section_assignments)
            for sectioned_pair in sectioned_pairs
        ]


def _check_pair(pair: object) -> tuple[Record, Record | str]:
    """Return `pair` as a tuple; raise UsageError unless it is a source record and a target."""
    match pair:
        case (Record() as source, Record() | str() as target):
            return source, target
    raise UsageError(
        "`pairs` must contain (Record, Record or str) tuples, as in [(source, target)]; "
        f"got {reprlib.repr(pair)}.",
        code="invalid_type",
    )
