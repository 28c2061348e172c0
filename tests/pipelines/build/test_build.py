"""`build` with the real default tagger and encoder."""

import json
import shutil
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import pytest
from msgspec.structs import replace

import spanferry
from spanferry.core.errors import InputError, OutputError, UsageError
from spanferry.datasets.splitter import GroupSplitter
from spanferry.lexicon.table import reader as table
from spanferry.review.decisions import Answer, Decision
from spanferry.review.items import compute_pair_key, extract_items
from spanferry.review.paths import get_store_path
from spanferry.review.store import DecisionStore, ReviewAction
from support.cli import run_cli
from support.errors import raises_error
from support.event_projections import make_event_record
from support.event_records import get_frames, make_toy_event_records
from support.inline_markup import get_mentions
from support.parallel_corpus import make_parallel_corpus
from support.tiny_models import save_entity_ruler

pytestmark = [pytest.mark.model, pytest.mark.slow]

PAIRS = make_parallel_corpus(130)
OPTIONS = {"test": "gold.conll", "epochs": 8}


def write_lines(path, records):
    Path(path).write_text("".join(f"{record.text}\n" for record in records))


def write_inputs(directory):
    write_lines(directory / "en.txt", [source for source, _ in PAIRS[:110]])
    write_lines(directory / "es.txt", [target for _, target in PAIRS[:110]])
    spanferry.write([target for _, target in PAIRS[105:]], directory / "gold.conll")


@pytest.fixture(scope="module")
def initial_build(tmp_path_factory):
    directory = tmp_path_factory.mktemp("first")
    write_inputs(directory)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        return directory, spanferry.build("en.txt", "es.txt", "out", **OPTIONS)


@pytest.fixture
def build_result(initial_build, working_directory):
    """Copy a completed build into the working directory, and return its result."""
    shutil.copytree(initial_build[0], working_directory, dirs_exist_ok=True)
    return initial_build[1]


def rerun_build(**changes):
    """Run `build` with `changes`, and return the names of the stages that were not skipped."""
    result = spanferry.build("en.txt", "es.txt", "out", **OPTIONS | changes)
    return [name for name, stage in result.stages.items() if not stage.skipped]


def test_build_creates_dataset_and_tagger_from_raw_parallel_text(build_result):
    assert build_result.test.labels["LOC"].f1 > 0.9
    assert get_mentions(spanferry.Tagger("out/model")("El juez cantó hoy en Grecia.")) == [
        ("Grecia", "LOC")
    ]
    summary = json.loads(Path("out/summary.json").read_text())
    filter_counts = summary["stages"]["sift"]
    assert filter_counts["set_aside"]["held_out"] == 5
    assert (
        filter_counts["complete"]
        + filter_counts["partial"]
        + sum(filter_counts["set_aside"].values())
        == 110
    )
    assert summary["test"]["f1"] == build_result.test.f1
    dataset_records = [
        *spanferry.read("out/data/train.conll"),
        *spanferry.read("out/data/dev.conll"),
    ]
    assert len(dataset_records) == filter_counts["complete"] > 90
    gold_sentences = {tuple(gold.words) for gold in spanferry.read("gold.conll")}
    assert gold_sentences.isdisjoint(tuple(record.words) for record in dataset_records)
    published_names = {path.name for path in Path("out/data").glob("[!.]*")}
    assert published_names == {"train.conll", "dev.conll", "README.md"}
    for card_path in ("out/data/README.md", "out/model/README.md"):
        assert "model-labelled" in Path(card_path).read_text()


def test_report_shows_projection_and_test_metrics(build_result):
    report_html, placed_count = (
        Path("out/report.html").read_text("utf-8"),
        build_result.stages["project"].result_fields["placed"],
    )
    assert f"<dt>Placed</dt><dd><b>{placed_count}</b>" in report_html
    assert f"<dt>F1</dt><dd><b>{100 * build_result.test.f1:.1f}</b>" in report_html
    assert "Excluded 5: the sentence occurs in the test or dev file." in report_html


def test_rerun_skips_every_stage_and_prints_same_score(build_result):
    result = run_cli("build en.txt es.txt -o out --test gold.conll --epochs 8")
    assert result.stdout.count("(unchanged, so skipped)") == len(build_result.stages) == 8
    assert f"F1 {100 * build_result.test.f1:.2f} on 25 sentences" in result.stdout


def test_only_stages_downstream_of_change_rerun(build_result, working_directory):
    assert rerun_build(seed=1, epochs=1) == ["train", "test", "report"]
    (working_directory / "out/stages/projected.jsonl").unlink()
    assert rerun_build(seed=1, epochs=1) == ["project"]
    write_lines("es.txt", [PAIRS[0][0], *(target for _, target in PAIRS[1:110])])
    assert rerun_build(epochs=1) == [
        "project",
        "lexicon",
        "sift",
        "split",
        "train",
        "test",
        "report",
    ]


