"""Shared parameters have the same default and validation in every entry point."""

import inspect

import pytest

import spanferry
from spanferry.core.errors import UsageError
from support.errors import raises_error

THREADED_ENTRY_POINTS = [
    name
    for name in spanferry.__all__
    if not name.endswith("Error")
    and "threads" in inspect.signature(getattr(spanferry, name)).parameters
]


@pytest.mark.parametrize("name", sorted({*THREADED_ENTRY_POINTS} - {"apply_lexicon"}))
def test_model_entry_point_has_device_parameter(name):
    assert inspect.signature(getattr(spanferry, name)).parameters["device"].default == "auto"


@pytest.mark.parametrize("device", ["gpu", None])
def test_entry_points_reject_unknown_device(device, examples_directory):
    gold = examples_directory / "spanish-gold.conll"
    for call_entry_point in (
        lambda: spanferry.report(gold, gold=gold, device=device),
        lambda: spanferry.simulate_review(gold, gold, device=device),
        lambda: spanferry.serve_review(gold, device=device),
        lambda: spanferry.Tagger(device=device),
    ):
        with raises_error("invalid_choice", UsageError, match="`device`.*auto, cpu, cuda"):
            call_entry_point()
