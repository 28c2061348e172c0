"""Time `score` and `convert` against seqeval and seqscore, and measure memory at two input sizes.

python benchmarks/files.py --data DATA

The input is a published prediction and its gold, repeated to a million tokens. Each time is the
minimum of --runs interleaved runs of the whole process. seqeval cannot convert files.
"""

import argparse
import compileall
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from timing import ProcessCost, measure_process

import spanferry

GOLD_PATH = "ner/masakhaner2-ibo/test.conll"
PREDICTED_PATH = "scoring/ibo-xlmr-predictions.conll"
SCRIPT_DIRECTORY = Path(sys.executable).parent
LARGE_SIZE_FACTOR = 4

Command = Sequence[object]


def write_repeated_file(source_path: Path, target_path: Path, min_token_count: int) -> int:
    """Write copies of `source_path` to reach `min_token_count`; return the token count written."""
    # All three tools read tab-separated columns with one blank line between sentences by default.
    rows = ["\t".join(line.split()) for line in source_path.read_text(encoding="utf-8").split("\n")]
    text, token_count = "\n".join(rows).strip("\n") + "\n\n", sum(map(bool, rows))
    copy_count = -(-min_token_count // token_count)
    with target_path.open("w", encoding="utf-8") as output:
        output.writelines([text] * copy_count)
    return token_count * copy_count


def compare_commands(job: str, commands_by_tool: dict[str, Command], run_count: int) -> None:
    """Print each tool's cost, and its time as a multiple of the first tool's."""
    costs_by_tool: dict[str, list[ProcessCost]] = {tool: [] for tool in commands_by_tool}
    for _ in range(run_count):
        for tool, command in commands_by_tool.items():
            costs_by_tool[tool].append(measure_process(command))
    best_cost_by_tool = {
        tool: min(tool_costs, key=lambda cost: cost.seconds)
        for tool, tool_costs in costs_by_tool.items()
    }
    spanferry_seconds = next(iter(best_cost_by_tool.values())).seconds
    for tool, cost in best_cost_by_tool.items():
        cells = f"{cost.seconds:.2f} | {cost.seconds / spanferry_seconds:.1f} | {cost.peak_mb:.0f}"
        print(f"| {job} | {tool} | {cells} |", flush=True)


def build_score_commands(predicted_path: Path, gold_path: Path) -> dict[str, Command]:
    """Return each tool's command for overall and per-label scores, with conlleval's repairs."""
    seqeval_command = [sys.executable, Path(__file__).with_name("peer_seqeval.py")]
    seqscore_options = ["--labels", "BIO", "--repair-method", "conlleval", "--quiet"]
    return {
        "spanferry": [SCRIPT_DIRECTORY / "spanferry", "score", predicted_path, "--gold", gold_path],
        "seqeval": [*seqeval_command, "report", predicted_path, gold_path],
        "seqeval, overall F1 alone": [*seqeval_command, "f1", predicted_path, gold_path],
        "seqscore": [
            SCRIPT_DIRECTORY / "seqscore",
            "score",
            predicted_path,
            "--reference",
            gold_path,
            *seqscore_options,
        ],
    }


def build_convert_commands(source_path: Path, output_path: Path) -> dict[str, Command]:
    """Return each tool's command for converting BIO to BIOES."""
    scheme_options = ["--input-labels", "BIO", "--output-labels", "BIOES"]
    return {
        "spanferry": [
            SCRIPT_DIRECTORY / "spanferry",
            "convert",
            source_path,
            "-o",
            output_path,
            "--scheme",
            "bioes",
        ],
        "seqscore": [
            SCRIPT_DIRECTORY / "seqscore",
            "convert",
            source_path,
            output_path,
            *scheme_options,
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument(
        "--data", type=Path, required=True, help=f"holds {GOLD_PATH} and {PREDICTED_PATH}"
    )
    parser.add_argument("--tokens", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    for name in (GOLD_PATH, PREDICTED_PATH):
        if not (arguments.data / name).is_file():
            parser.error(f"{arguments.data} has no {name}")
    # pip compiled the peers on installing them, which it does not do for an editable package.
    compileall.compile_dir(Path(spanferry.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as directory:
        gold_path, predicted_path, output_path = (
            Path(directory, f"{stem}.conll") for stem in ("gold", "system", "out")
        )
        write_repeated_file(arguments.data / PREDICTED_PATH, predicted_path, arguments.tokens)
        token_count = write_repeated_file(arguments.data / GOLD_PATH, gold_path, arguments.tokens)
        print(f"{token_count:,} tokens, best of {arguments.runs}\n")
        print("| job | tool | seconds | time / spanferry's time | peak MB |\n|---|---|---|---|---|")
        compare_commands("score", build_score_commands(predicted_path, gold_path), arguments.runs)
        compare_commands("convert", build_convert_commands(gold_path, output_path), arguments.runs)
        print()
        for min_token_count in (token_count, LARGE_SIZE_FACTOR * token_count):
            write_repeated_file(arguments.data / GOLD_PATH, gold_path, min_token_count)
            peak_mb = measure_process(
                build_convert_commands(gold_path, output_path)["spanferry"]
            ).peak_mb
            print(f"convert, {min_token_count:,} tokens: {peak_mb:.0f} MB at the peak")


if __name__ == "__main__":
    main()
