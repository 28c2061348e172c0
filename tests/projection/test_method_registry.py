import pytest

from spanferry import Lexicon, UsageError
from spanferry.projection.methods.registry import METHODS, create_method
from spanferry.projection.options import ProjectionOptions
from support.errors import raises_error


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("parameter", "value", "supporting_methods"),
    [
        ("max_gap", 0, {"links"}),
        ("nearest", "better", {"nearest"}),
        ("lexicon", Lexicon(), {"spans", "lexicon"}),
        ("encoder", "small", {"spans", "links", "nearest"}),
        ("layer", 0, {"spans", "links", "nearest"}),
    ],
)
def test_method_accepts_only_supported_options(method, parameter, value, supporting_methods):
    required_options = {"lexicon": Lexicon()} if method == "lexicon" else {}
    options = ProjectionOptions(method, **required_options | {parameter: value})
    if method in supporting_methods:
        assert isinstance(create_method(options), METHODS[method])
    else:
        with raises_error("conflicting_parameters", UsageError, match=f"`method={method!r}`"):
            create_method(options)


@pytest.mark.parametrize(
    ("options", "code", "parameter"),
    [
        (ProjectionOptions("links", max_gap=-1), "out_of_range", "max_gap"),
        (ProjectionOptions("nearest", nearest="unknown"), "invalid_choice", "nearest"),
        (ProjectionOptions("lexicon"), "missing_parameter", "lexicon"),
    ],
)
def test_method_rejects_invalid_option_value(options, code, parameter):
    with raises_error(code, UsageError, match=f"`{parameter}`"):
        create_method(options)
