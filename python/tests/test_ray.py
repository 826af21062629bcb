"""A real cluster of two nodes, on loopback. One of them claims to have a GPU."""

import os
import signal
import subprocess
import threading
import time

import pytest
import ray
import risksweep
import risksweep.ray
from ray.cluster_utils import Cluster


@pytest.fixture(scope="module")
def cluster():
    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 100 << 20}
    cluster = Cluster(initialize_head=True, head_node_args={**node, "include_dashboard": False})
    cluster.add_node(**node, num_gpus=1)
    ray.init(address=cluster.address, _node_ip_address="127.0.0.1")
    assert len(ray.nodes()) == 2
    yield cluster
    ray.shutdown()
    cluster.shutdown()


def tables(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != "manifest.json"}


def kill_a_worker(cluster, once, killed):
    """Kills one of this cluster's own workers while it runs a shard."""
    raylets = ",".join(str(node.all_processes["raylet"][0].process.pid) for node in cluster.list_all_nodes())
    while not killed:
        found = subprocess.run(["pgrep", "-P", raylets, "-f", "^ray::_run_shard"], capture_output=True, check=False)
        if once() and found.stdout:
            killed.append(int(found.stdout.split()[0]))
            os.kill(killed[0], signal.SIGKILL)
        time.sleep(0.01)


def test_a_killed_worker_changes_no_byte_and_a_failed_sweep_resumes(cluster, tmp_path, monkeypatch):
    # The workers are in another folder, so they cannot find the file by this name.
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.csv").write_text(
        "idstatefrom,idaction,idstateto,probability,reward\na,0,a,0.9,-1\na,0,b,0.1,5\na,1,b,1,0\n"
    )
    sweep = {"env": ["river", "model.csv"], "algo": ["vi", "ql"], "lambda_": "-1:1:0.1", "seeds": 150, "save": "policy"}
    expected = tables(risksweep.run(**sweep, out="local").path)

    def with_a_kill(out, **options):
        killed, kept = [], lambda: list(tmp_path.glob(f"{out}.shards/*[0-9]"))
        threading.Thread(target=kill_a_worker, args=(cluster, kept, killed), daemon=True).start()
        result = risksweep.ray.run(**sweep, out=out, shards=10, options=options)
        assert killed
        return result

    assert tables(with_a_kill("retried").path) == expected
    assert not (tmp_path / "retried.shards").exists()

    with pytest.raises(ray.exceptions.WorkerCrashedError):
        with_a_kill("resumed", max_retries=0)
    with pytest.raises(ValueError, match="different sweep"):
        risksweep.ray.run(**sweep | {"seeds": 3}, out="resumed")
    kept, arrived, keep = len(list(tmp_path.glob("resumed.shards/*[0-9]"))), [], risksweep.ray._keep
    monkeypatch.setattr(risksweep.ray, "_keep", lambda files, folder: (arrived.append(folder), keep(files, folder)))
    assert tables(risksweep.ray.run(**sweep, out="resumed").path) == expected
    assert kept > 0 and len(arrived) == 10 - kept


@pytest.mark.parametrize(("num_gpus", "is_reused"), [(1, False), (0.5, False), (0, True)])
def test_a_worker_that_was_given_a_gpu_is_not_used_again(cluster, monkeypatch, num_gpus, is_reused):
    run_shard, keep, workers = risksweep.ray._run_shard, risksweep.ray._keep, []

    def signed(*arguments):
        return run_shard(*arguments), os.getpid()

    monkeypatch.setattr(risksweep.ray, "_run_shard", signed)
    monkeypatch.setattr(risksweep.ray, "_keep", lambda done, folder: (workers.append(done[1]), keep(done[0], folder)))
    result = risksweep.ray.run(size=3, lambda_="-1:1:0.5", shards=4, num_gpus=num_gpus, backend="cpu")
    assert (len(result.runs), len(workers)) == (5, 4)
    assert (len(set(workers)) < 4) == is_reused
