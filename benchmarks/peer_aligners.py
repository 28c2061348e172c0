"""Steps that run in the peers' environment, for which the peers have no command."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median


def export_model(name: str, directory: str) -> None:
    """Save the model `name` as awesome-align requires: a directory with pytorch_model.bin."""
    import torch
    from transformers import AutoTokenizer, BertForMaskedLM

    model = BertForMaskedLM.from_pretrained(name)
    model.config.save_pretrained(directory)
    torch.save(model.state_dict(), Path(directory, "pytorch_model.bin"))
    AutoTokenizer.from_pretrained(name, use_fast=False).save_pretrained(directory)


def write_simalign_links(name: str, pairs_path: str, argmax_path: str, itermax_path: str) -> None:
    """Write the links of SimAlign's two better methods, from one pass of its model."""
    from simalign import SentenceAligner  # type: ignore[import-not-found]

    aligner = SentenceAligner(model=name, matching_methods="ai")
    lines = Path(pairs_path).read_text("utf-8").removesuffix("\n").split("\n")
    alignments = [aligner.get_word_aligns(*line.split(" ||| ")) for line in lines]
    for method, path in (("inter", argmax_path), ("itermax", itermax_path)):
        rows = (" ".join(f"{i}-{j}" for i, j in links[method]) + "\n" for links in alignments)
        Path(path).write_text("".join(rows))


def time_simalign_calls(name: str, pairs_path: str) -> None:
    """Print the median milliseconds that a loaded SimAlign takes for one pair."""
    from simalign import SentenceAligner

    aligner, durations = SentenceAligner(model=name, matching_methods="a"), []
    for line in Path(pairs_path).read_text("utf-8").removesuffix("\n").split("\n"):
        start_time = time.perf_counter()
        aligner.get_word_aligns(*line.split(" ||| "))
        durations.append(1000 * (time.perf_counter() - start_time))
    print(median(durations))


if __name__ == "__main__":
    steps: dict[str, Callable[..., None]] = {
        "export": export_model,
        "simalign": write_simalign_links,
        "calls": time_simalign_calls,
    }
    steps[sys.argv[1]](*sys.argv[2:])
