"""The word aligners that spanferry is compared with, in a separate virtual environment."""

import hashlib
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from timing import ProcessCost, measure_process

SentencePairs = Sequence[tuple[Sequence[str], Sequence[str]]]

AWESOME = "awesome-align (mBERT)"
AWESOME_LABSE = "awesome-align (LaBSE 6)"
SIMALIGN_ARGMAX = "SimAlign (argmax)"
SIMALIGN_ITERMAX = "SimAlign (itermax)"
EFLOMAL = "eflomal"
ALL_PEERS = (EFLOMAL, SIMALIGN_ARGMAX, SIMALIGN_ITERMAX, AWESOME, AWESOME_LABSE)

_PACKAGES = ("awesome-align==0.1.7", "simalign==0.4", "eflomal==2.0.0", "transformers<5")
_MBERT = "google-bert/bert-base-multilingual-cased"
_LABSE = "sentence-transformers/LaBSE"
_PEER_SCRIPT = Path(__file__).with_name("peer_aligners.py")


def write_pairs(pairs: SentencePairs, path: Path) -> None:
    """Write `pairs` in the `source ||| target` format that all the peers read."""
    path.write_text(
        "".join(f"{' '.join(source)} ||| {' '.join(target)}\n" for source, target in pairs), "utf-8"
    )


class Peers:
    """The peers' environment and cached links, under `work_directory`. Installs on first use."""

    def __init__(self, work_directory: Path) -> None:
        self._work_directory = work_directory
        self._bin_directory = work_directory / "peers" / "bin"
        if not (self._bin_directory / "awesome-align").exists():
            subprocess.run([sys.executable, "-m", "venv", self._bin_directory.parent], check=True)
            for packages in (["torch==2.13.0"], _PACKAGES):
                subprocess.run(
                    [self._bin_directory / "pip", "install", "-q", *packages], check=True
                )

    def get_links_file(self, peer: str, pairs: SentencePairs) -> Path:
        """Return a file of the peer's 0-based links, running the peer unless they are cached."""
        links_path = self._create_run_directory(pairs) / peer
        if not links_path.exists():
            self.run_aligner(peer, pairs)
        return links_path

    def run_aligner(self, peer: str, pairs: SentencePairs) -> ProcessCost:
        """Align `pairs` with the peer's defaults, and return the cost of the whole process."""
        directory = self._create_run_directory(pairs)
        pairs_path, python = directory / "pairs.txt", self._bin_directory / "python"
        write_pairs(pairs, pairs_path)
        if peer == EFLOMAL:
            forward_path, backward_path = directory / "forward", directory / "backward"
            executable_path = self._bin_directory / "eflomal-align"
            cost = measure_process(
                [
                    executable_path,
                    "--overwrite",
                    "-i",
                    pairs_path,
                    "-f",
                    forward_path,
                    "-r",
                    backward_path,
                ]
            )
            _intersect_links(forward_path, backward_path, directory / peer)
            return cost
        if peer in (SIMALIGN_ARGMAX, SIMALIGN_ITERMAX):
            output_paths = directory / SIMALIGN_ARGMAX, directory / SIMALIGN_ITERMAX
            return measure_process(
                [python, _PEER_SCRIPT, "simalign", _MBERT, pairs_path, *output_paths]
            )
        model_name, layer = (_MBERT, 8) if peer == AWESOME else (_LABSE, 6)
        model_directory = self._work_directory / model_name.replace("/", "-")
        if not (model_directory / "vocab.txt").exists():
            measure_process([python, _PEER_SCRIPT, "export", model_name, model_directory])
        temporary_path = directory / "partial-links"
        options = [
            "--model_name_or_path",
            model_directory,
            "--align_layer",
            layer,
            "--data_file",
            pairs_path,
        ]
        cost = measure_process(
            [self._bin_directory / "awesome-align", *options, "--output_file", temporary_path]
        )
        temporary_path.replace(directory / peer)
        return cost

    def measure_call_milliseconds(self, pairs: SentencePairs) -> float:
        """Return a loaded SimAlign's median time per pair. awesome-align has no such interface."""
        write_pairs(pairs, pairs_path := self._create_run_directory(pairs) / "pairs.txt")
        command: list[str | Path] = [
            self._bin_directory / "python",
            _PEER_SCRIPT,
            "calls",
            _MBERT,
            pairs_path,
        ]
        return float(subprocess.run(command, capture_output=True, check=True).stdout.split()[-1])

    def _create_run_directory(self, pairs: SentencePairs) -> Path:
        words = [(list(source), list(target)) for source, target in pairs]
        directory = (
            self._work_directory / "links" / hashlib.sha256(repr(words).encode()).hexdigest()[:16]
        )
        directory.mkdir(parents=True, exist_ok=True)
        return directory


def _intersect_links(forward_path: Path, backward_path: Path, output_path: Path) -> None:
    line_pairs = zip(
        forward_path.read_text().splitlines(), backward_path.read_text().splitlines(), strict=True
    )
    output_path.write_text(
        "".join(
            " ".join(sorted({*forward_line.split()} & {*backward_line.split()})) + "\n"
            for forward_line, backward_line in line_pairs
        )
    )
