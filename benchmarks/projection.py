"""Accuracy and speed of `project` and `align`, compared with their peers.

python benchmarks/projection.py --data DIRECTORY [PART...]
"""

import accuracy
import robustness
import speed
from command_line import run_parts
from common import BenchmarkContext

PARTS = {
    "accuracy": accuracy.compare_with_peers,
    "speed": speed.time_project,
    "align": speed.time_align,
    "methods": accuracy.score_published_methods,
    "confidence": accuracy.measure_calibration,
    "pairs": robustness.measure_pair_check,
    "unknown": robustness.score_unknown_languages,
    "xquad": robustness.score_paragraphs,
    "documents": robustness.score_documents,
    "small": accuracy.score_small_encoder,
}


if __name__ == "__main__":
    run_parts(__doc__, BenchmarkContext, parts=PARTS)
