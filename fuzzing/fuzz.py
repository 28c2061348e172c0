"""Fuzz the parsers with atheris: any input must give records or a SpanferryError.

python fuzzing/fuzz.py WORK [-max_total_time=600] [libFuzzer's other options]

WORK/corpus persists between runs. Each distinct failure writes its input and traceback to
WORK/findings, and the run continues.
"""

import sys
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path
from random import Random

import atheris  # type: ignore[import-untyped]
from mutations import mutate_json, mutate_text

with atheris.instrument_imports(include=["spanferry"]):
    from targets import build_targets

    from spanferry.core.errors import SpanferryError

    TEMPORARY_DIRECTORY = tempfile.TemporaryDirectory()
    TARGETS = [*build_targets(Path(TEMPORARY_DIRECTORY.name)).values()]

WORK_DIRECTORY = Path(sys.argv[1])


def parse_input(data: bytes) -> None:
    """Parse `data[1:]` with the parser that the first byte selects."""
    target = TARGETS[data[0] % len(TARGETS) if data else 0]
    path = Path(TEMPORARY_DIRECTORY.name, target.file_name)
    path.write_bytes(data[1:])
    try:
        target.parse(path)
    except SpanferryError:
        pass
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        package_frames = [frame for frame in frames if "spanferry" in frame.filename] or frames
        frame = package_frames[-1]
        name = f"{type(error).__name__}-{Path(frame.filename).stem}-{frame.lineno}"
        finding_directory = WORK_DIRECTORY / "findings" / name
        if not finding_directory.exists():
            finding_directory.mkdir(parents=True)
            (finding_directory / target.file_name).write_bytes(data[1:])
            (finding_directory / "traceback").write_text(traceback.format_exc(), errors="replace")
            print(f"FINDING {finding_directory}", file=sys.stderr)


def mutate_input(data: bytes, max_size: int, seed: int) -> bytes:
    """Mutate `data` by libFuzzer, as JSON, or as lines and fields, with equal probability."""
    rng = Random(seed)
    if mutate_content := rng.choice([None, mutate_json, mutate_text]):
        with suppress(ValueError, RecursionError):
            return (data[:1] + mutate_content(data[1:], rng))[:max_size]
    return bytes(atheris.Mutate(data, max_size))


if __name__ == "__main__":
    corpus = WORK_DIRECTORY / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for target_index, fuzz_target in enumerate(TARGETS):
        for index, content in enumerate(fuzz_target.seeds):
            (corpus / f"seed-{target_index}-{index}").write_bytes(bytes([target_index]) + content)
    options = ["-max_len=8192", "-timeout=20", f"-artifact_prefix={WORK_DIRECTORY}/", *sys.argv[2:]]
    atheris.Setup([sys.argv[0], str(corpus), *options], parse_input, custom_mutator=mutate_input)
    atheris.Fuzz()
