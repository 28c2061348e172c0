"""File input and output: `read`, `read_pairs` and `write`, with one module per format."""

from spanferry.core.diagnostics import Problem
from spanferry.formats.options import ReadOptions, WriteOptions
from spanferry.formats.pairs import Pairs, read_pairs
from spanferry.formats.reader import Reader, read
from spanferry.formats.registry import FORMATS
from spanferry.formats.writer import Written, check_writable, write

__all__ = [
    "FORMATS",
    "Pairs",
    "Problem",
    "ReadOptions",
    "Reader",
    "WriteOptions",
    "Written",
    "check_writable",
    "read",
    "read_pairs",
    "write",
]
