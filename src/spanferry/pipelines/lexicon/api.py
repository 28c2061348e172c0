"""Building a lexicon from parallel text."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import tee
from pathlib import Path
from typing import Any

from spanferry import formats
from spanferry.core.diagnostics import CommandResult, Diagnostics
from spanferry.core.display import format_percentage, format_summary, format_table, pluralize
from spanferry.core.errors import UsageError, make_empty_input_error
from spanferry.core.records import Record
from spanferry.core.validation import parse_names
from spanferry.datasets.label_map import LabelMap
from spanferry.datasets.label_rules import LabelRules
from spanferry.execution.options import ExecutionOptions
from spanferry.formats import Pairs, ReadOptions
from spanferry.io.input import InputFile, PathLike
from spanferry.lexicon.entries import Lexicon
from spanferry.lexicon.exchange import read_glossary
from spanferry.lexicon.extension import (
    LOOKUP_STEPS,
    ExtensionStatistics,
    extend_lexicon,
    find_unmatched_forms,
)
from spanferry.lexicon.table.storage import LexiconFile, LexiconSize
from spanferry.pipelines.lexicon.form_translation import create_translation_client, translate_forms
from spanferry.pipelines.source_language import check_source_is_english
from spanferry.projection.inputs import check_projectable
from spanferry.projection.job import create_projection_job, iterate_linked_pairs, run_projection_job
from spanferry.projection.options import ProjectionOptions
from spanferry.tagger.tagger import ModelNames, Tagger
from spanferry.translation.engines.files import add_default_encoding, get_engine_paths

_DEFAULT_READ_OPTIONS = ReadOptions()


class BuiltLexicon(CommandResult, frozen=True):
    """The statistics of a `build_lexicon` run, and the size of the resulting lexicon."""

    pairs: int
    steps: dict[str, int]  # the number of mentions that each lookup step resolved
    lexicon: LexiconSize
    notes: list[str]

    def __str__(self) -> str:
        mention_count = sum(self.steps.values())
        rows = [
            (step, count, format_percentage(count / (mention_count or 1)))
            for step, count in self.steps.items()
        ]
        table_lines = format_table([("step", "mentions", "%"), *rows])
        mention_text = pluralize(mention_count, "mention")
        heading = f"{pluralize(self.pairs, 'pair')}, with {mention_text} of an entity."
        return format_summary([heading, *table_lines, str(self.lexicon)], self.notes)


def build_lexicon(
    source: PathLike,
    target: PathLike,
    output: PathLike,
    *,
    model: ModelNames = None,
    label_map: LabelRules = (),
    labels: str | Iterable[str] = (),
    glossary: PathLike | None = None,
    engine: str | None = None,
    engine_options: Mapping[str, Any] | None = None,
    source_language: str | None = None,
    target_language: str | None = None,
    projector: bool = True,
    encoder: PathLike | None = None,
    threads: int | None = None,
    device: str = "auto",
    target_format: str | None = None,
    reading: ReadOptions = _DEFAULT_READ_OPTIONS,
) -> BuiltLexicon:
    """Add the entities of a parallel corpus to the lexicon at `output`, creating it if needed.

    An unlabelled source is tagged with `model`. With `projector=False`, entities are matched only
    by lookup, as in IgboNER 2.0. `engine` translates the forms that match the target neither
    verbatim nor through `glossary`.
    """
    execution = ExecutionOptions(threads, device)
    options = add_default_encoding(engine, engine_options, reading.encoding)
    client = create_translation_client(engine, options, source_language, target_language, execution)
    labels = parse_names(labels)
    label_mapper = LabelMap(label_map, labels)
    input_paths = [source, target, *filter(None, [glossary]), *label_mapper.rule_files]
    engine_paths = get_engine_paths(client.engine) if client else []
    lexicon_file = LexiconFile(output, [*input_paths, *engine_paths], reading.encoding)
    notes = Diagnostics()
    translations_by_key = (
        read_glossary(InputFile(glossary, reading.encoding), notes) if glossary else {}
    )
    pairs = formats.read_pairs(source, target, reading, target_format=target_format)
    if not len(pairs):
        raise make_empty_input_error("records", pairs.source.name)
    if model and pairs.source.labelled:
        raise UsageError(
            f"`model` applies only to unlabelled text, but {pairs.source.name} has labels.",
            code="conflicting_parameters",
        )
    label_sources: Callable[..., Iterator[Record]]
    if pairs.source.labelled:
        check_projectable(pairs)
        if label_mapper:
            label_mapper.check_records(pairs.source, pairs.source.name)
        label_sources = partial(_relabel_sources, label_mapper)
    else:
        if not model:
            check_source_is_english(pairs)
        label_sources = Tagger(
            model, label_map=label_mapper.rule_sets, labels=labels, **execution.to_keywords()
        ).tag
    # The method "lexicon" with an empty lexicon only tokenizes the pairs.
    job = create_projection_job(
        ProjectionOptions("spans", encoder=encoder)
        if projector
        else ProjectionOptions("lexicon", lexicon=Lexicon(), encoder=encoder)
    )
    labelled_pairs = _label_pairs(pairs, partial(label_sources, notes=notes))
    with tempfile.TemporaryDirectory(prefix="spanferry-") as temporary_directory:
        projected_path = Path(temporary_directory, "projected.jsonl")
        with run_projection_job(
            job, iterate_linked_pairs(labelled_pairs), len(pairs), execution, notes, output
        ) as projected_records:
            formats.write(projected_records, projected_path)
        if client:
            forms = find_unmatched_forms(
                lexicon_file.read(), formats.read(projected_path), translations_by_key
            )
            for key, form in translate_forms(client, forms, [*input_paths, output], notes):
                translations_by_key.setdefault(key, []).append(form)
        lexicon = lexicon_file.read()
        statistics = extend_lexicon(
            lexicon, lambda: formats.read(projected_path), translations_by_key
        )
    return summarize_extension(
        statistics, lexicon_file.write(lexicon), [*pairs.notes(), *notes.format_lines()]
    )


def summarize_extension(
    statistics: ExtensionStatistics, size: LexiconSize, notes: Iterable[str] = ()
) -> BuiltLexicon:
    """Return the result for one corpus, with notes on the skipped pairs and mentions."""
    flagged_notes = [f"flagged pairs skipped: {statistics.flagged_pair_count:,}"] * bool(
        statistics.flagged_pair_count
    )
    skipped_notes = [
        f"{pluralize(count, 'mention')} skipped: {error}"
        for error, count in statistics.error_counts.items()
    ]
    step_counts = {step: statistics.step_counts[step] for step in LOOKUP_STEPS}
    return BuiltLexicon(
        statistics.pair_count, step_counts, size, [*notes, *flagged_notes, *skipped_notes]
    )


def _relabel_sources(
    label_mapper: LabelMap, sources: Iterable[Record], notes: Diagnostics
) -> Iterator[Record]:
    yield from map(label_mapper, sources)
    if label_mapper:
        label_mapper.validate_and_report_labels(notes)


def _label_pairs(
    pairs: Pairs, label_sources: Callable[[Iterable[Record]], Iterator[Record]]
) -> Iterator[tuple[Record, Record]]:
    source_pairs, target_pairs = tee(pairs)
    sources = label_sources(source for source, _ in source_pairs)
    return zip(sources, (target for _, target in target_pairs), strict=True)