def test_edited_train_split_is_used_and_not_overwritten(build_result, working_directory):
    path = working_directory / "out/data/train.conll"
    path.write_text(edited_text := path.read_text().replace("-LOC", "-PLACE"))
    assert rerun_build(epochs=1, test="gold.conll") == ["train", "test", "report"]
    assert "B-PLACE" in (working_directory / "out/model/tagger.json").read_text()
    with raises_error("output_conflict", OutputError, match=r"train\.conll: was edited"):
        rerun_build(test=None)
    assert path.read_text() == edited_text


def test_format_change_replaces_splits_and_keeps_edited_card(build_result, working_directory):
    (working_directory / "out/data/README.md").write_text("My card")
    assert rerun_build(writing=spanferry.WriteOptions(format="parquet")) == ["split"]
    names = {path.name for path in working_directory.glob("out/data/[!.]*")}
    assert names == {"train.parquet", "dev.parquet", "README.md"}
    assert (working_directory / "out/data/README.md").read_text() == "My card"


def test_missing_manifests_are_restored_from_stage_markers(build_result, working_directory):
    for manifest_path in working_directory.rglob(".spanferry-manifest"):
        manifest_path.unlink()
    assert "train" in rerun_build(epochs=1, min_confidence=0.6)


def test_edited_summary_is_rejected(build_result, working_directory):
    (working_directory / "out/summary.json").write_text("{}")
    with raises_error("output_conflict", OutputError, match=r"summary\.json: was edited"):
        rerun_build()


def test_lexicon_correction_applies_to_every_mention(build_result, monkeypatch):
    lexicon = spanferry.read_lexicon("out/lexicon.tsv")
    [greece_row] = [row for row in lexicon.rows if row.target == "Grecia"]
    greece_row.label = "LAND"
    spanferry.write_lexicon(lexicon, "out/lexicon.tsv")
    with monkeypatch.context() as patch:
        patch.setattr(table, "read_sheet", read_sheet_spy := Mock(wraps=table.read_sheet))
        assert rerun_build(epochs=1)[0] == "project"
    assert read_sheet_spy.call_count == 1
    mentions = {
        mention
        for record in spanferry.read("out/data/train.conll")
        for mention in get_mentions(record)
    }
    assert {label for form, label in mentions if form == "Grecia"} == {"LAND"}
    assert rerun_build(epochs=1) == []
    assert spanferry.read_lexicon("out/lexicon.tsv").rows == lexicon.rows


def test_review_decision_is_applied_on_rerun(build_result):
    projected = next(iter(spanferry.read("out/stages/projected.jsonl")))
    [item] = extract_items(projected)
    answer = Answer("placed", (*item.labeled_range[:2], "LAND"))
    with closing(DecisionStore(get_store_path("out/stages/projected.jsonl"), create=True)) as store:
        decision = Decision(compute_pair_key(projected), item.key, answer, "")
        store.save_action(ReviewAction("1", "first", "gain", 2), [decision])
    assert rerun_build(epochs=1) == ["review", "sift", "split", "train", "test", "report"]
    dataset_records = [
        *spanferry.read("out/data/train.conll"),
        *spanferry.read("out/data/dev.conll"),
    ]
    relabelled_sentences = [
        record.words for record in dataset_records for span in record.spans if span.label == "LAND"
    ]
    assert relabelled_sentences == [projected.words]
    assert rerun_build(epochs=1) == []


def test_monolingual_text_is_labelled_without_test_sentences(build_result):
    Path("more.txt").write_text(f"Nieva en Grecia y en Noruega.\nllueve\n{PAIRS[-1][1].text}\n")
    assert rerun_build(monolingual="more.txt", epochs=1) == [
        "monolingual",
        "train",
        "test",
        "report",
    ]
    [kept_record] = spanferry.read("out/stages/monolingual.jsonl")
    assert (get_mentions(kept_record), kept_record.complete) == ([("Grecia", "LOC")], False)


def test_labelled_source_is_tagged_only_if_model_is_set(working_directory):
    write_inputs(working_directory)
    spanferry.write([source for source, _ in PAIRS[:110]], "en.conll")
    options = {"dev": "gold.conll", "label_map": "DATE=WHEN", "epochs": 1}
    result = spanferry.build("en.conll", "es.txt", "out", **options)
    assert "tag" not in result.stages
    assert result.stages["train"].result_fields["labels"] == ["LOC", "WHEN"]
    assert result.stages["train"].result_fields["dev_sentences"] == 25
    ruler_path = save_entity_ruler(working_directory / "ruler", {"judge": "JOB"})
    result = spanferry.build("en.conll", "es.txt", "out", model=ruler_path, **options)
    assert result.stages["train"].result_fields["labels"] == ["JOB", "LOC", "WHEN"]


