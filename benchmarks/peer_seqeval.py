"""Score two CoNLL files with seqeval, which has no reader or command of its own."""

import sys
from pathlib import Path

from seqeval.metrics import classification_report, f1_score  # type: ignore[import-untyped]


def read_tags(path: str) -> list[list[str]]:
    """Return the last column of each sentence."""
    sentences = Path(path).read_text(encoding="utf-8").strip("\n").split("\n\n")
    return [[row.rpartition("\t")[2] for row in rows.split("\n")] for rows in sentences]


if __name__ == "__main__":
    compute_metric = {"report": classification_report, "f1": f1_score}[sys.argv[1]]
    predicted, gold = map(read_tags, sys.argv[2:])
    print(compute_metric(gold, predicted))
