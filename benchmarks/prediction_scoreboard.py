"""TDPredictor at its defaults, on simulated logs in which little has finished.

    python benchmarks/prediction_scoreboard.py [development | held_back | CASE ...]

Each model is scored at the open ends of a fresh log. The bias, the RMSE and the width of `range_` are in per
cent of the true mean. Each is the mean of its size over three seeds, so that errors cannot cancel.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from prediction_held_back import HELD_BACK
from prediction_simulators import DEVELOPMENT

import tdkit as td

SEEDS = range(3)
GROUPS = {"development": DEVELOPMENT, "held_back": HELD_BACK}


def open_ends(table):
    ended = table.outcome.notna() if "outcome" in table else table.get("done", table.get("event"))
    return table[~table.id.duplicated(keep="last") & ~ended]


def run(simulator, seed):
    table, options = simulator(seed)
    fresh = open_ends(simulator(100 + seed)[0])
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model = td.TDPredictor(**options).fit(table.drop(columns="truth"))
    errors = (model.predict(fresh.drop(columns="truth")) - fresh.truth) / fresh.truth.mean()
    (low, high), true_mean = model.range_, open_ends(table).truth.mean()
    return {
        "bias": 100 * abs(errors.mean()),
        "RMSE": 100 * np.sqrt((errors**2).mean()),
        "extrapolated": 100 * model.extrapolated_,
        "width": 100 * (high - low) / true_mean,
        "covered": 100 * (low <= true_mean <= high),
    }


def main(names):
    cases = {}
    for name in names:
        cases |= GROUPS.get(name) or {name: (DEVELOPMENT | HELD_BACK)[name]}
    print("| Case | Bias | RMSE | Extrapolated | Width of the range | Covered |\n|---|---|---|---|---|---|")
    rows = []
    for name, simulator in cases.items():
        rows.append(pd.DataFrame([run(simulator, seed) for seed in SEEDS]).mean())
        print(f"| {name} | " + " | ".join(f"{figure:.0f}" for figure in rows[-1]) + " |", flush=True)
    figures = pd.DataFrame(rows)
    medians = " | ".join(f"{figure:.1f}" for figure in figures.drop(columns="covered").median())
    print(f"| Median | {medians} | {figures.covered.mean():.0f} of all runs |")


if __name__ == "__main__":
    main(sys.argv[1:] or ["development"])
