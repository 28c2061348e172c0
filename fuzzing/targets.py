"""Each of spanferry's parsers as a function of a file, with valid seed inputs."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

import spanferry
from spanferry import ReadOptions, Record, Span, WriteOptions
from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import SpanferryError
from spanferry.core.records import Argument, Event, Unplaced
from spanferry.datasets.label_map import LabelMap
from spanferry.datasets.tree_events import read_tree_events
from spanferry.formats import FORMATS
from spanferry.formats.links import parse_links
from spanferry.io.input import InputFile, read_lines
from spanferry.lexicon.entries import LexiconRow
from spanferry.pipelines.experiment import loading, recipes
from spanferry.reports.metadata import MetadataTable
from spanferry.tagger.training.word_vectors import read_word_vectors
from spanferry.text.tokens import ensure_tokens
from spanferry.translation.detokenization import DetokenizedText
from spanferry.translation.markers import STYLES_BY_NAME, DamagedMarkersError, remove_markers

_BINARY_FORMATS = ("parquet", "spacy")  # parsed by third-party libraries, so not fuzzed
_TEXT_FORMATS = [name for name in FORMATS if name not in (*_BINARY_FORMATS, "brat")]

_SPANS = Span(0, 7, "PER", "T1", 0.9), Span(8, 12, "anchor", "T2"), Span(13, 18, "LOC", "T3")
_EVENT = Event("E1", "go", ("T2",), (Argument("agent", ("T1",)), Argument("patient", ("T3",))))
_SOURCE = ensure_tokens(Record("Ada Obi left Lagos.", spans=_SPANS))
_RECORDS = [
    ensure_tokens(Record("Ada Obi gara Legọs 😀.", spans=_SPANS, events=(_EVENT,), source=_SOURCE)),
    Record("# O, 1", id="b", doc="d", source=_SOURCE, unplaced=(Unplaced(_SPANS[0], "empty"),)),
]
_TREE = (
    "# sent_id = 1\n# text = Ada left it\n1\tAda\tAda\tPROPN\t_\t_\t2\tnsubj\t_\t_\t_\tARG0\n"
    "2\tleft\tleave\tVERB\t_\t_\t0\troot\t_\t_\tleave.01\tV\n"
    "3\tit\tit\tPRON\t_\t_\t2\tobj\t_\tSpaceAfter=No\t_\tARG1\n\n"
)
_SENTENCE = DetokenizedText("Ada left Lagos.", [(0, 3), (9, 14)])


class FuzzTarget(NamedTuple):
    """A file name, the function that parses the file, and valid contents for it."""

    file_name: str
    parse: Callable[[Path], object]
    seeds: list[bytes]


def _parse_records(format: str | None, path: Path) -> None:
    """Read `path` and write its records in another format; only SpanferryError may occur."""
    spanferry.check(path, options=ReadOptions(format=format))
    records = list(spanferry.read(path, ReadOptions(format=format, skip_bad=True)))
    options = WriteOptions(format=_TEXT_FORMATS[path.stat().st_size % len(_TEXT_FORMATS)])
    spanferry.write(records, path.with_name("written"), replace(options, languages=("en", "ig")))


def _parse_brat(path: Path) -> None:
    path.with_suffix(".txt").write_text(_RECORDS[0].text, encoding="utf-8")
    _parse_records(None, path)


def _parse_lexicon(path: Path) -> None:
    output_path = path.with_name("imported.tsv")
    output_path.unlink(missing_ok=True)
    spanferry.import_lexicon(path, output_path)
    spanferry.Labeller(spanferry.read_lexicon(output_path))(_RECORDS[0].text)


def _parse_markers(path: Path) -> None:
    lines = path.read_text("utf-8", "replace").split("\n")
    for style in STYLES_BY_NAME.values():
        with suppress(DamagedMarkersError):
            translation = remove_markers(
                style, _SENTENCE, [*lines, "", ""][: len(style.insert_markers(_SENTENCE))]
            )
            assert len(translation.span_texts) == 2 and all(translation.span_texts)


def _generate_seeds(directory: Path, name: str) -> Iterator[bytes]:
    path = directory / "seed"
    for scheme in ("bio", "bioes"):
        options = WriteOptions(format=name, scheme=scheme, languages=("en", "ig"), companion=False)
        with suppress(SpanferryError):
            spanferry.write(_RECORDS, path, options)
            yield path.read_bytes()
    if FORMATS[name].extension == ".conllu":
        yield _TREE.encode()


def build_targets(directory: Path) -> dict[str, FuzzTarget]:
    """Return the targets by name. Seed files are generated in `directory`."""
    targets_by_name = {}
    for name in _TEXT_FORMATS:
        seeds, file_name = [*_generate_seeds(directory, name)], f"in{FORMATS[name].extension}"
        targets_by_name[name] = FuzzTarget(file_name, partial(_parse_records, name), seeds)
        targets_by_name[f"{name}, unnamed"] = FuzzTarget(
            file_name, partial(_parse_records, None), seeds
        )
    spanferry.write(_RECORDS[:1], directory / "brat", WriteOptions(format="brat", companion=False))
    spanferry.write_lexicon(
        spanferry.Lexicon([LexiconRow("Lagos", "LOC", "Legọs")]), directory / "l.tsv"
    )
    json_lexicon = b'{"Lagos": {"ig": ["Legos"], "tag": "LOC"}}'
    marked_texts = [
        "\n".join(style.insert_markers(_SENTENCE)).encode() for style in STYLES_BY_NAME.values()
    ]
    return targets_by_name | {
        "brat": FuzzTarget(
            "doc.ann", _parse_brat, [*map(Path.read_bytes, directory.glob("brat/*.ann"))]
        ),
        "trees": FuzzTarget("in.conllu", lambda path: [*read_tree_events(path)], [_TREE.encode()]),
        "links": FuzzTarget(
            "in.links", lambda path: [*parse_links(read_lines(path), "links")], [b"0-0 1p2\n\n"]
        ),
        "lexicon": FuzzTarget(
            "in.tsv", _parse_lexicon, [(directory / "l.tsv").read_bytes(), json_lexicon]
        ),
        "label map": FuzzTarget(
            "rules", lambda path: LabelMap(str(path)), [b"# a\nGPE=LOC\nMISC=\n"]
        ),
        "metadata": FuzzTarget(
            "in.csv",
            lambda path: MetadataTable(InputFile(path), (), Diagnostics()),
            [b"file,region\na,west\n"],
        ),
        "vectors": FuzzTarget(
            "in.vec",
            lambda path: read_word_vectors(path, (), Diagnostics()),
            [b"2 2\na 1 .5\nb 0 1\n"],
        ),
        "marks": FuzzTarget("in.txt", _parse_markers, marked_texts),
        "recipe": FuzzTarget(
            "in.toml",
            loading.load_recipe,
            [*map(Path.read_bytes, sorted(recipes.BUNDLED_RECIPE_DIRECTORY.glob("*.toml")))],
        ),
    }
