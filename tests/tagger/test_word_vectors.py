import gzip

import pytest

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import InputError
from spanferry.tagger.training import word_vectors
from spanferry.tagger.training.word_vectors import read_word_vectors
from support.errors import raises_error

GLOVE_TEXT = "the 0.5 -1\n. . . 2 0.25\nỌka 1e-1 3\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glove.txt", GLOVE_TEXT.encode()),
        ("fasttext.vec", ("3 2\n" + GLOVE_TEXT.replace("\n", " \n")).encode()),
        ("windows.txt", GLOVE_TEXT.replace("\n", "\r\n").encode("utf-16")),
        ("decomposed.txt", GLOVE_TEXT.replace("Ọ", "O\u0323").encode()),
        ("packed.vec.gz", gzip.compress(GLOVE_TEXT.encode())),
    ],
)
def test_file_variants_parse_to_identical_vectors(working_directory, name, content):
    (working_directory / name).write_bytes(content)
    words, vectors = read_word_vectors(name, (), Diagnostics())
    assert words == ["the", ". . .", "Ọka"]
    assert vectors.ravel() == pytest.approx([0, 0, 0.5, -1, 2, 0.25, 0.1, 3], abs=1e-3)


@pytest.mark.parametrize("line", ["cut 0.5", "long 0.5 0.5 0.5", "word 0.5 x", "word 0.5 nan"])
def test_malformed_line_error_has_line_number(working_directory, line):
    (working_directory / "vectors.txt").write_text(f"the 0.5 -1\n{line}\n")
    with raises_error("invalid_word_vectors", InputError, match=r"vectors\.txt:2: .* 2 numbers"):
        read_word_vectors("vectors.txt", (), Diagnostics())


def test_words_beyond_limit_are_kept_only_if_required(working_directory, monkeypatch):
    monkeypatch.setattr(word_vectors, "_MAX_FREQUENT_WORDS", 1)
    (working_directory / "vectors.vec").write_text("9 1\na 1\nb 2\nc 3\n")
    diagnostics = Diagnostics()
    assert read_word_vectors("vectors.vec", {"c"}, diagnostics)[0] == ["a", "c"]
    skipped_message, count_mismatch_message = diagnostics.format_lines()
    assert skipped_message.endswith("nor in the data: 1")
    assert "9 word vectors, but has 3" in count_mismatch_message
