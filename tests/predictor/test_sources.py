import signal
import threading
import time
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from logs import FEATURES, TARGETS, drifting, predictor

from tdkit.predictor.data import sources
from tdkit.tables import files
from tdkit.tables.spelling import Spelling

close = np.testing.assert_allclose
TABLE = drifting(40, longest=250).sample(frac=1, random_state=0, ignore_index=True)
TABLE.loc[::9, "b"] = np.nan


def fitted(target, table, **options):
    settings = {"model": "linear", "lam": 0.8, "penalty": 2.0, "features": FEATURES, "lags": 1} | options
    return predictor(**TARGETS[target], **settings).fit(table)


def values(model):
    return model.predict_proba(TABLE) if hasattr(model, "classes_") else model.predict(TABLE)


@pytest.fixture
def small_memory(monkeypatch):
    monkeypatch.setattr(sources, "IN_MEMORY", 0)
    monkeypatch.setattr(sources, "PART", 0)


@pytest.mark.parametrize("target", ["after_row", "with_row", "time_to", "labels"])
def test_a_streamed_file_gives_the_fit_in_memory(target, tmp_path, small_memory):
    TABLE.to_parquet(tmp_path / "log[1].parquet")
    close(values(fitted(target, tmp_path / "log[1].parquet")), values(fitted(target, TABLE)), atol=1e-7)


def test_a_stream_sorts_spelled_dates_and_can_be_followed_up(tmp_path, small_memory):
    dated = TABLE.assign(
        t=pd.Timestamp("2024-01-01") + pd.to_timedelta(TABLE.t, "D"), id="c" + TABLE.id.astype(str)
    )
    early = TABLE.t < 200
    dated[early].to_csv(tmp_path / "log.csv", date_format="%d %b %Y")
    streamed, loaded = (
        fitted("with_row", table).partial_fit(dated[~early]) for table in (tmp_path / "log.csv", dated[early])
    )
    close(streamed.predict(dated), loaded.predict(dated))


def test_a_stream_makes_the_same_choices_and_refusals(tmp_path, small_memory):
    TABLE.to_parquet(tmp_path / "log.parquet")
    auto = {"lam": "auto", "penalty": "auto"}
    close(values(fitted("number", tmp_path / "log.parquet", **auto)), values(fitted("number", TABLE, **auto)))
    pd.concat([TABLE, TABLE[:1]]).to_parquet(tmp_path / "log.parquet")
    with pytest.raises(ValueError, match="repeated"):
        fitted("number", tmp_path / "log.parquet")


def test_ctrl_c_does_not_wait_for_duckdb_and_leaves_no_files(tmp_path):
    TABLE.to_parquet(tmp_path / "log.parquet")
    release, stopped, before = threading.Event(), [], set(threading.enumerate())

    def slow_to_stop(statement):
        time.sleep(0.05)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        stopped.append(release.wait(10))

    with suppress(KeyboardInterrupt), files.opened(tmp_path / "log.parquet", Spelling(), []) as file:
        file.database = SimpleNamespace(execute=slow_to_stop)
        file.run("")
    release.set()
    for thread in set(threading.enumerate()) - before:
        thread.join()
    assert stopped == [True]
    assert not file.folder.exists()


def test_a_cluster_gives_the_fit_in_memory():
    distributed = pytest.importorskip("distributed")
    import dask.dataframe as dd

    with distributed.Client(
        n_workers=2, threads_per_worker=1, processes=True, dashboard_address=None
    ) as client:
        frame = dd.from_pandas(TABLE, npartitions=4)
        for target, options in [("time_to", {"lam": "auto"}), ("labels", {})]:
            model = fitted(target, frame, **options)
            close(values(model), values(fitted(target, TABLE, **options)), atol=1e-7)
        assert model.predict(frame).tolist() == model.predict(TABLE).tolist()
        assert any(client.run(lambda: "tdkit.predictor.solvers.passes" in __import__("sys").modules).values())
