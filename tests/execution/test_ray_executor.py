"""The Ray executor, on a real two-node cluster that listens only on 127.0.0.1."""

import os
import socket
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import spanferry
from spanferry.core.errors import InputError, ModelError, UsageError
from spanferry.execution.options import ExecutionOptions
from spanferry.execution.shards.journal import JournalEntry
from support.cli import run_cli
from support.errors import raises_error
from support.shard_jobs import ERROR_ITEM, run_square_job

pytestmark = [pytest.mark.ray, pytest.mark.slow]

RAY_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds Ray to 127.0.0.1, on Linux too
    "RAY_AUTH_MODE": "disabled",
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "500",
}


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module", autouse=True)
def loopback_environment(tmp_path_factory):
    """Environment variables that keep Ray on loopback. Ray reads some of them at import."""
    home_directory = tmp_path_factory.mktemp("home")
    # Without this file, the head node queries cloud metadata services to detect its provider.
    (home_directory / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    path_variables = {"HOME": str(home_directory), "PYTHONPATH": str(Path(__file__).parents[1])}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (RAY_ENVIRONMENT | path_variables).items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="module")
def ray_cluster(loopback_environment):
    import ray
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    try:
        for _ in range(2):
            cluster.add_node(num_cpus=1, include_dashboard=False, object_store_memory=80 << 20)
        ray.init(cluster.address, log_to_driver=False)
        assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"] * 2
        yield cluster
    finally:
        ray.shutdown()
        cluster.shutdown()


def test_unreachable_or_invalid_address_is_rejected():
    with raises_error("cluster_unreachable", ModelError):
        run_square_job([1], ExecutionOptions(ray=f"127.0.0.1:{find_free_port()}"))
    with raises_error("invalid_value", UsageError, match="'local'"):
        run_square_job([1], ExecutionOptions(ray="local"))


def test_worker_loads_job_once(ray_cluster):
    outputs, notes = run_square_job([*range(90)], ExecutionOptions(ray=ray_cluster.address))
    assert [square for square, _, _ in outputs] == [number**2 for number in range(90)]
    assert notes == ["odd numbers: 45"]
    worker_pids = {pid for _, pid, _ in outputs}
    assert os.getpid() not in worker_pids
    assert len({load_id for _, _, load_id in outputs}) == len(worker_pids) < 5


def test_worker_error_propagates_unchanged(ray_cluster):
    with raises_error("invalid_value", InputError, match=r"^numbers\.txt:7: invalid item\.$"):
        run_square_job([1, ERROR_ITEM], ExecutionOptions(ray=ray_cluster.address))


def test_ray_output_equals_local_output(ray_cluster, run_sharded_command, tmp_path):
    run_sharded_command(tmp_path / "local.jsonl", threads=1)
    run_sharded_command(tmp_path / "ray.jsonl", ray=ray_cluster.address)
    assert (tmp_path / "ray.jsonl").read_bytes() == (tmp_path / "local.jsonl").read_bytes()


def test_cli_connects_to_cluster(ray_cluster, input_directory, tmp_path):
    arguments = tmp_path / "ray.conll", "--ray", ray_cluster.address
    result = run_cli(
        "tag es.txt --model tagger -o", *arguments, cwd=input_directory, in_subprocess=True
    )
    assert (result.exit_status, result.stderr) == (0, "")
    spanferry.tag(
        input_directory / "es.txt", tmp_path / "local.conll", model=input_directory / "tagger"
    )
    assert (tmp_path / "ray.conll").read_bytes() == (tmp_path / "local.conll").read_bytes()


@pytest.mark.parametrize("failure", ["workers", "node"])
def test_output_is_unchanged_after_worker_or_node_failure(
    failure, ray_cluster, input_directory, small_shards, tmp_path, monkeypatch
):
    paths, encoder = (
        (input_directory / "en.conll", input_directory / "es.txt"),
        input_directory / "encoder",
    )
    spanferry.project(*paths, tmp_path / "local.jsonl", encoder=encoder, threads=1)
    original_write_result, killed_targets = JournalEntry.write_result, []

    def write_result_and_kill(entry, result):
        original_write_result(entry, result)
        if killed_targets:
            return
        if failure == "node":
            killed_targets.extend(ray_cluster.worker_nodes)
            ray_cluster.remove_node(killed_targets[0], allow_graceful=False)
            return
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if process.name().startswith(("ray::IDLE", "ray::_run", "ray::spanferry")):
                    killed_targets.append(process)
                    process.kill()

    monkeypatch.setattr(JournalEntry, JournalEntry.write_result.__name__, write_result_and_kill)
    spanferry.project(*paths, tmp_path / "ray.jsonl", encoder=encoder, ray=ray_cluster.address)
    assert killed_targets
    assert (tmp_path / "ray.jsonl").read_bytes() == (tmp_path / "local.jsonl").read_bytes()
