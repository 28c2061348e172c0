"""Both profiles of the "events" recipe, on toy files and with a tiny encoder."""

import pytest

import spanferry
from support.event_records import make_toy_event_records
from support.tiny_models import save_tiny_encoder

pytestmark = pytest.mark.slow

OFFSET_BY_FILE = {"train.en": 0, "train.fa": 0, "devtest.fa": 20, "analysis.fa": 40}


def write_better_files(input_directory):
    (input_directory / "better").mkdir()
    for name, start_index in OFFSET_BY_FILE.items():
        spanferry.write(
            make_toy_event_records()[start_index : start_index + 20],
            input_directory / f"better/{name}.bp.json",
        )
    return {}


def write_tree_files(input_directory):
    names = ["Ada", "Obi", "Kofi", "Tunde", "Lagos", "Accra"]
    text = "".join(
        f"1\t{subject}\t_\tPROPN\t_\t_\t2\tnsubj\t_\t_\n2\tmet\t_\tVERB\t_\t_\t0\troot\t_\t_\n"
        f"3\t{direct_object}\t_\tPROPN\t_\t_\t2\tobj\t_\t_\n\n"
        for subject in names
        for direct_object in names
    )
    (input_directory / "events/pud-trees").mkdir(parents=True)
    for language in ("en", "zh"):
        (input_directory / f"events/pud-trees/{language}.conllu").write_text(text)
    step_overrides = {"english": {"take": 20}, "target": {"take": 20}, "test": {"skip": 26}}
    return step_overrides | {"dev": {"skip": 20, "take": 6}}


@pytest.mark.parametrize(
    ("profile", "write_input_files"), [("laptop", write_tree_files), ("paper", write_better_files)]
)
def test_scaled_down_recipe_fills_table_and_plot(profile, write_input_files, tmp_path):
    encoder_options = {"encoder": str(save_tiny_encoder(tmp_path / "tiny")), "layer": 1}
    steps = dict.fromkeys(
        ("silver", "unsupervised", "whole-spans"), encoder_options | {"pair_check": False}
    )
    changes = {
        "data": write_input_files(tmp_path) | steps,
        "models": {"LaBSE": encoder_options | {"hidden": 8, "epochs": 1}},
        "grid": {"seeds": [0]},
    }
    output_directory = tmp_path / "out"
    result = spanferry.experiment(
        "events", output_directory, profile=profile, data=tmp_path, changes=changes, threads=1
    )
    for name, shape in {"table-3": (6, 3), "figure-2b": (1, 5)}.items():
        rows = result.tables[name].rows
        assert (len(rows), len(rows[0].entries)) == shape and all(all(row.entries) for row in rows)
    assert (output_directory / "tables/figure-2b.svg").is_file()
    reviewed_records = spanferry.read(output_directory / "data/semi-automatic.jsonl")
    assert any(span.origin == "person" for record in reviewed_records for span in record.spans)
