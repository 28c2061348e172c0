"""The peer of `lexicon apply`: spaCy's PhraseMatcher, set up as its manual advises for speed."""

import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import spacy
from spacy.matcher import PhraseMatcher
from spacy.util import filter_spans


def main(patterns_path: str, text_path: str, output_path: str) -> None:
    """Write the longest matches in each line as JSON Lines."""
    nlp, forms_by_label = spacy.blank("xx"), defaultdict(list)
    for line in Path(patterns_path).read_bytes().splitlines():
        pattern = json.loads(line)
        forms_by_label[pattern["label"]].append(pattern["pattern"])
    tokenizer: Any = nlp.tokenizer  # spaCy's annotation lacks `pipe`
    matcher = PhraseMatcher(nlp.vocab)
    for label, forms in forms_by_label.items():
        matcher.add(label, list(tokenizer.pipe(forms)))
    with Path(text_path).open(encoding="utf-8") as lines, Path(output_path).open("w") as stream:
        for doc in tokenizer.pipe(lines):
            matches = filter_spans(matcher(doc, as_spans=True))
            spans = [(span.start_char, span.end_char, span.label_) for span in matches]
            print(json.dumps({"text": doc.text, "spans": spans}), file=stream)


if __name__ == "__main__":
    main(*sys.argv[1:])
