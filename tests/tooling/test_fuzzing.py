"""The fuzzer's targets and mutators run, with a stub in place of atheris."""

import os
from pathlib import Path


def test_seeds_and_their_mutations_raise_no_unexpected_error(run_script, tmp_path):
    search_path = [str(Path(__file__).with_name("stubs")), os.environ.get("PYTHONPATH")]
    python_path = os.pathsep.join(filter(None, search_path))
    output = run_script("fuzzing/fuzz.py", tmp_path, PYTHONPATH=python_path)
    assert int(output) == len(list((tmp_path / "corpus").iterdir())) > 50
    assert [path.read_text() for path in tmp_path.glob("findings/*/traceback")] == []
