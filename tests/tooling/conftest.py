"""A toy data directory with the layout that docs/benchmarks describes, and a script runner."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import spanferry
from spanferry import Record, Span, WriteOptions
from support.parallel_corpus import make_parallel_corpus

REPOSITORY = Path(__file__).parents[2]
PROJECTION_SETS = {
    "report": ["europarl-es", "xsid-ar"],
    "fit": ["pud-pt", "xsid-gsw", "xsid-nap"],
    "extra": ["atis-fa", "pud-zh-out-of-order"],
}
WORLDWIDE_LABELS = {"PER": "Person", "LOC": "Location", "ORG": "Organization", "DATE": "Date"}


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def write_lines(path, lines):
    write_text(path, "".join(f"{line}\n" for line in lines))


def write_records(path, records, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    spanferry.write(records, path, WriteOptions(companion=False, **options))


def write_projection_sets(directory, english, spanish):
    # Missing gold spans make some projections wrong, so that a simulated review changes F1.
    gold = [
        Record(record.text, record.tokens, record.spans[index % 2 :])
        for index, record in enumerate(spanish)
    ]
    for group, names in PROJECTION_SETS.items():
        for name in names:
            write_records(directory / group / name / "source.conll", english)
            write_records(directory / group / name / "gold.conll", gold)
    write_records(directory / "extra/pud-zh-out-of-order/target.conll", spanish)


def write_xquad(path, records):
    articles = []
    for index, record in enumerate(records):
        answer = {"text": record.text_of(record.spans[0]), "answer_start": record.spans[0].start}
        question = {"id": str(index), "question": "Who?", "answers": [answer]}
        paragraph = {"context": record.text, "qas": [question]}
        articles.append({"title": f"article {index}", "paragraphs": [paragraph]})
    write_text(path, json.dumps({"version": "1.1", "data": articles}))


def write_word_links(directory, english, spanish):
    pairs = [(source.words, target.words) for source, target in zip(english, spanish, strict=True)]
    write_lines(directory / "enes.src-tgt", (" ||| ".join(map(" ".join, pair)) for pair in pairs))
    lengths = (min(map(len, pair)) for pair in pairs)
    diagonals = (" ".join(f"{i}-{i}" for i in range(1, length + 1)) for length in lengths)
    write_lines(directory / "enes.gold", diagonals)


def write_worldwide(directory, train, test):
    for split, records in {"train": train, "test": test}.items():
        relabelled = [
            Record(
                record.text,
                record.tokens,
                tuple(
                    Span(span.start, span.end, WORLDWIDE_LABELS[span.label])
                    for span in record.spans
                ),
            )
            for record in records
        ]
        write_records(directory / f"articles/{split}.txt.tsv", relabelled, format="conll")
    write_lines(
        directory / "splits.tsv", ["train.txt.tsv\tAsia\ttrain", "test.txt.tsv\tAsia\ttest"]
    )


def write_treebank(path, clauses):
    """Write each (subject, verb, object) as CoNLL-U, with PropBank columns."""
    sentences = (
        f"# sent_id = {index}\n"
        f"1\t{subject}\t_\tPROPN\t_\t_\t2\tnsubj\t_\t_\t_\tARG0\n"
        f"2\t{verb}\t_\tVERB\t_\t_\t0\troot\t_\t_\tmeet.01\tV\n"
        f"3\t{direct_object}\t_\tPROPN\t_\t_\t2\tobj\t_\t_\t_\tARG1\n"
        for index, (subject, verb, direct_object) in enumerate(clauses)
    )
    write_lines(path, sentences)


def write_event_sets(directory):
    names = ["Ada", "Obi", "Kofi", "Ama", "Tunde"]
    clauses = [(first, "met", second) for first in names for second in names if first != second]
    for language in ("en", "de", "zh"):
        write_treebank(directory / f"pud-trees/{language}.conllu", clauses[:8])
    write_treebank(directory / "propbank-en-ewt/dev.conllu", clauses[4:])
    for name in ("propbank-en-ewt", "propbank-zh"):
        write_treebank(directory / name / "test.conllu", clauses[:4])


@pytest.fixture(scope="package")
def data_directory(tmp_path_factory, examples_directory):
    """A toy data directory. Spanish text replaces every target language of the real data."""
    root = tmp_path_factory.mktemp("data")
    english = list(spanferry.read(examples_directory / "english.conll"))
    spanish = list(spanferry.read(examples_directory / "spanish-gold.conll"))
    generated_english, generated_spanish = zip(*make_parallel_corpus(60), strict=True)
    write_projection_sets(root / "projection", english[:8], spanish[:8])
    for language in ("en", "es", "ar", "zh"):
        records = english if language == "en" else spanish
        write_xquad(root / f"projection/extra/xquad/xquad.{language}.json", records[:2])
    write_word_links(root / "word-links", english, spanish)
    write_worldwide(root / "ner/worldwide", generated_english, english)
    write_event_sets(root / "events")
    for source, target in (
        ("en-ig/train.en", "en-ig/train.ig"),
        ("en-twi/all.en", "en-twi/all.twi"),
    ):
        write_lines(root / "bitext" / source, (record.text for record in english))
        write_lines(root / "bitext" / target, (record.text for record in spanish))
    write_lines(root / "text/igbo.txt", (record.text for record in generated_spanish))
    for name in ("masakhaner2-ibo", "masakhaner2-twi"):
        write_records(root / "ner" / name / "train.conll", spanish)
        write_records(root / "ner" / name / "dev.conll", generated_spanish[:4])
        write_records(root / "ner" / name / "test.conll", generated_spanish[4:8])
    write_records(root / "scoring/ibo-xlmr-predictions.conll", generated_spanish[4:8])
    write_records(root / "ner/wnut17/test.conll", english)
    return root


@pytest.fixture
def run_script(tmp_path):
    """Run a script, given by its path in the repository, in `tmp_path`; return its stdout."""

    def execute_script(script, *arguments, **environment):
        process = subprocess.run(
            [sys.executable, REPOSITORY / script, *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | environment,
            capture_output=True,
            encoding="utf-8",
            timeout=600,
        )
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    return execute_script
