"""Progress is a bar on a terminal, and an occasional line in a log."""

import logging
import re
import sys

import pytest

from spanferry.core.progress import track_progress


@pytest.fixture
def advance_clock(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "spanferry")
    clock_increments = [1000.0]
    monkeypatch.setattr("tqdm.std.time", lambda: sum(clock_increments))
    return clock_increments.append


def test_log_gets_one_line_per_interval(advance_clock, caplog, capsys):
    with track_progress("Pairs", 100) as advance:
        advance.skip(50)
        for _ in range(7):
            advance_clock(10)
            advance(1)
    assert len(caplog.messages) == 2
    assert re.fullmatch(r"Pairs: +53%, 53/100, +0\.10/s, 07:50 left", caplog.messages[0])
    assert capsys.readouterr().err == ""


def test_terminal_gets_a_bar_except_for_a_nested_minor_step(
    advance_clock, caplog, capsys, monkeypatch
):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with (
        track_progress("Pairs", 4) as advance,
        track_progress("Reading", 4, minor=True) as advance_minor,
    ):
        advance_clock(5)
        advance(2)
        advance_minor(2)
    output = capsys.readouterr().err
    assert "Pairs:  50%|" in output
    assert "Reading" not in output
    assert caplog.messages == []
