"""An HTTP client that acts as a reviewer on the review server."""

import http.client
import json
import re
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from common import SPANFERRY_COMMAND


class Client:
    def __init__(self, port: int) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port)

    def __call__(self, endpoint: str, **request: object) -> Any:
        body = json.dumps({"reviewer": "benchmark", **request})
        self._connection.request(
            "POST", f"/api/{endpoint}", body, {"Content-Type": "application/json"}
        )
        return json.load(self._connection.getresponse())


@contextmanager
def serve_review_file(path: Path) -> Iterator[tuple[Client, float]]:
    """Start the server on `path`; yield a client and the seconds until the first item."""
    start_time = time.perf_counter()
    command = [*SPANFERRY_COMMAND, "review", "serve", str(path), "--port", "0", "--no-browser"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            port_matches = (re.search(r"http://\S+:(\d+)/", line) for line in process.stderr or ())
            client = Client(int(next(filter(None, port_matches))[1]))
            client("get_item")
            yield client, time.perf_counter() - start_time
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()


def submit_answer(client: Client, answer_index: int) -> Iterator[tuple[str, float]]:
    """Answer one item, accept any propagation offer, and yield each step's name and seconds.

    Every third answer selects an alternative range; the others accept the span.
    """
    item = client("get_item")["item"]
    span, alternatives = item["span"], item["alternatives"][:1]
    labeled_range = span["labeled_range"]
    if alternatives and (answer_index % 3 == 0 or not labeled_range):
        labeled_range = alternatives[0]["start"], alternatives[0]["end"], span["label"]
    answer = {"verdict": "placed" if labeled_range else "absent", "labeled_range": labeled_range}
    start_time = time.perf_counter()
    offer = client(
        "submit_answer",
        action_token=str(answer_index),
        pair_key=item["pair_key"],
        item_key=span["key"],
        answer=answer,
    )
    client("get_item", pair_key=item["pair_key"])
    yield "save an answer, and get its offer and the next item", time.perf_counter() - start_time
    if offer:
        start_time = time.perf_counter()
        client("propagate_decision", action_token=str(answer_index))
        client("get_item", pair_key=item["pair_key"])
        yield (
            "apply it to all other mentions, and get the next item",
            time.perf_counter() - start_time,
        )
