"""Every profile of the papers' recipes, on toy files and with a tiny encoder."""

import re
import shutil
from collections import defaultdict
from itertools import count

import pytest

import spanferry
from spanferry.core.validation import normalize_items
from spanferry.pipelines.experiment.command_steps import (
    PretrainStep,
    ProjectStep,
    TagStep,
    TranslateStep,
)
from spanferry.pipelines.experiment.loading import load_recipe
from spanferry.pipelines.experiment.plan import ExperimentPlan
from spanferry.pipelines.experiment.recipes import locate_recipe
from spanferry.pipelines.experiment.source_steps import TextStep
from spanferry.pipelines.experiment.step import RecipeContext
from support.tiny_models import make_toy_sentences

pytestmark = pytest.mark.slow

TOY_RECORDS = [record for record in make_toy_sentences() if record.spans]
SPLIT_NAMES = "train", "dev", "test"
REQUIRES_APERTIUM = pytest.mark.skipif(
    not shutil.which("apertium"), reason="Apertium is not installed"
)


def write_input_files(plan: ExperimentPlan, input_directory):
    offset_by_key = defaultdict(count(0, 20).__next__)

    def get_toy_records(name):
        """Return sentences unique to the file `name`; both sides of a parallel text share them."""
        is_parallel = name.startswith(("bitext", "gale", "projection"))
        key = re.sub(r"(source|gold|eng|fas)?\..*", "", name) if is_parallel else name
        return TOY_RECORDS[offset_by_key[key] :][:20]

    steps = plan.recipe.steps.values()
    text_file_names = {
        name for step in steps if isinstance(step, TextStep) for name in normalize_items(step.text)
    }
    for name in plan.list_input_files():
        (path := input_directory / name).parent.mkdir(parents=True, exist_ok=True)
        if path.name == "articles":
            path.mkdir()
            for split_name in SPLIT_NAMES:
                spanferry.write(get_toy_records(split_name), path / f"{split_name}.conll")
        elif path.name == "splits.tsv":
            path.write_text(
                "".join(f"{split_name}.conll\tAfrica\t{split_name}\n" for split_name in SPLIT_NAMES)
            )
        elif path.name == "lexicon.tsv":
            (input_directory / "names.txt").write_text("Ada\n")
            spanferry.import_lexicon(input_directory / "names.txt", path, label="PER")
        elif path.suffix == ".links":
            lines = (
                " ".join(f"{i}-{i}" for i in range(len(record.tokens)))
                for record in get_toy_records(name)
            )
            path.write_text("\n".join(lines))
        elif name.startswith("glove"):
            path.write_text("went 0.1 0.2\nmet 0.3 0.4\n")
        elif name in text_file_names:
            path.write_text("".join(f"{record.text}\n" for record in get_toy_records(name)))
        else:
            spanferry.write(get_toy_records(name), path, spanferry.WriteOptions(format="conll"))


def make_scale_down_overrides(recipe, encoder, tagger):
    """Return overrides that make `recipe` tiny, keeping its steps, trainings and tables."""
    overrides = {"data": {}, "encoders": {}, "models": {}, "grid": {"seeds": [0]}}
    for name, step in recipe.steps.items():
        if isinstance(step, TagStep):
            overrides["data"][name] = {"model": tagger} | (
                {"labels": "PER,LOC"} if step.labels else {}
            )
        elif isinstance(step, ProjectStep) and not (step.links or step.lexicon):
            encoder_name = step.encoder if step.encoder in recipe.encoders else encoder
            overrides["data"][name] = {"encoder": encoder_name, "layer": 1, "pair_check": False}
        elif isinstance(step, TranslateStep):
            overrides["data"][name] = {"engine": "apertium", "to": "es"}
        elif isinstance(step, PretrainStep) and step.encoder:
            overrides["encoders"][name] = {"encoder": encoder, "settings": {"layer": 1}}
        elif isinstance(step, PretrainStep):
            tiny_settings = {"layers": 1, "hidden": 32, "vocabulary": 300, "epochs": 1}
            overrides["encoders"][name] = {"settings": tiny_settings}
        elif name == "western-dev":
            overrides["data"][name] = {"sample": 6}
    for name, model in recipe.models.items():
        encoder_name = model["encoder"] if model["encoder"] in recipe.encoders else encoder
        frozen_settings = {} if model["preset"] == "finetune" else {"layer": 1, "hidden": 8}
        overrides["models"][name] = {"encoder": encoder_name, "epochs": 1, **frozen_settings}
    return overrides


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tagger")
    settings = {"encoder": "none", "hidden": 16, "epochs": 2, "learning_rate": 0.02}
    spanferry.train([TOY_RECORDS[:200]], directory, batch_size=8, threads=1, **settings)
    return str(directory)


@pytest.mark.parametrize(
    ("name", "profile", "table", "shape"),
    [
        ("igboner", "laptop", "table-3", (12, 4)),
        ("igboner", "paper", "table-3", (12, 4)),
        ("foreign-english", "laptop", "tables-1-and-2", (6, 4)),
        ("foreign-english", "worldwide", "tables-1-and-2", (1, 2)),
        ("foreign-english", "paper", "tables-1-and-2", (6, 4)),
        ("alignment-correction", "laptop", "table-2", (11, 3)),
        ("alignment-correction", "paper", "figure-4", (2, 5)),
        pytest.param("translated-benchmarks", "laptop", "table-2", (8, 3), marks=REQUIRES_APERTIUM),
        pytest.param("translated-benchmarks", "paper", "table-2", (16, 3), marks=REQUIRES_APERTIUM),
    ],
)
def test_scaled_down_recipe_fills_every_table_entry(
    name, profile, table, shape, tiny_encoder, tagger, tmp_path
):
    recipe, output_directory = load_recipe(locate_recipe(name), profile), tmp_path / "out"
    write_input_files(ExperimentPlan(recipe, RecipeContext(tmp_path, output_directory)), tmp_path)
    overrides = make_scale_down_overrides(recipe, str(tiny_encoder), tagger)
    result = spanferry.experiment(
        name, output_directory, profile=profile, data=tmp_path, changes=overrides, threads=1
    )
    rows = result.tables[table].rows
    assert (len(rows), len(rows[0].entries)) == shape and all(all(row.entries) for row in rows)
    for spec_name, table_spec in recipe.views.items():
        suffixes = {path.suffix for path in (output_directory / "tables").glob(f"{spec_name}.*")}
        assert suffixes == {".md", ".csv", ".tex", *[".svg"] * table_spec.plot}


@pytest.mark.model
def test_documented_recipe_runs(examples_directory, tiny_encoder, tmp_path):
    documentation = (examples_directory.parent / "docs/experiments.md").read_text("utf-8")
    (path := tmp_path / "recipe.toml").write_text(
        documentation.split("```toml")[1].split("```")[0], "utf-8"
    )
    overrides = {"models": {"LaBSE": {"encoder": str(tiny_encoder), "layer": 1, "epochs": 1}}}
    result = spanferry.experiment(
        path, tmp_path / "out", data=examples_directory, changes=overrides, threads=1
    )
    names = [row.key[0] for row in result.tables["main"].rows]
    assert names == ["English", "silver", "English → silver", "gain"]
