"""Training, resumption and scoring of an experiment's grid."""

import json
from statistics import mean, stdev

import pytest
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import spanferry
from spanferry.core.errors import InputError, OutputError
from spanferry.pipelines.experiment import cell_runner
from spanferry.pipelines.experiment.scores import ALL_LABELS
from spanferry.pipelines.experiment.source_steps import sample_items
from support.cli import run_cli
from support.errors import raises_error
from support.inline_markup import get_mentions
from support.tiny_models import make_toy_sentences

pytestmark = pytest.mark.slow

CONVERGING_SETTINGS = "settings.epochs=4", "settings.batch_size=4", "settings.learning_rate=0.02"


@pytest.fixture
def train_calls(monkeypatch):
    """The records and options of each call of `train`."""
    calls = []

    def record_train_call(files, directory, **options):
        calls.append((files[0], options))
        return spanferry.train(files, directory, **options)

    monkeypatch.setattr(cell_runner, "train", record_train_call)
    return calls


def test_table_entry_is_mean_of_tag_and_score_results(run_experiment, tmp_path):
    result = run_experiment(*CONVERGING_SETTINGS, "grid.seeds=[0,1]", "grid.sizes=[30]")
    test_path, f1_scores = tmp_path / "out/data/test.jsonl", []
    for score in result.scores:
        tagger = spanferry.Tagger(tmp_path / "out" / score.run / "model")
        f1_scores.append(spanferry.score(list(tagger.tag(spanferry.read(test_path))), test_path).f1)
    assert f1_scores[0] != f1_scores[1] and min(f1_scores) > 0
    assert [score.figures[ALL_LABELS]["f1"] for score in result.scores] == f1_scores
    [[entry]] = (row.entries for row in result.tables["scores"].rows)
    assert (entry.mean, entry.deviation) == pytest.approx((mean(f1_scores), stdev(f1_scores)))
    assert f"{100 * mean(f1_scores):.1f} ± " in (tmp_path / "out/tables/scores.md").read_text(
        "utf-8"
    )


def test_rerun_trains_only_new_or_changed_cells(run_experiment, tmp_path):
    initial_result = run_experiment()
    assert (initial_result.trained, run_experiment().trained) == (1, 0)
    assert run_experiment('grid.test=["test","dev"]').trained == 0
    extended_result = run_experiment("grid.seeds=[0,1]")
    assert extended_result.trained == 1 and extended_result.scores[0] == initial_result.scores[0]
    assert run_experiment("settings.dropout=0.1").trained == 1
    spanferry.write(make_toy_sentences()[1:121], tmp_path / "toy.conll")
    assert run_experiment().trained == 1


def test_resumed_run_matches_uninterrupted_run(run_experiment, monkeypatch):
    def train_or_interrupt(*arguments, seed, **options):
        if seed == 1:
            raise KeyboardInterrupt
        return spanferry.train(*arguments, seed=seed, **options)

    changes = *CONVERGING_SETTINGS, "grid.seeds=[0,1]", "grid.sizes=[30]"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(cell_runner, "train", train_or_interrupt)
        run_experiment(*changes)
    resumed_result = run_experiment(*changes)
    assert (
        resumed_result.trained == 1
        and resumed_result.scores == run_experiment(*changes, directory_name="uninterrupted").scores
    )


def test_identical_cells_share_model_that_initializes_child_training(
    run_experiment, train_calls, tmp_path
):
    child_override = 'train.later={data="pool", after="toy", sizes=[50]}'
    result = run_experiment('train.same.data="pool"', child_override, "grid.keep_models=false")
    parent_directory, duplicate_directory, child_directory = (
        tmp_path / "out" / score.run / "model" for score in result.scores
    )
    assert parent_directory == duplicate_directory and [
        options["init"] for _, options in train_calls
    ] == [
        None,
        parent_directory,
    ]
    assert not child_directory.exists()
    assert (
        run_experiment('train.same.data="pool"', child_override, "grid.keep_models=false").trained
        == 0
    )


def test_held_out_sentences_are_excluded_from_training_and_parent_training(
    run_experiment, train_calls
):
    result = run_experiment(
        "train.toy.data=all", 'train.later={data="all", after="toy", test="pool"}'
    )
    assert {record.text for record in train_calls[0][0]} == {
        toy_record.text for toy_record in make_toy_sentences()[80:120]
    }
    assert "toy: records excluded because they are also in pool: 40" in result.notes
    leaky_result = run_experiment("train.toy.data=all", "grid.drop_leaked=false")
    assert leaky_result.scores[0].sentences == 120
    assert any("30 of the 30 sentences of test" in note for note in leaky_result.notes)


