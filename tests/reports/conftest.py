import pytest

from spanferry.text.tokens import ensure_tokens
from support.inline_markup import parse_record

# (gold, predicted) pairs: one correct sentence, then one error of each type.
_SENTENCES = [
    ("[Ada|PER] left [Lagos|LOC] .", "[Ada|PER] left [Lagos|LOC] ."),
    ("We saw [Kano|LOC] .", "We saw Kano ."),
    ("It is LNG .", "It is [LNG|ORG] ."),
    ("[Ezeiza|LOC] is busy .", "[Ezeiza|ORG] is busy ."),
    ("The [Red Sea|LOC] is warm .", "The Red [Sea|LOC] is warm ."),
    ("[Huang Yu - sheng|PER] spoke .", "[Huang Yu|PER] - [sheng|PER] spoke ."),
    ("[Accra|LOC] [Ghana|LOC] won .", "[Accra Ghana|LOC] won ."),
]


@pytest.fixture(autouse=True)
def change_directory(working_directory):
    """Run every test in its own temporary directory."""


@pytest.fixture
def gold_records():
    return [ensure_tokens(parse_record(markup)) for markup, _ in _SENTENCES]


@pytest.fixture
def predicted_records():
    return [ensure_tokens(parse_record(markup)) for _, markup in _SENTENCES]
