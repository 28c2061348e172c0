"""The lexicon's size, its accuracy on monolingual text, and the speed of `lexicon apply`.

python benchmarks/lexicon.py --data DIRECTORY [PART...]
"""

import random
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import mean

from command_line import run_parts
from common import SPANFERRY_COMMAND, BenchmarkContext, print_table, require_type
from timing import measure_process

import spanferry
from spanferry import Labeller, Lexicon, Record, Span
from spanferry.datasets.corpus import LabelledCorpus
from spanferry.evaluation.score_result import Score
from spanferry.lexicon.entries import LexiconRow
from spanferry.tagger.loading import load_model
from spanferry.tagger.scoring import score_model
from spanferry.text.offsets import get_char_range

_LABELS = ("PER", "LOC", "ORG")
_OPTIONS = {
    "--seeds": {"type": int, "default": 3, "help": "tagger: seeds per training set"},
    "--entries": {"type": int, "default": 100_000, "help": "speed: the lexicon's size"},
}
_PEER_SCRIPT = Path(__file__).with_name("peer_spacy.py")


def build_igbo_lexicon(context: BenchmarkContext) -> None:
    """Build a new lexicon from the English-Igbo training pairs."""
    data_directory, work_directory = context.data_directory, context.work_directory
    english_path, igbo_path = (
        data_directory / f"bitext/en-ig/train.{code}" for code in ("en", "ig")
    )
    tagged_path = work_directory / "train.en.jsonl"
    if not tagged_path.exists():
        spanferry.tag(english_path, tagged_path)
    (work_directory / "lexicon.tsv").unlink(missing_ok=True)
    print(
        spanferry.build_lexicon(
            tagged_path, igbo_path, work_directory / "lexicon.tsv", labels=_LABELS
        )
    )


def _label_exact_matches(lexicon: Lexicon, records: Iterable[Record]) -> Iterator[Record]:
    """Label each longest token sequence that equals a target form with its most frequent label."""
    label_counts_by_form: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for row in lexicon.in_use():
        label_counts_by_form[row.target][row.label] += row.count
    for record in records:
        words, spans, start = record.words, [], 0
        while start < len(words):
            stops = range(min(start + 12, len(words)), start, -1)
            stop = next(
                (stop for stop in stops if " ".join(words[start:stop]) in label_counts_by_form), 0
            )
            if stop:
                [(label, _)] = label_counts_by_form[" ".join(words[start:stop])].most_common(1)
                spans.append(Span(*get_char_range(record.tokens, start, stop), label))
            start = stop or start + 1
        yield Record(record.text, record.tokens, tuple(spans))


def score_lexicon(context: BenchmarkContext) -> None:
    """Score the unedited lexicon on the MasakhaNER 2.0 Igbo text."""
    data_directory, work_directory = context.data_directory, context.work_directory
    lexicon, rows = spanferry.read_lexicon(work_directory / "lexicon.tsv"), []
    for split in ("dev", "test"):
        gold = list(spanferry.read(data_directory / f"ner/masakhaner2-ibo/{split}.conll"))
        records_by_system = {
            "exact matching": _label_exact_matches(lexicon, gold),
            "lexicon apply": map(Labeller(lexicon, gold), gold),
        }
        for name, labelled in records_by_system.items():
            result = spanferry.score(list(labelled), gold, labels=_LABELS)
            rows.append([split, name, 100 * result.precision, 100 * result.recall])
    print_table(["text", "system", "precision", "recall"], rows)


def score_taggers(context: BenchmarkContext) -> None:
    """Score `build` without and with monolingual text. The gold dev set is not trained on."""
    data_directory, work_directory = context.data_directory, context.work_directory
    english_path, igbo_path = [
        data_directory / f"bitext/en-ig/train.{code}" for code in ("en", "ig")
    ]
    dev_path, test_path = (
        data_directory / f"ner/masakhaner2-ibo/{split}.conll" for split in ("dev", "test")
    )
    directory, rows = work_directory / "igbo", []
    for name, monolingual_path in (
        ("parallel text alone", None),
        ("--monolingual", data_directory / "text/igbo.txt"),
    ):
        scores = []
        for seed in range(context.arguments.seeds):
            build_result = spanferry.build(
                english_path,
                igbo_path,
                directory,
                test=test_path,
                monolingual=monolingual_path,
                seed=seed,
            )
            model = load_model(str(directory / "model"), cached=True)
            scores.append(
                (
                    score_model(model, LabelledCorpus("", [*spanferry.read(dev_path)])),
                    require_type(build_result.test, Score),
                )
            )
        f1_by_split = [[100 * score.f1 for score in split] for split in zip(*scores, strict=True)]
        rows.append(
            [
                name,
                *(
                    f"{mean(f1_values):.1f} ({min(f1_values):.1f} to {max(f1_values):.1f})"
                    for f1_values in f1_by_split
                ),
            ]
        )
    print_table(["training data", "dev F1", "test F1"], rows)


def time_lexicon_apply(context: BenchmarkContext) -> None:
    """Time raw text to JSON Lines, with the lexicon enlarged by generated names."""
    data_directory, work_directory = context.data_directory, context.work_directory
    lexicon, rng = spanferry.read_lexicon(work_directory / "lexicon.tsv"), random.Random(0)
    rows_by_form = {row.target: row for row in lexicon.in_use()}
    name_words = sorted({word for form in rows_by_form for word in form.split() if word.istitle()})
    while len(rows_by_form) < context.arguments.entries:
        name = " ".join(rng.sample(name_words, rng.choice([2, 2, 3])))
        rows_by_form.setdefault(name, LexiconRow(name, rng.choice(_LABELS), name, "approved"))
    large_lexicon_path, patterns_path, output_path = (
        work_directory / "large.tsv",
        work_directory / "patterns.jsonl",
        work_directory / "out.jsonl",
    )
    spanferry.write_lexicon(Lexicon(rows_by_form.values()), large_lexicon_path)
    spanferry.export_lexicon(large_lexicon_path, patterns_path)
    rows = []
    for copy_count in (1, 4):
        text_path = work_directory / "igbo.txt"
        text_path.write_bytes((data_directory / "text/igbo.txt").read_bytes() * copy_count)
        spanferry_cost = measure_process(
            [
                *SPANFERRY_COMMAND,
                "lexicon",
                "apply",
                text_path,
                "--lexicon",
                large_lexicon_path,
                "-o",
                output_path,
            ]
        )
        peer_cost = measure_process(
            [sys.executable, _PEER_SCRIPT, patterns_path, text_path, output_path]
        )
        word_count_text = f"{len(text_path.read_bytes().split()):,}"
        ratio = peer_cost.seconds / spanferry_cost.seconds
        rows.append(
            [
                word_count_text,
                peer_cost.seconds,
                spanferry_cost.seconds,
                ratio,
                round(spanferry_cost.peak_mb),
            ]
        )
    print_table(["words", "PhraseMatcher, s", "spanferry, s", "ratio", "peak MB"], rows)


# The later parts use the lexicon that `build` writes to the work directory.
PARTS = {
    "build": build_igbo_lexicon,
    "accuracy": score_lexicon,
    "tagger": score_taggers,
    "speed": time_lexicon_apply,
}


if __name__ == "__main__":
    run_parts(__doc__, BenchmarkContext, _OPTIONS, parts=PARTS)
