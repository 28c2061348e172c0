"""Pivoting and rendering of fixed scores."""

import csv
import io
from xml.etree import ElementTree

import pytest

from spanferry.pipelines.experiment import rendering
from spanferry.pipelines.experiment.pivot import pivot_scores
from spanferry.pipelines.experiment.recipe import TableSpec
from spanferry.pipelines.experiment.scores import ALL_LABELS, CellScore


def make_scores(training_name, *f1_scores, size=100.0, reviewed=None, test="test"):
    metrics_by_seed = (
        {ALL_LABELS: {"f1": f1, "recall": 1.0}, "PER": {"f1": f1 / 2}} for f1 in f1_scores
    )
    return [
        CellScore(training_name, "m", size, reviewed, seed, test, 9, "", metrics)
        for seed, metrics in enumerate(metrics_by_seed)
    ]


def extract_svg_texts(svg):
    return ["".join(text.itertext()) for text in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_differences_are_computed_per_seed():
    scores = make_scores("en", 0.8, 0.9, 0.7) + make_scores("fa", 0.7, 0.8, 0.6, test="translated")
    table_spec = TableSpec(
        rows=("train",), columns=("label",), title="T", differences={"Δ": ("fa", "en")}
    )
    table = pivot_scores(table_spec, scores)
    assert rendering.render_markdown(table).splitlines() == [
        "T (F1, mean ± standard deviation of 3 seeds)",
        "",
        "| train | (all) | PER |",
        "| --- | ---: | ---: |",
        "| en | 80.0 ± 10.0 | 40.0 ± 5.0 |",
        "| fa | 70.0 ± 10.0 | 35.0 ± 5.0 |",
        "| Δ | -10.0 ± 0.0 | -5.0 ± 0.0 |",
    ]
    assert r"$\Delta$ & -10.0 $\pm$ 0.0 & -5.0 $\pm$ 0.0 \\" in rendering.render_latex(table)
    assert rendering.render_csv(table).splitlines()[-1] == "Δ,-10.0,0.0,-5.0,0.0"
    assert {"en", "fa", "PER"} <= set(extract_svg_texts(rendering.render_plot(table))) - {"Δ"}


def test_missing_cell_is_blank_and_single_seed_has_no_deviation():
    scores = make_scores("a", 0.5, size=50.0) + make_scores("a", 0.6) + make_scores("b", 0.7)
    table_spec = TableSpec(rows=("train",), columns=("size",), where={"train": ("b", "a")})
    assert rendering.render_text(pivot_scores(table_spec, scores)) == [
        "(F1, one seed)",
        "train   50%  100%",
        "b            70.0",
        "a      50.0  60.0",
    ]


def test_training_without_review_is_constant_baseline():
    scores = make_scores("gold", 0.9) + make_scores("semi", 0.4, reviewed=0.0)
    scores += make_scores("semi", 0.6, reviewed=100.0)
    table = pivot_scores(TableSpec(rows=("train",), columns=("reviewed",)), scores)
    assert [[entry.mean for entry in row.entries] for row in table.rows] == [[0.9, 0.9], [0.4, 0.6]]
    assert "sentences reviewed (%)" in extract_svg_texts(rendering.render_plot(table))
    assert rendering.render_plot(table) == rendering.render_plot(table)
    fully_reviewed = pivot_scores(TableSpec(rows=("train",), where={"reviewed": 100.0}), scores)
    assert [row.entries[0].mean for row in fully_reviewed.rows] == [0.9, 0.6]


@pytest.mark.parametrize(
    ("name", "markdown", "latex"),
    [
        ("=1+1", "=1+1", "=1+1"),
        ("<b>|中", "&#60;b&#62;&#124;中", r"\textless{}b\textgreater{}\textbar{}中"),
        (r"_$\frac$ 5%", "&#95;&#36;&#92;frac&#36; 5%", r"\_\$\textbackslash{}frac\$ 5\%"),
        ("[a]&b", "&#91;a&#93;&#38;b", r"{[}a{]}\&b"),
    ],
)
def test_training_names_are_escaped_in_every_format(name, markdown, latex):
    table = pivot_scores(TableSpec(rows=("train",)), make_scores(name, 0.5))
    assert f"| {markdown} | 50.0 |" in rendering.render_markdown(table)
    assert f"\n{latex} & 50.0" in rendering.render_latex(table)
    assert name in extract_svg_texts(rendering.render_plot(table))
    for csv_text in (
        rendering.render_csv(table),
        rendering.render_scores_csv(make_scores(name, 0.5)),
    ):
        assert [*csv.reader(io.StringIO(csv_text))][1][0] == ("'=1+1" if name == "=1+1" else name)
