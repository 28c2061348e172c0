import json
import unicodedata
from itertools import permutations
from random import Random

import pytest
from seqeval.metrics import classification_report
from sklearn.metrics import precision_recall_fscore_support

import spanferry
from spanferry import ReadOptions, Record, Span, score
from spanferry.core.errors import InputError, UsageError
from spanferry.evaluation.matching import find_overlap_matches
from support.errors import raises_error
from support.evaluation_samples import (
    add_tag_noise,
    make_placeholder_record,
    make_random_tags,
    parse_marked_text,
    write_conll_sentences,
    write_tag_columns,
)


def get_counts(result):
    return result.correct, result.predicted, result.gold


def make_approximate_metrics(result):
    return pytest.approx((result.precision, result.recall, result.f1))


@pytest.mark.parametrize("prefixes", ["BI", "BIES"])
@pytest.mark.parametrize("seed", range(15))
def test_span_score_matches_seqeval(tmp_path, seed, prefixes):
    random = Random(seed)
    gold = make_random_tags(random, [random.randint(1, 12) for _ in range(25)], prefixes)
    predicted = add_tag_noise(random, gold, prefixes)
    result = score(
        write_tag_columns(tmp_path / "p.conll", predicted),
        write_tag_columns(tmp_path / "g.conll", gold),
    )
    expected = classification_report(gold, predicted, output_dict=True, zero_division=0)
    del expected["weighted avg"]
    assert {
        **result.labels,
        "micro avg": result,
        "macro avg": result.macro,
    }.keys() == expected.keys()
    for name, metrics in {**result.labels, "micro avg": result, "macro avg": result.macro}.items():
        assert tuple(
            expected[name][key] for key in ("precision", "recall", "f1-score")
        ) == make_approximate_metrics(metrics)
    assert get_counts(
        score(write_tag_columns(tmp_path / "both.txt", gold, predicted))
    ) == get_counts(result)


@pytest.mark.parametrize("seed", range(5))
def test_token_score_matches_scikit_learn(tmp_path, seed):
    random = Random(seed)
    gold = make_random_tags(random, [10] * 20)
    predicted = add_tag_noise(random, gold)
    result = score(write_tag_columns(tmp_path / "both.conll", gold, predicted), match="token")
    token_labels = (
        [tag[2:] for tags in sentences for tag in tags] for sentences in (gold, predicted)
    )
    expected = precision_recall_fscore_support(
        *token_labels, labels=list(result.labels), average="micro"
    )
    assert expected[:3] == make_approximate_metrics(result)


def test_overlap_requires_equal_labels_and_matches_each_span_once():
    gold = make_placeholder_record(8, (0, 3, "ORG"), (4, 5, "PER"), (6, 7, "LOC"))
    predicted = make_placeholder_record(
        8, (0, 1, "ORG"), (2, 3, "ORG"), (4, 5, "LOC"), (7, 8, "LOC")
    )
    assert get_counts(score([predicted], [gold], match="overlap")) == (1, 4, 3)


def test_overlap_finds_maximum_matching():
    random = Random(0)

    def make_random_ranges():
        starts = random.choices(range(8), k=4)
        return [(start, start + random.randint(1, 4), random.choice("AAB")) for start in starts]

    for _ in range(300):
        predicted, gold = make_random_ranges(), make_random_ranges()
        max_match_count = max(
            sum(
                predicted_range[2] == gold_range[2]
                and predicted_range[0] < gold_range[1]
                and gold_range[0] < predicted_range[1]
                for predicted_range, gold_range in zip(predicted, permutation, strict=True)
            )
            for permutation in permutations(gold)
        )
        assert len(find_overlap_matches(predicted, gold)) == max_match_count


def test_labels_filter_both_inputs_and_reject_misspelling():
    gold = [parse_marked_text("[Ada|PER] left [Aba|LOC] [today|DATE]")]
    predicted = [parse_marked_text("[Ada|PER] [left|MISC] Aba today")]
    result = score(predicted, gold, "PER, LOC,ORG")
    assert get_counts(result) == (1, 1, 2)
    assert "labels:LOC,ORG,PER" in result.signature
    assert "no span is labelled ORG" in str(result)
    assert "the gold never uses MISC" in str(score(predicted, gold))
    with raises_error("unknown_label", UsageError, match="DATE, LOC, MISC, PER"):
        score(predicted, gold, ["per"])


