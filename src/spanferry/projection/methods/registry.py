"""The table of projection methods."""

from spanferry.core.errors import UsageError
from spanferry.core.validation import check_choice
from spanferry.projection.methods.lexicon import LexiconMethod
from spanferry.projection.methods.links import LinksMethod
from spanferry.projection.methods.nearest import NearestMethod
from spanferry.projection.methods.protocol import ProjectionMethod
from spanferry.projection.methods.spans import SpansMethod
from spanferry.projection.options import ProjectionOptions

METHODS: dict[str, type[ProjectionMethod]] = {
    "spans": SpansMethod,
    "links": LinksMethod,
    "nearest": NearestMethod,
    "lexicon": LexiconMethod,
}

# The method-specific parameters, with their names in error messages.
_DISPLAY_NAME_BY_PARAMETER = {
    "max_gap": "`max_gap`",
    "nearest": "`nearest`, or one of its settings,",
    "lexicon": "`lexicon`",
    "encoder": "`encoder`",
    "layer": "`layer`",
    "links": "`links`",
}


def create_method(options: ProjectionOptions) -> ProjectionMethod:
    """Return the strategy for `options.method`; raise UsageError if `options` are invalid."""
    check_choice(options.method, METHODS, "method")
    for parameter, value in options.to_keywords().items():
        if value is not None and parameter in _DISPLAY_NAME_BY_PARAMETER:
            check_option_supported(options.method, parameter)
    return METHODS[options.method](options)


def check_option_supported(method: str, parameter: str) -> None:
    """Raise UsageError if the method named `method` does not accept `parameter`."""
    supporting_methods = [
        name
        for name, method_class in METHODS.items()
        if parameter in method_class.supported_options
    ]
    if method not in supporting_methods:
        raise UsageError(
            f"{_DISPLAY_NAME_BY_PARAMETER[parameter]} is only valid for `method` "
            f"{' or '.join(supporting_methods)}; got `method={method!r}`.",
            code="conflicting_parameters",
        )
