"""A single value for a list parameter is one item, or an error."""

import pytest

import spanferry
from spanferry import Projector, ReadOptions, Record, Span, Translator, WriteOptions
from spanferry.core.errors import OutputError, UsageError
from support.errors import raises_error
from support.format_samples import write_file

RECORD = Record("Ada went", spans=(Span(0, 3, "PER"),))


def test_option_fields_accept_a_single_value():
    assert ReadOptions(sides="en", class_names="O,B-PER", tag_columns=2) == ReadOptions(
        sides=("en",), class_names=("O", "B-PER"), tag_columns=(2,)
    )
    writing = WriteOptions(labels="PER", languages="en,ig")
    assert (writing.labels, writing.languages) == (("PER",), ("en", "ig"))
    with raises_error("invalid_value", UsageError, match="languages"):
        WriteOptions(languages="en")
    with raises_error("invalid_type", UsageError, match="tag_columns"):
        ReadOptions(tag_columns="23")


def test_evaluation_accepts_a_single_record():
    assert spanferry.score(RECORD, RECORD).f1 == 1
    assert spanferry.agree(RECORD, RECORD).sentences == 1
    assert spanferry.check(RECORD).files[0].sentences == 1
    assert spanferry.report(RECORD).dataset


def test_record_flags_cannot_be_a_string():
    with pytest.raises(ValueError, match=r"flags.*'misaligned'"):
        Record("Ada", flags="misaligned")


@pytest.mark.parametrize("pairs", ["ab", (RECORD, "Ada gara"), [("Ada went", "Ada gara")]])
def test_projector_rejects_items_that_are_not_pairs(pairs):
    with raises_error("invalid_type", UsageError, match="`pairs`"):
        list(Projector("links").project(pairs))


def test_translator_accepts_one_record_and_rejects_a_string(tmp_path):
    translator = Translator("en", "ig", "file", engine_options={"lines": tmp_path / "lines.txt"})
    assert len(list(translator.texts(RECORD))) == 1
    with raises_error("invalid_type", UsageError, match=r"`records`.*\bstr\b"):
        list(translator.translate("Ada went"))


def test_output_cannot_be_an_encoder_file(tmp_path):
    source_path, target_path = (
        write_file(tmp_path, "a.conll", "Ada\tB-PER\n"),
        write_file(tmp_path, "a.txt", "Ada\n"),
    )
    encoder_directory = tmp_path / "encoder"
    encoder_directory.mkdir()
    vocabulary_path = write_file(encoder_directory, "vocab.txt", "[UNK]\n")
    for run_command in (spanferry.project, spanferry.align_files):
        with raises_error("output_is_input", OutputError):
            run_command(source_path, target_path, vocabulary_path, encoder=encoder_directory)