def test_score_handles_nested_duplicate_and_padded_spans():
    gold = make_placeholder_record(4, (0, 3, "ORG"), (2, 3, "LOC"))
    predicted = make_placeholder_record(4, (2, 3, "LOC"), (2, 3, "LOC"), (0, 3, "ORG"))
    assert get_counts(score([predicted], [gold])) == (2, 3, 2)
    assert get_counts(score([predicted], [predicted])) == (3, 3, 3)
    assert (
        score([parse_marked_text("to[ Aba |LOC]now")], [parse_marked_text("to [Aba|LOC] now")]).f1
        == 1
    )


def test_answer_matches_only_within_its_question(tmp_path):
    def write_squad_file(name, *start_offsets):
        text = "Ada met Obi."
        answers = (
            [{"answer_start": offset, "text": text[offset : offset + 3]}]
            for offset in start_offsets
        )
        questions = [
            {"id": f"q{index}", "question": "Who?", "answers": answer_list}
            for index, answer_list in enumerate(answers)
        ]
        paragraphs = [{"context": text, "qas": questions}]
        (tmp_path / name).write_text(json.dumps({"data": [{"paragraphs": paragraphs}]}))
        return tmp_path / name

    gold = write_squad_file("gold.json", 0, 8, 0)
    assert get_counts(score(gold, gold)) == (3, 3, 3)
    assert get_counts(score(write_squad_file("swapped.json", 8, 0, 0), gold)) == (1, 3, 3)


@pytest.mark.parametrize("match", ["exact", "overlap", "token"])
def test_predictions_in_unknown_ranges_are_excluded(match):
    gold = make_placeholder_record(6, (0, 1, "PER"), unknown=((0, 3), (4, 5), (8, 9)))
    predicted = make_placeholder_record(6, (0, 1, "PER"), (1, 3, "LOC"), (4, 6, "ORG"))
    result = score([predicted], [gold], match=match)
    assert get_counts(result) == (1, 2, 1)
    assert "labels are unknown there" in str(result)


def test_different_tokenization_is_compared_by_characters(tmp_path):
    gold = write_conll_sentences(tmp_path / "g.conll", "Ọka-Etiti/B-LOC ,/O $4m/B-SUM Obi/B-PER")
    decomposed = unicodedata.normalize("NFD", "Ọka/B-LOC -/I-LOC Etiti/I-LOC ,/O $/O")
    result = score(
        write_conll_sentences(tmp_path / "p.conll", f"{decomposed} 4m/B-SUM Obi/B-PER"), gold
    )
    assert get_counts(result) == (2, 3, 3)
    assert "compared by characters" in str(result)
    assert not score(gold, gold).notes


def test_score_is_invariant_to_spacing_and_normal_form():
    random = Random(1)
    for _ in range(200):
        letters = random.choices(["a", "ọ́", "한", "😀", "é", "北", "ی\u200c"], k=8)
        start_index, stop_index = sorted(random.sample(range(9), 2))
        inputs = []
        for form in ("NFC", "NFD"):
            separators = random.choices(["", " ", "\u00a0\n"], k=8)
            pieces = [
                unicodedata.normalize(form, piece)
                for piece in map(str.__add__, letters, separators, strict=False)
            ]
            start, end = (
                len("".join(pieces[:piece_index])) for piece_index in (start_index, stop_index)
            )
            inputs.append([Record("".join(pieces), spans=(Span(start, end, "X"),))])
        assert score(*inputs).f1 == score(*reversed(inputs)).f1 == 1


@pytest.mark.parametrize(
    ("sentence", "expected_pattern"),
    [
        ("Ada/B-PER Obi/B-PER", r"p.conll:4: .*g.conll:4(?s:.*)LETTER O(?s:.*)COMMA"),
        ("Ada\u00ad/B-PER ,/O Obi/B-PER", r"p.conll:3: (?s:.*)Ada<U\+00AD>.*SOFT HYPHEN"),
        ("Аda/B-PER ,/O Obi/B-PER", "CYRILLIC CAPITAL LETTER A"),
        ("Ada/B-PER ,/O", r'"Ada ," \(ends\)'),
    ],
)
def test_text_mismatch_error_shows_first_difference(tmp_path, sentence, expected_pattern):
    gold = write_conll_sentences(tmp_path / "g.conll", "Hi/O", "Ada/B-PER ,/O Obi/B-PER")
    with raises_error("text_mismatch", InputError, match=expected_pattern):
        score(write_conll_sentences(tmp_path / "p.conll", "Hi/O", sentence), gold)


