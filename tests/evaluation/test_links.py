from random import Random

import pytest

from spanferry import score
from spanferry.core.errors import InputError, UsageError
from spanferry.formats.links import format_links, parse_links
from spanferry.io.input import read_lines
from support.errors import raises_error
from support.evaluation_samples import write_conll_sentences


def read_links(path, index_base=0):
    return parse_links(read_lines(path), str(path), index_base)


@pytest.fixture
def write_links(tmp_path):
    def write_file(name, text, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write_file


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_parse_links_reads_sure_and_possible_links(write_links, encoding):
    path = write_links("a", "1-1\t 2p3 3?2 1p1 \r\n\r\n4-1", encoding)
    assert [
        (pair_links.line, pair_links.sure, pair_links.possible)
        for pair_links in read_links(path, index_base=1)
    ] == [
        (1, {(0, 0)}, {(1, 2), (2, 1)}),
        (2, set(), set()),
        (3, {(3, 0)}, set()),
    ]


def test_links_round_trip(write_links):
    random = Random(0)
    links_by_pair = [
        {(random.randrange(99), random.randrange(99)) for _ in range(index % 7)}
        for index in range(50)
    ]
    path = write_links("a", "".join(f"{format_links(links)}\n" for links in links_by_pair))
    assert [pair_links.sure for pair_links in read_links(path)] == links_by_pair


@pytest.mark.parametrize("invalid_link", ["1-", "1-2-3", "-1-2", "1:2", "x", "1" * 5000 + "-1"])
def test_invalid_link_error_includes_line_number(write_links, invalid_link):
    with raises_error("invalid_link", InputError, match="a:2: "):
        list(read_links(write_links("a", f"0-0\n0-0 {invalid_link}\n")))


def test_alignment_error_rate_matches_formula(write_links):
    # A = 5, S = 4, A∩S = 2, A∩P = 3, so AER = 1 - (2 + 3) / (5 + 4).
    gold = write_links("gold", "1-1 2-2 3p3\n1-2\n1-1\n")
    result = score(write_links("predicted", "0-0 2-2 1-3\n\n0-0 1-0\n"), gold, links_base=1)
    assert (result.aer, result.precision, result.recall) == pytest.approx((4 / 9, 3 / 5, 2 / 4))
    assert "AER 44.44" in str(result)
    assert result.to_dict()["pairs"] == 3
    assert not result.notes


def test_index_base_mismatch_raises_or_adds_note(write_links):
    zero_based_path, one_based_path = (
        write_links("zero", "0-0 1-2 2-1\n"),
        write_links("one", "1-1 2-3 3-2\n"),
    )
    with raises_error("ambiguous_index_base", InputError, match="links_base=1"):
        score(zero_based_path, one_based_path)
    with raises_error("ambiguous_index_base", InputError, match="prediction .* 1-based"):
        score(one_based_path, zero_based_path)
    with raises_error("wrong_index_base", InputError, match=r"zero:1: .*links_base=0"):
        score(zero_based_path, zero_based_path, links_base=1)
    assert "may be wrong" in str(score(zero_based_path, one_based_path, links_base=0))
    assert "may be wrong" in str(score(one_based_path, one_based_path, links_base=1))
    assert (
        score(one_based_path, one_based_path).aer
        == score(zero_based_path, one_based_path, links_base=1).aer
        == 0
    )


def test_trailing_blank_lines_are_ignored(write_links):
    result = score(write_links("a", "0-0\n\n\n"), write_links("b", "0-0\n"))
    assert (result.pairs, result.aer) == (1, 0)


def test_swapped_source_and_target_add_note(write_links):
    assert "swapped" in str(score(write_links("a", "0-1 2-3\n"), write_links("b", "1-0 3-2\n")))


def test_score_rejects_invalid_inputs_and_options(write_links, tmp_path):
    gold, span_path = (
        write_links("gold", "0-0\n0-1\n"),
        write_conll_sentences(tmp_path / "a.conll", "Ada/B-PER"),
    )
    with raises_error("record_count_mismatch", InputError, match=r"1 line\b.* 2\b"):
        score(write_links("short", "0-0\n"), gold)
    with raises_error("input_type_mismatch", InputError):
        score(span_path, gold)
    with raises_error("conflicting_parameters", UsageError, match="`labels`"):
        score(gold, gold, "PER")
    with raises_error("conflicting_parameters", UsageError, match="links_base=1"):
        score(span_path, span_path, links_base=1)
    assert score(write_links("empty", "\n\n"), gold).aer == 1
