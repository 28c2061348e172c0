"""Assertions on error codes, which are stable, unlike error messages."""

from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from spanferry.core.errors import SpanferryError


@contextmanager
def raises_error[Error: SpanferryError](
    code: str, error_type: type[Error] = SpanferryError, *, match: str | None = None
) -> Iterator[pytest.ExceptionInfo[Error]]:
    """Like `pytest.raises(error_type, match=match)`, and assert that the error has `code`.

    Use `match` for a value that the message must name, not for its wording.
    """
    __tracebackhide__ = True
    with pytest.raises(error_type, match=match) as exception_info:
        yield exception_info
    error = exception_info.value
    assert error.code == code, f"Expected code {code!r}; got {error.code!r}: {error}"
