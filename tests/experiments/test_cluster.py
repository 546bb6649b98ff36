import subprocess
import sys
import threading
import time

import pandas as pd
import pytest

import tdkit as td
from tdkit.experiments.sweep import scheduling

distributed = pytest.importorskip("distributed")

SETTINGS = {
    "env": "CliffWalking-v1",
    "gamma": 1.0,
    "grid": {"alpha": [0.1, 0.5]},
    "seeds": 3000,
    "episodes": 50,
}
WORKER = [
    "-m",
    "distributed.cli.dask_worker",
    "--nthreads",
    "1",
    "--no-nanny",
    "--no-dashboard",
    "--host",
    "127.0.0.1",
]


def test_a_cluster_gives_the_same_result_though_a_worker_is_killed(tmp_path, monkeypatch, run):
    expected = td.sweep(td.Sarsa, **SETTINGS)
    monkeypatch.setattr(scheduling, "_CELLS", 50 * 200)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "n_workers": 0, "silence_logs": 50}
    with distributed.LocalCluster(**local) as cluster, distributed.Client(cluster) as client:
        address, scheduler = cluster.scheduler_address, cluster.scheduler
        command = [sys.executable, *WORKER, address, "--local-directory", tmp_path, "--name"]
        workers = {name: subprocess.Popen([*command, name], stderr=subprocess.DEVNULL) for name in "ab"}

        def kill_a_busy_one():
            """The one that holds the task, so that it has to be made again too."""
            while not (
                holders := [w for w in list(scheduler.workers.values()) if w.processing and w.has_what]
            ):
                time.sleep(0.002)
            workers[holders[0].name].kill()

        try:
            client.wait_for_workers(2, timeout=60)
            threading.Thread(target=kill_a_busy_one, daemon=True).start()
            results = td.sweep(td.Sarsa, **SETTINGS, cluster=client, out=tmp_path / "runs")
            assert len(scheduler.workers) == 1
            assert scheduler.n_tasks < len(results) / 50
            status, output, _ = run(
                f"sweep CliffWalking-v1 --alpha 0.1,0.5 --episodes 50 --cluster {address}"
            )
        finally:
            for worker in workers.values():
                worker.kill()
                worker.wait()
    pd.testing.assert_frame_equal(results.runs, expected.runs, check_exact=True)
    assert results.curves.tobytes() == expected.curves.tobytes()
    assert results.best(seeds=5).equals(expected.best(seeds=5))  # the client has closed
    assert (status, "Best: Sarsa, alpha=0.5" in output) == (0, True)


def test_cluster_must_be_a_client_or_an_address():
    with pytest.raises(TypeError, match="Dask client or a scheduler's address"):
        td.sweep(td.Sarsa, **SETTINGS, cluster=True)
