"""TDPredictor at its defaults on four real tables with unfinished sequences, beside a statistician's models.

    python benchmarks/prediction_real.py FOLDER [TABLE ...]

FOLDER holds the tables (see docs/prediction.md). The peers need lifelines.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter, KaplanMeierFitter, WeibullAFTFitter
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tdkit as td

FOLDS = 5


def rmse(predicted, truth):
    return np.sqrt(np.mean((predicted - truth) ** 2))


def households(folder, cut=182, horizon=84):
    """Each household's spend in the next 84 days: RMSE."""
    table = pd.read_csv(folder / "households.csv.gz")
    past = table[table.day < cut]
    model = td.TDPredictor(sequence="id", time="day", reward="amount", period=14, horizon=horizon, until=cut)
    ours = model.fit(past).latest(past).prediction
    truth = table[table.day.between(cut, cut + horizon - 1)].groupby("id").amount.sum()
    truth = truth.reindex(ours.index, fill_value=0)
    run_rate = past.groupby("id").amount.sum() * horizon / cut
    return {"tdkit": rmse(ours, truth), "run rate": rmse(run_rate, truth), "constant": truth.std()}


def aids(folder, horizon=365):
    """Death within a year of each visit: the Brier score, weighted for censoring."""
    table = pd.read_csv(folder / "aids.csv")
    x = pd.get_dummies(table.drop(columns=["id", "stop", "event"]), drop_first=True, dtype=float)
    lasted = table.groupby("id").stop.transform("max") - table.start
    died = table.groupby("id").event.transform("max") == 1
    ours, cox = np.zeros((2, len(table)))
    for fold in range(FOLDS):
        test = (table.id % FOLDS == fold).to_numpy()
        model = td.TDPredictor(sequence="id", time="start", stop="stop", time_to="event", horizon=horizon)
        ours[test] = model.fit(table[~test]).curve(table[test], [horizon])[:, 0]
        peer = CoxPHFitter(penalizer=0.01).fit(x.assign(lasted=lasted, died=died)[~test], "lasted", "died")
        cox[test] = 1 - peer.predict_survival_function(x[test], [horizon]).iloc[0]
    watched = (
        KaplanMeierFitter().fit(lasted, ~died).survival_function_at_times(np.minimum(lasted, horizon) - 0.5)
    )
    weights = (died | (lasted >= horizon)) / watched.to_numpy()
    truth = died & (lasted <= horizon)
    predictions = {"tdkit": ours, "landmark Cox": cox, "constant": np.average(truth, weights=weights)}
    return {name: np.average((p - truth) ** 2, weights=weights) for name, p in predictions.items()}


def rossi(folder, term=52):
    """Rearrest within the year, from each week, with each person watched for 2 to 39 weeks: Brier score."""
    table = pd.read_csv(folder / "rossi.csv.gz").eval(f"left = {term} + 1 - t")
    truth = table.groupby("id").outcome.transform("max")
    watched = table.t <= np.random.default_rng(0).integers(2, 40, table.id.max() + 1)[table.id]
    x = pd.get_dummies(table.drop(columns=["id", "t", "outcome", "left", "weeks_out"]), drop_first=True)
    ours, hazard = np.zeros((2, len(table)))
    for fold in range(FOLDS):
        test = (table.id % FOLDS == fold).to_numpy()
        training = watched & ~test
        model = td.TDPredictor(sequence="id", time="t", outcome="outcome", horizon="left")
        ours[test] = model.fit(table[training]).predict(table[test])
        peer = make_pipeline(StandardScaler(), LogisticRegression(C=0.01))
        weekly = peer.fit(x[training], table.outcome[training] == 1).predict_proba(x[test])[:, 1]
        hazard[test] = 1 - (1 - weekly) ** table.left[test]
    predictions = {"tdkit": ours, "discrete hazard": hazard, "constant": truth.mean()}
    return {name: np.mean((p - truth) ** 2) for name, p in predictions.items()}


def billing(folder, cut=240, horizon=365):
    """The days until each open case ends: RMSE, up to a year, and without limit among those that do end."""
    table = pd.read_csv(folder / "billing.csv.gz")
    past, ends = table[table.t <= cut], table[table.event].set_index("id").t
    model = td.TDPredictor(sequence="id", time="t", time_to="event", until=cut)
    within, unlimited = (
        model.set_params(horizon=h).fit(past).latest(past).prediction for h in (horizon, np.inf)
    )
    truth = (ends - cut).reindex(within.index)

    closed = past.groupby("id").event.transform("max")
    lasted = past.groupby("id").t.transform("max").where(closed, cut) - past.t
    x = pd.get_dummies(past[["activity", "casetype", "age"]], drop_first=True, dtype=float)
    x = x.loc[:, x[~past.event].std() > 0.05]
    rows = x.assign(lasted=lasted + 0.5, closed=closed)[~past.event]
    peer = WeibullAFTFitter(penalizer=0.01).fit(rows, "lasted", "closed")
    last = past.drop_duplicates("id", keep="last").reset_index().set_index("id").loc[truth.index]
    waiting = {"df": x.loc[last["index"]], "conditional_after": cut - last.t.to_numpy()}
    lasting = peer.predict_survival_function(times=np.arange(horizon), **waiting)
    limited = truth.fillna(horizon).clip(upper=horizon)
    ending = past[~past.event & past.id.isin(ends.index)]
    to_go = ends[ending.id].to_numpy() - ending.t
    return {
        "tdkit": rmse(within, limited),
        "Weibull regression": rmse(lasting.sum().to_numpy(), limited),
        "constant": limited.std(),
        "without limit: tdkit": rmse(unlimited, truth),
        "Weibull's median": rmse(peer.predict_median(**waiting).to_numpy(), truth),
        "at every row, without limit: tdkit": rmse(model.predict(ending), to_go),
        "at every row: Weibull's median": rmse(peer.predict_median(x.loc[ending.index]).to_numpy(), to_go),
        "at every row: Weibull's mean": rmse(peer.predict_expectation(x.loc[ending.index]).to_numpy(), to_go),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    for table in (households, aids, rossi, billing):
        if table.__name__ in sys.argv[2:] or len(sys.argv) == 2:
            errors = table(Path(sys.argv[1]))
            print(table.__name__, *(f"| {name} {error:.4g}" for name, error in errors.items()), flush=True)
