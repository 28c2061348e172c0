"""Measurement of a process's time and memory."""

import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass

# A child inherits its parent's peak memory, so a small launcher process starts the command.
_LAUNCHER = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start_time, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime)
sys.exit(status)
"""


@dataclass(frozen=True)
class ProcessCost:
    """The wall time, peak memory and CPU time of one run of a command."""

    seconds: float
    peak_mb: float  # the maximum resident set size of any one of the command's processes
    cpu_seconds: float


def measure_process(command: Sequence[object]) -> ProcessCost:
    """Run `command` to completion and return its cost. Show its output only if it fails."""
    launcher_command = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    process = subprocess.run(
        launcher_command, capture_output=True, text=True, errors="replace", check=False
    )
    if process.returncode:
        raise SystemExit(f"{command} failed:\n{process.stderr[-3000:]}")
    return ProcessCost(*map(float, process.stdout.split()))