def test_build_succeeds_if_dev_split_has_no_span(working_directory):
    sources = [source for source, _ in PAIRS[:10]]
    write_lines("es.txt", [target for _, target in PAIRS[:10]])
    split_names = GroupSplitter([target for _, target in PAIRS[:10]], False).assign_splits(
        {"": 0.9, "dev": 0.1}, 0, ""
    )
    sources[split_names.index("dev")] = replace(sources[split_names.index("dev")], spans=())
    spanferry.write(sources, "en.jsonl")
    parquet_options = spanferry.WriteOptions(format="parquet")
    result = spanferry.build("en.jsonl", "es.txt", "out", epochs=1, writing=parquet_options)
    assert [record.spans for record in spanferry.read("out/data/dev.parquet")] == [()]
    assert result.stages["train"].result_fields["dev"] == "a held-out slice"


def test_single_parallel_file_gives_same_score(build_result, working_directory):
    rows = (f"{source.text} ||| {target.text}\n" for source, target in PAIRS[:110])
    (working_directory / "both.txt").write_text("".join(rows))
    result = spanferry.build("both.txt", None, "out", **OPTIONS)
    assert result.test == build_result.test


@pytest.mark.parametrize(
    ("changes", "error_type", "code", "pattern"),
    [
        ({"target": "gold.conll"}, InputError, "record_count_mismatch", "110 .*gold.conll has 25"),
        ({"test": "es.txt"}, InputError, "unlabelled_input", r"es\.txt"),
        ({"preset": "slow"}, UsageError, "invalid_choice", "`preset`"),
        ({"min_confidence": 7}, UsageError, "out_of_range", "`min_confidence`"),
        (
            {"writing": spanferry.WriteOptions(format="tmx")},
            UsageError,
            "invalid_choice",
            "`WriteOptions.format`",
        ),
        ({"labels": "per"}, UsageError, "unknown_label", "'per'.*Did you mean PER"),
        ({"labels": ["PER", "DATE"]}, UsageError, "unknown_label", "'DATE'"),
        ({"folder": "."}, OutputError, "output_conflict", r"test\.conll: is not in the manifest"),
        (
            {"folder": ".", "test": "data/test.conll"},
            OutputError,
            "output_is_input",
            r"test\.conll",
        ),
    ],
)
def test_invalid_arguments_are_rejected_before_writing(
    working_directory, changes, error_type, code, pattern
):
    write_inputs(working_directory)
    (working_directory / "data").mkdir()
    shutil.copy("gold.conll", "data/test.conll")
    original_paths = sorted(working_directory.rglob("*"))
    with raises_error(code, error_type, match=pattern):
        spanferry.build(**{"source": "en.txt", "target": "es.txt", "folder": "out"} | changes)
    assert sorted(working_directory.rglob("*")) == original_paths


def test_events_train_extractor_and_are_excluded_from_lexicon(working_directory):
    def add_event(sentence, verb):
        return make_event_record(
            sentence.text, **{verb: {"agent": sentence.text.split(f" {verb}")[0]}}
        )

    pairs = [pair for pair in make_parallel_corpus(400) if " sang " in pair[0].text]
    spanferry.write([add_event(source, "sang") for source, _ in pairs[5:]], "en.jsonl")
    spanferry.write([add_event(target, "cantó") for _, target in pairs[:5]], "gold.jsonl")
    write_lines("es.txt", [target for _, target in pairs[5:]])
    build_result = spanferry.build("en.jsonl", "es.txt", "out", test="gold.jsonl", epochs=20)
    assert build_result.test.combined > 0.5
    assert spanferry.read_lexicon("out/lexicon.tsv").rows == []


@pytest.mark.parametrize("build_function", [spanferry.build, spanferry.build_lexicon])
def test_swapped_source_and_target_are_rejected(build_function, examples_directory, tmp_path):
    with raises_error("source_not_english", InputError, match=r"spanish\.txt"):
        build_function(
            examples_directory / "spanish.txt",
            examples_directory / "english.txt",
            tmp_path / "out.tsv",
        )
    assert not [*tmp_path.iterdir()]


def test_default_dataset_format_keeps_events():
    spanferry.write(make_toy_event_records(), "source.jsonl")
    write_lines("target.txt", make_toy_event_records())
    spanferry.build("source.jsonl", "target.txt", "out", epochs=1)
    published_frames = [get_frames(record) for record in spanferry.read("out/data/train.bp.json")]
    expected = [get_frames(record) for record in spanferry.read("out/stages/parts/train.jsonl")]
    assert any(published_frames)
    assert published_frames == expected
