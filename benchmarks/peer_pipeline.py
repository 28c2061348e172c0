"""Tags each line with `transformers.pipeline`: peer_pipeline.py MODEL TEXT OUT BATCH_SIZE."""

import json
import sys
from pathlib import Path

from transformers import pipeline

model, text_path, output_path, batch_size = sys.argv[1:]
lines = Path(text_path).read_text(encoding="utf-8").splitlines()
tagger = pipeline(
    "token-classification", model, aggregation_strategy="first", batch_size=int(batch_size)
)
with Path(output_path).open("w", encoding="utf-8") as stream:
    for line, entities in zip(lines, tagger(lines), strict=True):
        spans = [
            {"start": entity["start"], "end": entity["end"], "label": entity["entity_group"]}
            for entity in entities
        ]
        print(json.dumps({"version": 1, "text": line, "spans": spans}), file=stream)