def test_reviewed_percentage_of_sentences_is_corrected(run_experiment, train_calls, tmp_path):
    def mislabel_spans(record):
        return replace(record, spans=tuple(replace(span, label="X") for span in record.spans))

    gold = [record for record in make_toy_sentences()[40:] if record.spans][:20]
    spanferry.write(gold, tmp_path / "gold.jsonl")
    spanferry.write(map(mislabel_spans, gold), tmp_path / "noisy.jsonl")
    result = run_experiment(
        'data.gold.read="gold.jsonl"',
        'data.noisy.read="noisy.jsonl"',
        'data.corrected={review="noisy", gold="gold"}',
        'train={toy={data="corrected", reviewed=[0,25,100]}, noisy={data="noisy"}}',
    )
    mislabelled_counts = [
        sum(toy_record.spans[0].label == "X" for toy_record in records)
        for records, _ in train_calls
    ]
    assert mislabelled_counts == [20, 15, 0] and result.scores[0].run == result.scores[-1].run


@given(st.integers(0, 40), st.integers(0, 40), st.integers(0, 9))
def test_samples_are_nested_and_ordered(first_count, second_count, seed):
    small_sample, large_sample = (
        sample_items(range(40), count, seed) for count in sorted((first_count, second_count))
    )
    assert (
        len(small_sample) == min(first_count, second_count)
        and set(small_sample) <= set(large_sample)
        and large_sample == sorted(large_sample)
    )


def test_invalid_data_is_rejected_before_training(run_experiment, train_calls, tmp_path):
    (tmp_path / "broken.conll").write_text("Ada B-PER\nleft O\n\nObi B-PER\ncame\nhome O\n")
    with raises_error("missing_tag", InputError, match=r"broken\.conll:5"):
        run_experiment('data.last.read="broken.conll"', 'train.last.data="last"')
    with raises_error("no_spans", InputError):
        run_experiment('data.last.text="toy.conll"', 'train.last.data="last"')
    with raises_error("insufficient_training_data", InputError, match="last, default, seed 0"):
        run_experiment('train.last.data="test"')
    assert not train_calls


def test_conflicting_files_and_concurrent_runs_are_rejected(run_experiment, tmp_path):
    (tmp_path / "existing").mkdir()
    (tmp_path / "existing/scores.csv").write_text("existing")
    with raises_error("output_conflict", OutputError, match=r"scores\.csv: is not in the manifest"):
        run_experiment(directory_name="existing")
    run_experiment()
    with raises_error("output_is_input", OutputError):
        run_experiment('data.all.read="out/data/pool.jsonl"')
    with FileLock(tmp_path / "out/.lock"), raises_error("output_locked", OutputError):
        run_experiment()
    result = run_experiment('tables.existing.rows=["train"]')
    assert any("also contains scores" in note for note in result.notes)
    (tmp_path / "out/tables/scores.md").write_text("edited")
    with raises_error("output_conflict", OutputError, match=r"scores\.md: was edited"):
        run_experiment()


def test_cli_checks_runs_and_prints_recipe(recipe_path, tmp_path):
    output_directory = tmp_path / "out"
    paths = recipe_path, "-o", output_directory
    assert "has 2 cells" in run_cli("experiment --check --set grid.seeds=[0,1]", *paths).stdout
    assert not output_directory.exists()
    summary = run_cli("experiment --json --threads 1", *paths).json
    assert summary == json.loads((output_directory / "results.json").read_bytes())
    assert summary["version"] == 1
    assert run_cli("experiment --print", recipe_path).stdout == recipe_path.read_text("utf-8")


def test_flat_keeps_only_outermost_spans(run_experiment, tmp_path):
    rows = ["Bank\tB-ORG", "of\tI-ORG", "Kano\tI-ORG\tB-LOC", "met\tO", "Accra\tB-ORG\tB-LOC"]
    (tmp_path / "nested.tsv").write_text("\n".join([*rows, *["so\tO"] * 5]))
    result = run_experiment('data.nested={read="nested.tsv", flat=true}', "grid.test=nested")
    [record] = spanferry.read(tmp_path / "out/data/nested.jsonl")
    assert get_mentions(record) == [("Bank of Kano", "ORG"), ("Accra", "ORG")]
    assert "nested: nested or overlapping spans dropped: 2" in result.notes


def test_samples_from_different_population_sizes_are_rejected(run_experiment, tmp_path):
    (tmp_path / "short.txt").write_text(
        "".join(f"{toy_record.text}\n" for toy_record in make_toy_sentences()[1:120])
    )
    with raises_error(
        "sample_size_mismatch", InputError, match="source from 120 and target from 119"
    ):
        run_experiment(
            'data.some={mix="all", sample=40}',
            'data.source={mix="some", labels="PER"}',
            'data.target={text="short.txt", sample=40}',
            'data.projected={project="source", onto="target"}',
            "train.toy.data=projected",
        )


def test_untrained_label_lowers_overall_recall(run_experiment):
    [score] = run_experiment(*CONVERGING_SETTINGS, "data.pool.labels=PER").scores
    assert score.figures["LOC"]["recall"] == 0
    assert score.figures[ALL_LABELS]["recall"] < score.figures["PER"]["recall"]
