"""TDPredictor's speed and memory. `python benchmarks/prediction_speed.py [JOB ...]`; all jobs by default.

The linear fits and predictions use one core. The default fits use two, as a user's would.
"""

import os
import resource
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import harness
import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import tdkit as td

TASK = {"sequence": "id", "time": "t", "outcome": "y"}
FIXED = TASK | {"model": "linear", "lam": 0.9, "penalty": 1.0}


def table(rows, length=50, columns=20, seed=0):
    """Shuffled rows of random walks, whose outcome is a noisy, partly curved function of where they end."""
    rng, count = np.random.default_rng(seed), rows // length
    order, data, ends = rng.permutation(rows), {}, np.empty((columns, count))
    for j in range(columns):
        walks = rng.standard_normal((count, length)).cumsum(axis=1) / np.sqrt(length)
        data[f"x{j}"], ends[j] = walks.ravel()[order], walks[:, -1]
    y = ends[:5].sum(axis=0) + ends[0] * ends[1] + rng.standard_normal(count)
    return pd.DataFrame(
        {"id": order // length + seed * count, "t": order % length, "y": y[order // length], **data},
        copy=False,
    )


def ridge(frame):
    ordered = frame.sort_values(["id", "t"])
    Ridge().fit(StandardScaler().fit_transform(ordered.filter(like="x")), ordered.y)


def against_ridge(job, frame):
    ours, theirs = harness.race(lambda: td.TDPredictor(**FIXED).fit(frame), lambda: ridge(frame), repeats=2)
    harness.row(job, ours, "sort, scale, Ridge", theirs)


def linear():
    against_ridge("Linear fit, 10 million rows × 20", table(10**7))


def shapes():
    against_ridge("Linear fit, one sequence of a million rows", table(10**6, 10**6).assign(y=1.5))
    against_ridge("Linear fit, a million sequences of two", table(2 * 10**6, 2))


def two_cores():
    from threadpoolctl import threadpool_limits

    harness.use_cores(2)
    td.TDPredictor(**TASK).fit(table(2000))
    return threadpool_limits(2)


def default():
    shops = table(200_000).assign(
        shop=lambda frame: "s" + (frame.id * 7 + frame.t * 211).mod(10_000).astype(str)
    )
    stream = {"time": "t", "reward": "x0", "reward_timing": "after_row", "gamma": 0.9}
    jobs = [
        ("20,000 rows", table(20_000), TASK),
        (
            "20,000 rows, 0/1 outcome, 80% unfinished",
            table(20_000).eval("y = (y > 0) * 1.0").pipe(unfinished),
            TASK,
        ),
        ("a million rows", table(10**6), TASK),
        (
            "a million rows, 0/1 outcome, 80% unfinished",
            table(10**6).eval("y = (y > 0) * 1.0").pipe(unfinished),
            TASK,
        ),
        ("one sequence of a million rows", table(10**6, 10**6).drop(columns=["id", "y"]), stream),
        ("a million sequences of two", table(2 * 10**6, 2), TASK),
        ("200,000 rows with 10,000 categories", shops, TASK),
    ]
    with two_cores():
        for job, frame, task in jobs:
            seconds = harness.seconds(lambda frame=frame, task=task: td.TDPredictor(**task).fit(frame))
            harness.row(f"Default fit, {job}", seconds)
    harness.use_cores(1)


def unfinished(frame):
    going = frame.id % 5 > 0
    return frame.assign(y=frame.y.mask(going))[~going | (frame.t <= frame.id % 47)]


def survival(rows):
    """Random walks of 50 rows, whose hazard depends on where they are. Each is watched for a random time."""
    frame, rng = table(3 * rows).sort_values(["id", "t"]).drop(columns="y"), np.random.default_rng(0)
    hazard = 0.01 * np.exp(frame.x0 + frame.x1 * frame.x2)
    frame["event"] = (rng.random(len(frame)) < hazard) & (frame.t > 0)
    going = frame.groupby("id").event.cumsum() - frame.event == 0
    return frame[going & (frame.t <= frame.id % 50)][:rows]


def with_horizon():
    return td.TDPredictor(sequence="id", time="t", time_to="event", horizon=30)


def horizons():
    small, large = survival(20_000), survival(10**6)
    with two_cores():
        with_horizon().fit(small[:2000])
        for job, frame in (("20,000 rows", small), ("a million rows", large)):
            model = with_horizon()
            seconds = harness.seconds(partial(model.fit, frame))
            harness.row(f"Default fit with a horizon, {job}", seconds)
        seconds = harness.seconds(lambda: model.curve(large, np.linspace(0.6, 30, 50)))
        harness.row(f"A 50-point curve for a million rows ({model.model_})", seconds)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.1f} GB")
    harness.use_cores(1)


