"""An invalid recipe is rejected with its path and section, before anything is written."""

import pytest

import spanferry
from spanferry.core.errors import InputError, UsageError
from spanferry.pipelines.experiment.loading import load_recipe
from support.cli import run_cli
from support.errors import raises_error

TWO_SIZES = "grid.sizes=[50,100]"


@pytest.mark.parametrize(
    ("changes", "code", "fragment"),
    [
        (["grids.seeds=[1]"], "unknown_recipe_name", "key 'grids'. Did you mean grid?"),
        (["grid.seed=1"], "unknown_recipe_name", "grid: unknown key 'seed'. Did you mean seeds?"),
        (["grid.seeds=3"], "invalid_recipe", "grid: Expected 'array', got 'int' - at 'seeds'"),
        (["grid.seeds=[1,1]"], "invalid_recipe", "[1, 1]"),
        (["grid.sizes=[150]"], "invalid_recipe", "<= 100"),
        ([f"grid.seeds={[*range(10_001)]}"], "invalid_recipe", "10,001 cells"),
        (["train=false"], "invalid_recipe", "key 'train'"),
        (
            ["train.toy.data=pol"],
            "unknown_recipe_name",
            "train.toy: unknown dataset 'pol'. Did you mean pool?",
        ),
        (["train.toy.models=big"], "unknown_recipe_name", "model 'big'"),
        (["train.toy.after=toy"], "dependency_cycle", "toy -> toy"),
        (["train.toy.reviewed=[10]"], "invalid_recipe", "train.toy: 'reviewed'"),
        (["data.all.without=test"], "dependency_cycle", "all -> test"),
        (["data.all.text=toy.conll"], "invalid_recipe", "data.all: must be a table"),
        (["data.all.read=absent.conll"], "file_not_found", "\n  absent.conll"),
        (["data.all.map=PER"], "invalid_label_rule", "data.all: `label_map`"),
        (
            ["data.all.reading.encoding=nonsense"],
            "unknown_encoding",
            "data.all: `ReadOptions.encoding`",
        ),
        (['data."../up".read=toy.conll'], "invalid_recipe", "'../up'"),
        (["data.ALL.read=toy.conll"], "invalid_recipe", "'ALL'"),
        (
            ['data.p={project="all", onto="all", method="link"}', "grid.test=p"],
            "invalid_choice",
            "'link'",
        ),
        (
            ['data.t={translate="all", from="en", to="es", engine="x"}', "grid.test=t"],
            "invalid_choice",
            "`engine`",
        ),
        (
            ['encoders.e={pretrain="all", settings.hiden=64}', "settings.encoder=e"],
            "unknown_parameter",
            "encoders.e",
        ),
        (
            ["settings.epoch=3"],
            "unknown_recipe_name",
            "models.default: unknown setting 'epoch'. Did you mean epochs?",
        ),
        (["settings.epochs=0"], "out_of_range", "`epochs`"),
        (["settings.min_confidence=50"], "out_of_range", "`min_confidence`"),
        pytest.param(
            ["settings.encoder=./no/such/directory"],
            "model_not_found",
            "./no/such/directory",
            marks=pytest.mark.model,
        ),
        (['tables.t.rows=["seed"]'], "invalid_recipe", "tables.t: Invalid enum value 'seed'"),
        (['tables.t.rows=["test"]'], "invalid_table_spec", "test, test"),
        ([TWO_SIZES, 'tables.t.rows=["train"]'], "invalid_table_spec", "size 50 with 100"),
        (
            ['tables.t={rows=["train"], where.metric=["f1","recall"]}'],
            "invalid_table_spec",
            "metric f1 with recall",
        ),
        (
            [TWO_SIZES, 'tables.t={rows=["train"], where.size=25}'],
            "unknown_recipe_name",
            "size '25'",
        ),
        (
            ['tables.t={rows=["train"], differences.d=["toy","tyo"]}'],
            "invalid_table_spec",
            "difference 'd'",
        ),
        (
            ['tables.t={rows=["size"], differences.d=["toy","toy"]}'],
            "invalid_table_spec",
            "'differences'",
        ),
    ],
)
def test_invalid_recipe_is_rejected_before_writing(
    run_experiment, tmp_path, changes, code, fragment
):
    with raises_error(code, InputError) as exception_info:
        run_experiment(*changes)
    assert exception_info.value.path == str(tmp_path / "toy.toml") and fragment in str(
        exception_info.value
    )
    assert not (tmp_path / "out").exists()


def test_cli_does_not_replace_recipe_key_with_option(recipe_path):
    result = run_cli("experiment --check --set train.toy.data=3", recipe_path)
    assert result.error_code == "invalid_recipe"
    assert "'data'" in result.stderr and "--data" not in result.stderr


def test_layer_beyond_encoder_depth_is_rejected(run_experiment, tiny_encoder, tmp_path):
    with raises_error("out_of_range", InputError, match=r"models\.default: `layer` .*<= 2 .*got 3"):
        run_experiment(f"settings.encoder={tiny_encoder}", "settings.layer=3")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_recipe_with_byte_order_mark_and_crlf_loads(recipe_path, encoding):
    expected = load_recipe(recipe_path)
    recipe_path.write_text(recipe_path.read_text("utf-8"), encoding, newline="\r\n")
    assert load_recipe(recipe_path) == expected


def test_invalid_recipe_name_override_syntax_and_version_are_rejected(recipe_path):
    with raises_error("file_not_found", InputError, match="igbo-ner: .*igboner"):
        spanferry.experiment("igbo-ner")
    with raises_error("invalid_value", UsageError, match="`changes`.*'seeds'"):
        spanferry.experiment(recipe_path, changes=["seeds"])
    for text, code in [("a = 1\nb = [", "invalid_toml"), ("version = 2", "unsupported_version")]:
        recipe_path.write_text(text)
        with raises_error(code, InputError):
            spanferry.experiment(recipe_path)


def test_profile_overrides_recipe_and_changes_override_profile(recipe_path):
    profiles_toml = """
        [profiles.small]
        settings.epochs = 2
        [profiles.large]
        settings = { epochs = 9, hidden = 16 }
        train = { toy = false, big = { data = "all" } }
    """
    recipe_path.write_text(recipe_path.read_text("utf-8") + profiles_toml)
    assert (
        load_recipe(recipe_path).profile,
        load_recipe(recipe_path).models["default"]["epochs"],
    ) == (
        "small",
        2,
    )
    large_recipe = load_recipe(recipe_path, "large", {"settings": {"hidden": 32}})
    assert (
        large_recipe.models["default"].items()
        >= {"epochs": 9, "hidden": 32, "word_size": 8}.items()
    )
    assert list(large_recipe.trainings) == ["big"]
    assert spanferry.experiment(recipe_path, profile="large").steps == ["all", "test", "dev"]
    with raises_error("invalid_choice", UsageError, match="small, large"):
        load_recipe(recipe_path, "huge")
