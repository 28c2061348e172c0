"""Replaces each executable of the peers' environment. Writes the link 0-0 for every pair."""

import sys
from itertools import pairwise
from pathlib import Path

arguments = sys.argv[1:]
options = dict(pairwise(arguments))
if "export" in arguments:
    sys.exit()
if "simalign" in arguments:
    input_path, *output_paths = arguments[-3:]
elif "-i" in options:  # eflomal
    input_path, output_paths = options["-i"], [options["-f"], options["-r"]]
else:  # awesome-align
    input_path, output_paths = options["--data_file"], [options["--output_file"]]
for output_path in output_paths:
    Path(output_path).write_text("0-0\n" * Path(input_path).read_bytes().count(b"\n"))
