"""Logging and progress reporting: a bar on a terminal, or an occasional line in a log."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from threading import RLock
from typing import Any

log = logging.getLogger("spanferry")

_LOG_INTERVAL_SECONDS = 30.0
_MINOR_DELAY_SECONDS = 1.0
_BAR_FORMAT = (
    "{desc}: {percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt}, {rate_noinv_fmt}, {remaining} left"
)

_open_bars: list[ProgressBar] = []


class ProgressBar:
    """A progress counter. Call it with the number of newly finished units."""

    def __init__(self, tqdm_bar: Any = None) -> None:
        self._tqdm_bar = tqdm_bar

    def __call__(self, count: int) -> None:
        if self._tqdm_bar is not None:
            self._tqdm_bar.update(count)

    def skip(self, count: int) -> None:
        """Add `count` units that a previous run finished, excluding them from the rate."""
        if self._tqdm_bar is not None and not self._tqdm_bar.disable:
            self._tqdm_bar.initial += count
        self(count)


class _LogStream:
    """A text stream that logs each non-blank write."""

    def write(self, text: str) -> None:
        if line := text.strip():
            log.info(line)


@cache
def _create_tqdm_class() -> Any:
    from tqdm import tqdm

    # tqdm's defaults would start a monitor thread, and a tracker process for its lock.
    return type("ProgressTqdm", (tqdm,), {"monitor_interval": 0, "_lock": RLock()})


def _get_display_options(is_minor: bool) -> dict[str, Any]:
    if sys.stderr is not None and sys.stderr.isatty():
        return {"bar_format": _BAR_FORMAT, "delay": _MINOR_DELAY_SECONDS if is_minor else 0}
    return {
        "bar_format": _BAR_FORMAT.replace("|{bar}|", ","),
        "file": _LogStream(),
        "position": 0,  # a nested bar would write cursor movements
        "delay": _LOG_INTERVAL_SECONDS,
        "mininterval": _LOG_INTERVAL_SECONDS,
    }


@contextmanager
def track_progress(
    description: str, total: int, *, unit: str = "", minor: bool = False, enabled: bool = True
) -> Iterator[ProgressBar]:
    """Yield a counter for `total` units, displayed if `enabled` and the log level allows INFO.

    A `minor` step is displayed only after one second, and only if no other bar is open.
    """
    if not (enabled and log.isEnabledFor(logging.INFO)) or (minor and _open_bars):
        yield ProgressBar()
        return
    with _create_tqdm_class()(
        desc=description,
        total=total,
        unit=unit,
        unit_scale=total > 9_999,
        leave=False,
        miniters=0,
        smoothing=0,  # show the mean rate since the start, because shards finish in bursts
        **_get_display_options(minor),
    ) as tqdm_bar:
        bar = ProgressBar(tqdm_bar)
        _open_bars.append(bar)
        try:
            yield bar
        finally:
            _open_bars.remove(bar)


def iterate_with_progress[Item](
    items: Iterable[Item], description: str, total: int
) -> Iterator[Item]:
    """Yield `items`, reporting progress towards `total`."""
    with track_progress(description, total) as advance:
        for item in items:
            yield item
            advance(1)
