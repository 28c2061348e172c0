"""A server that runs commands with injected faults. It forks for each, so imports load once.

Each line on standard input is a JSON request with `directory`, `command_line` and optionally a
fault: `kill_at_mutation` or `seconds` (with `signal`), `max_file_bytes` or `free_bytes`. Each line
on standard output is a JSON response with `exit_status`, `output` and `seconds`.
"""

import contextlib
import gc
import json
import os
import pkgutil
import resource
import signal
import sys
import threading
import time
import traceback
from importlib import import_module

import matplotlib.figure  # noqa: F401
import torch._dynamo  # noqa: F401
import transformers.models.bert.modeling_bert
import transformers.models.roberta.modeling_roberta  # noqa: F401

import spanferry
from spanferry.cli.main import main
from support.full_disk import mount_small_disk

FILE_MUTATION_EVENTS = (
    "os.rename",
    "os.remove",
    "os.mkdir",
    "os.rmdir",
    "os.chmod",
    "sqlite3.connect",
)


def run_child(request):
    """Run the command, print its number of file mutations, and return its exit status."""
    os.chdir(request["directory"])
    os.environ["SPANFERRY_CACHE"] = os.path.realpath("cache")
    sys.argv = ["spanferry", *request["command_line"].split()]
    mutations = []

    def send_signal():
        os.kill(os.getpid(), request.get("signal", signal.SIGKILL))

    def count_mutation(event, arguments):
        if event in FILE_MUTATION_EVENTS or (
            event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        ):
            mutations.append(event)
            if len(mutations) == request.get("kill_at_mutation"):
                send_signal()

    if "seconds" in request:
        threading.Timer(request["seconds"], send_signal).start()
    if "max_file_bytes" in request:
        resource.setrlimit(resource.RLIMIT_FSIZE, (request["max_file_bytes"],) * 2)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.addaudithook(count_mutation)
    try:
        main()
    except SystemExit as system_exit:
        print(f"\n{len(mutations)}", flush=True)
        return system_exit.code
    except BaseException:
        traceback.print_exc()
    return 99


def run_request(request):
    start_time, (read_descriptor, write_descriptor) = time.monotonic(), os.pipe()
    if not (process_id := os.fork()):
        for descriptor in (1, 2):
            os.dup2(write_descriptor, descriptor)
        has_full_disk = "free_bytes" in request
        with (
            mount_small_disk(request["directory"], request["free_bytes"])
            if has_full_disk
            else contextlib.nullcontext()
        ):
            exit_status = run_child(request)
        os._exit(exit_status)
    os.close(write_descriptor)
    with os.fdopen(read_descriptor, errors="replace") as pipe:
        output = pipe.read()
    exit_status = os.waitstatus_to_exitcode(os.waitpid(process_id, 0)[1])
    return {"exit_status": exit_status, "output": output, "seconds": time.monotonic() - start_time}


if __name__ == "__main__":
    for name in spanferry.__all__:
        getattr(spanferry, name)
    for module in pkgutil.iter_modules(spanferry.cli.__path__):
        import_module(f"spanferry.cli.{module.name}")
    gc.freeze()
    with contextlib.suppress(KeyboardInterrupt):
        for line in sys.stdin:
            print(json.dumps(run_request(json.loads(line))), flush=True)
