import pytest
from msgspec.structs import replace

from spanferry import ReadOptions, Span, WriteOptions, convert, read, write
from spanferry.core.errors import InputError
from spanferry.core.records import Event, Record
from support.errors import raises_error
from support.event_records import get_frames, make_record_from_frames
from support.format_samples import write_file

# Columns: word id, form, POS tag, head, sense, and one role per predicate.
WORD_ROWS = """\
1 The DET 2 _ _ _
2 woman NOUN 7 _ ARG0 ARG0
3 who PRON 4 _ R-ARG0 _
4 sold VERB 2 sell.01 V _
5 red ADJ 6 _ _ _
6 yams NOUN 4 _ ARG1 _
7 left VERB 0 leave.11 _ V
8 today NOUN 7 _ _ ARGM-TMP
9 . PUNCT 7 _ _ _
"""
COMMENT_LINES = "# sent_id = 1\n# text = The woman who sold red yams left today .\n"
FRAMES = [
    ("predicate", "left", ("agent", "The woman who sold red yams")),
    ("predicate", "sold", ("agent", "The woman"), ("patient", "red yams")),
]


def format_sentence(has_predicate_flags=False, word_rows=WORD_ROWS):
    rows = []
    for word_id, form, pos_tag, head, sense, *roles in map(str.split, word_rows.splitlines()):
        deps_and_misc_cells = ["_", "_"]
        if has_predicate_flags:
            deps_and_misc_cells = ["_" if sense == "_" else "Y"]
            roles = [cell.replace("ARG", "A").replace("V", "_") for cell in roles]
        rows.append(
            "\t".join(
                [
                    word_id,
                    form,
                    "_",
                    pos_tag,
                    "_",
                    "_",
                    head,
                    "dep",
                    *deps_and_misc_cells,
                    sense,
                    *roles,
                ]
            )
        )
    return COMMENT_LINES + "\n".join(rows) + "\n\n"


@pytest.mark.parametrize("has_predicate_flags", [False, True])
@pytest.mark.parametrize(
    ("file_name", "line_ending"), [("a.conllu", "\n"), ("a.txt", "\r\n"), ("a.conll", "\r")]
)
def test_heads_expand_to_phrases_in_both_layouts(
    tmp_path, has_predicate_flags, file_name, line_ending
):
    reader = read(
        write_file(
            tmp_path, file_name, format_sentence(has_predicate_flags).replace("\n", line_ending)
        )
    )
    [record] = reader
    assert (reader.format, get_frames(record)) == ("propbank", FRAMES)
    assert reader.notes() == ["arguments other than ARG0 and ARG1 skipped: 2"]


@pytest.mark.parametrize("has_predicate_flags", [False, True])
def test_senses_and_other_roles_round_trip(tmp_path, has_predicate_flags):
    convert(
        write_file(tmp_path, "a.conllu", format_sentence(has_predicate_flags)),
        tmp_path / "intermediate.jsonl",
    )
    convert(tmp_path / "intermediate.jsonl", tmp_path / "out.conllu")
    assert (tmp_path / "out.conllu").read_text() == format_sentence(has_predicate_flags)


def test_removed_argument_is_cleared_from_role_column(tmp_path):
    path = write_file(tmp_path, "a.conllu", format_sentence())
    convert(path, tmp_path / "out.conllu", label_map="agent=")
    assert (tmp_path / "out.conllu").read_text() == format_sentence().replace("\tARG0", "\t_")


def test_predicted_events_do_not_inherit_gold_roles(tmp_path):
    [record] = read(write_file(tmp_path, "a.conllu", format_sentence()), labels=False)
    predicted_record = make_record_from_frames(
        record.text, ("predicate", "left", ("agent", "woman")), meta=record.meta
    )
    predicted_record = replace(
        predicted_record,
        spans=tuple(replace(span, origin="model") for span in predicted_record.spans),
    )
    result = write([predicted_record], tmp_path / "out.conllu")
    text = (tmp_path / "out.conllu").read_text()
    assert "left.XX" in text and "ARGM" not in text and "sell.01" not in text
    assert result.notes[-1].endswith("such as their head's subtree: 1")


def test_unannotated_sentence_is_unknown(tmp_path):
    unannotated_sentence = "# propbank = no-up\n1\tHi\t_\tINTJ\t_\t_\t0\troot\t_\t_\t\t\n\n"
    _, record = read(write_file(tmp_path, "a.conllu", format_sentence() + unannotated_sentence))
    assert record.unknown == ((0, 2),)
    predicted_record = make_record_from_frames("Hi", ("predicate", "Hi"), meta=record.meta)
    options = WriteOptions(companion=False)
    write([predicted_record, replace(record, meta={})], tmp_path / "out.conllu", options)
    predicted_record, unannotated_record = read(tmp_path / "out.conllu")
    assert (get_frames(predicted_record), unannotated_record.unknown) == (
        [("predicate", "Hi")],
        ((0, 2),),
    )


def test_records_with_entities_keep_their_tags(tmp_path):
    record = make_record_from_frames("Ada left", ("go", "left"), spans=(Span(0, 3, "PER"),))
    result = write([record], tmp_path / "out.conllu")
    assert "NER=B-PER" in (tmp_path / "out.conllu").read_text()
    assert result.notes[0].startswith("events omitted (--output-format propbank")
    write([record], tmp_path / "out.conllu", WriteOptions(format="propbank"))
    assert get_frames(next(iter(read(tmp_path / "out.conllu")))) == [("predicate", "left")]


@pytest.mark.parametrize(
    ("old_text", "new_text", "code", "message_pattern"),
    [
        ("leave.11", "_", "bad_record", "1 predicates but 2 role columns"),
        ("_ _ ARGM-TMP", "_ _", "bad_record", "role column"),
        ("NOUN 7 _ ARG0", "NOUN 70 _ ARG0", "no_tree", "'70'"),
    ],
)
def test_invalid_sentence_is_rejected_with_line_number(
    tmp_path, old_text, new_text, code, message_pattern
):
    path = write_file(
        tmp_path,
        "a.conllu",
        format_sentence() + format_sentence(word_rows=WORD_ROWS.replace(old_text, new_text)),
    )
    with raises_error(code, InputError, match=rf"a\.conllu:15: .*{message_pattern}"):
        list(read(path))
    assert len(list(read(path, ReadOptions(skip_bad=True)))) == 1


@pytest.mark.parametrize("text", ["B-day", "E-mail me"])
def test_tag_like_sense_is_not_read_as_tag(tmp_path, text):
    anchor = Span(0, len(text.split()[0]), "anchor", "T1")
    record = Record(text, spans=(anchor,), events=(Event("E1", "predicate", ("T1",)),))
    write([record], tmp_path / "out.conllu")
    [restored] = read(tmp_path / "out.conllu")
    assert (restored.spans, len(restored.events)) == ((anchor,), 1)