@pytest.mark.parametrize("predicted_texts", ["ab", "ac", "abcd"])
def test_record_count_mismatch_error_includes_both_counts(predicted_texts):
    with raises_error(
        "record_count_mismatch",
        InputError,
        match=f"predicted has {len(predicted_texts)} sentences, but gold has 3",
    ):
        score(map(Record, predicted_texts), map(Record, "abc"))


def test_skipped_sentence_is_skipped_in_both_inputs(tmp_path):
    gold = write_conll_sentences(
        tmp_path / "g.conll", "Ada/B-PER left/O", "Imo/B-LOC State/I-LOC", "Obi/B-PER"
    )
    invalid_path = write_conll_sentences(
        tmp_path / "p.conll", "Ada/B-PER left/O", "Imo/B-LOC StateI-LOC", "Obi/B-PER"
    )
    with raises_error("missing_tag", InputError, match=r"p.conll:5: .*skip_bad"):
        score(invalid_path, gold)
    result = score(invalid_path, gold, options=ReadOptions(skip_bad=True))
    assert get_counts(result) == (2, 2, 2)
    assert "skipped: 1" in str(result)


def test_score_rejects_invalid_inputs_and_options(tmp_path):
    gold = write_conll_sentences(tmp_path / "g.conll", "Ada/B-PER left/O")
    (tmp_path / "raw.txt").write_text("Ada left\n")
    with raises_error("unlabelled_input", InputError):
        score(tmp_path / "raw.txt", gold)
    with raises_error("empty_input", InputError):
        score([], [])
    with raises_error("missing_parameter", UsageError, match="`gold`"):
        score(gold)
    with raises_error("invalid_choice", UsageError, match="exact, token, overlap"):
        score(gold, gold, match="fuzzy")


def test_three_label_columns_require_tag_columns(tmp_path):
    path = write_conll_sentences(tmp_path / "a.conll", "Ada/B-PER/O/B-PER left/O/O/O Aba/B-LOC/O/O")
    with raises_error("ambiguous_tag_column", InputError, match="tag_columns"):
        score(path)
    assert get_counts(score(path, options=ReadOptions(tag_columns=(2, 4)))) == (1, 1, 2)


def test_signature_depends_on_gold_content_not_format(tmp_path):
    path = write_conll_sentences(tmp_path / "g.conll", "Ada/S-PER left/O")
    matching_records, different_records = (
        [parse_marked_text("[Ada|PER] left")],
        [parse_marked_text("[Ada|LOC] left")],
    )
    assert (
        score(matching_records, path).signature
        == score(different_records, matching_records).signature
    )
    assert (
        score(matching_records, path).signature
        != score(matching_records, different_records).signature
    )


def test_tag_columns_apply_only_to_files_with_that_column(tmp_path):
    predicted = write_conll_sentences(tmp_path / "p.conll", "Ada/B-PER/B-PER left/O/B-LOC")
    gold = write_conll_sentences(tmp_path / "g.conll", "Ada/B-PER left/O")
    result = score(predicted, gold, options=ReadOptions(tag_columns=(3,)))
    assert get_counts(result) == (1, 2, 1)
    assert "label columns skipped: 2" in result.notes
    assert not any("skipped" in note for note in score(predicted).notes)


def test_text_mismatch_error_reports_line_of_differing_token(tmp_path):
    gold = write_conll_sentences(tmp_path / "g.conll", "a/O", "Ada/O ,/O Obi/O")
    with raises_error("text_mismatch", InputError, match=r"p\.conll:4: .*g\.conll:4"):
        score(write_conll_sentences(tmp_path / "p.conll", "a/O", "Ada/O Obi/O"), gold)


@pytest.mark.parametrize("separator", ["\u200b", " \u2060", " \u200c", " \u200f "])
def test_invisible_characters_between_tokens_are_ignored(separator, tmp_path):
    text = f"\u200eSo{separator}Ada{separator}met{separator}Obi"
    spans = (Span(text.index(name), text.index(name) + 3, "PER") for name in ("Ada", "Obi"))
    records = [Record(text, spans=tuple(spans))]
    spanferry.write(records, tmp_path / "tokens.conll")
    assert (
        score(records, tmp_path / "tokens.conll").f1
        == score(tmp_path / "tokens.conll", records).f1
        == 1
    )