def survival_peers():
    """Needs lifelines and scikit-survival. Each row is a landmark. Large leaves speed the forest."""
    from lifelines import CoxPHFitter
    from sksurv.ensemble import RandomSurvivalForest
    from sksurv.util import Surv

    frame = survival(20_000)
    lasted = frame.groupby("id").t.transform("max") - frame.t
    ended = frame.groupby("id").event.transform("max") & (lasted <= 30)
    x = frame.filter(like="x")[lasted > 0]
    rows = x.assign(lasted=lasted.clip(upper=30), ended=ended)
    with two_cores():
        with_horizon().fit(frame[:2000])
        ours = harness.seconds(lambda: with_horizon().fit(frame))
        cox = harness.seconds(lambda: CoxPHFitter().fit(rows, "lasted", "ended"))
        harness.row("Default fit with a horizon, 20,000 rows", ours, "lifelines' landmark Cox", cox)
        forest = RandomSurvivalForest(min_samples_leaf=50, n_jobs=2)
        seconds = harness.seconds(lambda: forest.fit(x, Surv.from_arrays(rows.ended, rows.lasted)))
        harness.row("The same", ours, "scikit-survival's forest", seconds)
    harness.use_cores(1)


def nightly():
    model, night, seconds = td.TDPredictor(**FIXED), unfinished(table(4000, 4, 3)), []
    for number in range(300):
        seconds.append(harness.seconds(partial(model.partial_fit, night.assign(id=night.id + 1000 * number))))
    harness.row("partial_fit, night 300", np.median(seconds[-10:]), "night 10", np.median(seconds[5:15]))


def predict():
    frame = table(10**6)
    model, row = td.TDPredictor(**FIXED).fit(frame), frame[:1]
    harness.row("Linear predict, a million rows", harness.best(lambda: model.predict(frame)))
    harness.row("Linear predict, one row", harness.best(lambda: model.predict(row), 100))
    model = td.TDPredictor(**TASK, model="trees").fit(table(20_000))
    harness.row("Trees predict, one row", harness.best(lambda: model.predict(row), 100))


def parquet():
    """Run first: a child's peak memory starts from its parent's."""
    with tempfile.TemporaryDirectory() as folder:
        written = 0
        for millions in (10, 30):
            script = (
                f"from prediction_speed import table\nfor i in range({written}, {millions}):"
                f" table(10**6, seed=i).to_parquet({folder!r} + f'/{{i}}.parquet')"
            )
            subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parent)
            written = millions
            subprocess.run([sys.executable, __file__, "--stream", folder], check=True)


def stream(folder):
    harness.use_cores(2)
    seconds = harness.seconds(lambda: td.TDPredictor(**FIXED).fit(folder))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    job = f"Linear fit from Parquet, {len(os.listdir(folder))} million rows × 20"
    harness.row(f"{job}, in {peak:.2f} GB", seconds)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--stream"]:
        stream(sys.argv[2])
    else:
        for job in (parquet, linear, shapes, predict, default, horizons, survival_peers, nightly):
            if job.__name__ in sys.argv[1:] or len(sys.argv) == 1:
                job()
