"""The options that select where a command runs."""

from dataclasses import dataclass
from typing import TypedDict

from spanferry.core.extras import require_extra
from spanferry.execution.devices import check_device
from spanferry.execution.threads import check_threads, get_cpu_count


class LocalKeywords(TypedDict):
    """The execution parameters of a public function or class."""

    threads: int | None
    device: str


@dataclass(frozen=True)
class ExecutionOptions:
    """Where to run. A public entry point creates this once and passes it to all internal code.

    Attributes:
        threads: the maximum number of CPU threads; None means all cores.
        device: "auto", "cpu" or "cuda".
        ray: the address of a Ray cluster, or None to run on this machine.
    """

    threads: int | None = None
    device: str = "auto"
    ray: str | None = None

    def __post_init__(self) -> None:
        check_threads(self.threads)
        check_device(self.device)
        if self.ray is not None:
            require_extra("ray", "`ray`")

    @property
    def thread_count(self) -> int:
        """`threads`, or the number of cores if it is None."""
        return self.threads or get_cpu_count()

    def to_keywords(self) -> LocalKeywords:
        """Return `threads` and `device`, for calling another public entry point."""
        return {"threads": self.threads, "device": self.device}
