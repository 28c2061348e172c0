"""Project named-entity, slot and answer labels across translations."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

# The public names. They are imported on first use, so that reading and scoring never import a
# model library.
if TYPE_CHECKING:
    from spanferry.align.aligner import Aligner as Aligner
    from spanferry.align.api import align_files as align_files
    from spanferry.core.diagnostics import Diagnostics as Diagnostics
    from spanferry.core.diagnostics import Result as Result
    from spanferry.core.errors import InputError as InputError
    from spanferry.core.errors import ModelError as ModelError
    from spanferry.core.errors import OutputError as OutputError
    from spanferry.core.errors import SpanferryError as SpanferryError
    from spanferry.core.errors import UsageError as UsageError
    from spanferry.core.records import Alternative as Alternative
    from spanferry.core.records import Argument as Argument
    from spanferry.core.records import Event as Event
    from spanferry.core.records import Record as Record
    from spanferry.core.records import Span as Span
    from spanferry.core.records import Unplaced as Unplaced
    from spanferry.datasets.api.convert import convert as convert
    from spanferry.datasets.api.split import split as split
    from spanferry.evaluation.api.agree import agree as agree
    from spanferry.evaluation.api.check import check as check
    from spanferry.evaluation.api.score import score as score
    from spanferry.formats import Pairs as Pairs
    from spanferry.formats import Reader as Reader
    from spanferry.formats import ReadOptions as ReadOptions
    from spanferry.formats import WriteOptions as WriteOptions
    from spanferry.formats import read as read
    from spanferry.formats import read_pairs as read_pairs
    from spanferry.formats import write as write
    from spanferry.lexicon.api.apply import apply_lexicon as apply_lexicon
    from spanferry.lexicon.api.import_export import export_lexicon as export_lexicon
    from spanferry.lexicon.api.import_export import import_lexicon as import_lexicon
    from spanferry.lexicon.entries import Lexicon as Lexicon
    from spanferry.lexicon.entries import LexiconRow as LexiconRow
    from spanferry.lexicon.labelling import Labeller as Labeller
    from spanferry.lexicon.table.reader import read_lexicon as read_lexicon
    from spanferry.lexicon.table.storage import write_lexicon as write_lexicon
    from spanferry.pipelines.build.api import build as build
    from spanferry.pipelines.experiment.api import experiment as experiment
    from spanferry.pipelines.lexicon.api import build_lexicon as build_lexicon
    from spanferry.pretraining.api import pretrain as pretrain
    from spanferry.projection.api import project as project
    from spanferry.projection.options import Nearest as Nearest
    from spanferry.projection.projector import Projector as Projector
    from spanferry.reports.api import report as report
    from spanferry.review.api.export import compare_reviewers as compare_reviewers
    from spanferry.review.api.export import export_review as export_review
    from spanferry.review.api.serve import serve_review as serve_review
    from spanferry.review.api.simulate import simulate_review as simulate_review
    from spanferry.review.corrections import apply_decisions as apply_decisions
    from spanferry.tagger.api.tag import tag as tag
    from spanferry.tagger.api.train import train as train
    from spanferry.tagger.tagger import Tagger as Tagger
    from spanferry.translation.api import translate as translate
    from spanferry.translation.translator import Translator as Translator


@cache
def _read_exports() -> dict[str, str]:
    """Return the module of each public name, from the TYPE_CHECKING block above."""
    import ast
    from pathlib import Path

    tree = ast.parse(Path(__file__).read_bytes())
    block = next(node for node in tree.body if isinstance(node, ast.If))
    return {
        alias.name: str(node.module)
        for node in block.body
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return __dir__()
    if name not in _read_exports():
        raise AttributeError(f"module 'spanferry' has no attribute {name!r}")
    return getattr(import_module(_read_exports()[name]), name)


def __dir__() -> list[str]:
    return sorted(_read_exports())
