"""The server's behaviour when the review database cannot be written."""

import resource
import urllib.error

import pytest

from spanferry.review.paths import get_store_path
from spanferry.review.store import DecisionStore
from support.projected_records import make_projected_record, write_projected_file


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_failed_write_rejects_answer_and_preserves_saved_decisions(tmp_path, start_review_server):
    records = [
        make_projected_record(f"[A{index}|PER] came", f"vino A{index}", (f"A{index}", index / 10))
        for index in range(4)
    ]
    path = write_projected_file(tmp_path, *records)
    server = start_review_server(path)

    def submit_answer(action_token, max_file_bytes=resource.RLIM_INFINITY):
        item = server.call_api("get_item")["item"]
        resource.prlimit(
            server.process.pid, resource.RLIMIT_FSIZE, (max_file_bytes, resource.RLIM_INFINITY)
        )
        keys = {"pair_key": item["pair_key"], "item_key": item["span"]["key"]}
        server.call_api(
            "submit_answer", action_token=action_token, answer={"verdict": "absent"}, **keys
        )

    submit_answer("first")
    for max_file_bytes in (0, 600, 9000):
        with pytest.raises(urllib.error.HTTPError) as exception_info:
            submit_answer("second", max_file_bytes)
        assert b"cannot be written" in exception_info.value.read()
    submit_answer("second")
    server.kill()
    decisions = [
        decision
        for pair_decisions in DecisionStore(get_store_path(path)).read_decisions_by_pair().values()
        for decision in pair_decisions
    ]
    assert [decision.source_form for decision in decisions] == ["A0", "A1"]
