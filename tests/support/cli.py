"""Runs the `spanferry` command, in the test process or in a subprocess."""

import gc
import io
import json
import logging
import os
import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from spanferry.cli.main import main
from support.full_disk import MOUNT_DENIED_EXIT_STATUS

TIMEOUT_SECONDS = 600
_TESTS_DIRECTORY = Path(__file__).parents[1]
# A message can span several lines.
_ERROR_PATTERN = re.compile(r"^error: .*?\[([a-z][a-z0-9_]*)\]$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class CliResult:
    """The outcome of a command. A negative `exit_status` is the signal that killed it."""

    exit_status: int
    stdout: str
    stderr: str

    @property
    def json(self) -> Any:
        """The `--json` summary. Asserts that the command succeeded."""
        assert self.exit_status == 0, self.stderr
        return json.loads(self.stdout)

    @property
    def error_code(self) -> str | None:
        """The code in `error: MESSAGE [code]`, or None if stderr has no such message."""
        match = _ERROR_PATTERN.search(self.stderr)
        return match[1] if match else None


def run_cli(
    command_line: str,
    *arguments: object,
    stdin: str = "",
    cwd: Path | None = None,
    in_subprocess: bool = False,
    **process_options: Any,
) -> CliResult:
    """Run a command to completion.

    `command_line` is split as a shell would split it. Each of `arguments`, such as a path, is
    appended as one argument. The command runs in this process, unless `in_subprocess` is true or
    `process_options`, which go to `start_cli`, are given.
    """
    if not (in_subprocess or process_options):
        return _call_main(_build_arguments(command_line, arguments), stdin, cwd)
    with start_cli(command_line, *arguments, cwd=cwd, **process_options) as process:
        stdout, stderr = process.communicate(stdin, TIMEOUT_SECONDS)
    if "full_disk" in process_options and process.returncode == MOUNT_DENIED_EXIT_STATUS:
        pytest.skip("user namespaces are disabled")
    return CliResult(process.returncode, stdout or "", stderr or "")


@contextmanager
def start_cli(
    command_line: str,
    *arguments: object,
    blocked_modules: Sequence[str] = (),
    setup_code: str = "",
    full_disk: tuple[Path, int] | None = None,
    environment: Mapping[str, str] | None = None,
    **popen_options: Any,
) -> Iterator[subprocess.Popen[str]]:
    """Start a command in a subprocess with text pipes, and kill it on exit if it still runs.

    Args:
        blocked_modules: modules whose import fails in the subprocess.
        setup_code: Python source that runs before the command. It can import `support`.
        full_disk: a directory, and the number of bytes that are free in it.
        environment: variables to add to the environment.
        popen_options: further arguments of `subprocess.Popen`, such as `cwd` or `stdout`.
    """
    launcher = ["-m", "spanferry"]
    if blocked_modules or setup_code or full_disk:
        launcher = ["-c", _build_script(blocked_modules, setup_code, full_disk)]
    command = [sys.executable, *launcher, *_build_arguments(command_line, arguments)]
    options = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | popen_options
    variables = get_subprocess_environment() | dict(environment or {})
    with subprocess.Popen(command, env=variables, encoding="utf-8", **options) as process:
        try:
            yield process
        finally:
            process.kill()


def get_subprocess_environment() -> dict[str, str]:
    """Return the current environment, with `support` on the module search path."""
    search_path = filter(None, [str(_TESTS_DIRECTORY), os.environ.get("PYTHONPATH")])
    return os.environ | {"PYTHONPATH": os.pathsep.join(search_path)}


def _build_arguments(command_line: str, arguments: Sequence[object]) -> list[str]:
    return [*shlex.split(command_line), *map(str, arguments)]


def _build_script(
    blocked_modules: Sequence[str], setup_code: str, full_disk: tuple[Path, int] | None
) -> str:
    lines = [
        f"import sys; sys.modules.update(dict.fromkeys({list(blocked_modules)!r}))",
        setup_code,
        "from spanferry.cli.main import main",
    ]
    if full_disk is None:
        return "\n".join([*lines, "main()"])
    directory, free_bytes = full_disk
    lines += [
        "import os, support.full_disk",
        f"with support.full_disk.mount_small_disk({str(directory)!r}, {free_bytes}):",
        "    os.chdir(os.getcwd())",  # the mount may have covered the current directory
        "    main()",
    ]
    return "\n".join(lines)


def _call_main(arguments: list[str], stdin: str, cwd: Path | None) -> CliResult:
    stdout, stderr = io.BytesIO(), io.BytesIO()
    buffers_by_name = {"stdin": io.BytesIO(stdin.encode()), "stdout": stdout, "stderr": stderr}
    streams_by_name = {
        name: io.TextIOWrapper(buffer, "utf-8", write_through=True)
        for name, buffer in buffers_by_name.items()
    }
    streams_by_name["stderr"].reconfigure(errors="backslashreplace")
    exit_status = 0
    with pytest.MonkeyPatch.context() as patch, _restore_process_state():
        patch.setattr(sys, "argv", ["spanferry", *arguments])
        for name, stream in streams_by_name.items():
            patch.setattr(sys, name, stream)
        if cwd is not None:
            patch.chdir(cwd)
        try:
            main()
        except SystemExit as system_exit:
            exit_status = int(system_exit.code or 0)
    for stream in streams_by_name.values():
        stream.flush()
    return CliResult(exit_status, stdout.getvalue().decode(), stderr.getvalue().decode())


@contextmanager
def _restore_process_state() -> Iterator[None]:
    """Undo the changes that `main` makes to signal handlers, logging and garbage collection."""
    logger = logging.getLogger("spanferry")
    log_handlers, log_level = [*logger.handlers], logger.level
    gc_thresholds = gc.get_threshold()
    handlers_by_signal = {
        signal_number: signal.getsignal(signal_number)
        for signal_number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        logger.handlers[:] = log_handlers
        logger.setLevel(log_level)
        gc.set_threshold(*gc_thresholds)
        for signal_number, handler in handlers_by_signal.items():
            signal.signal(signal_number, handler)
