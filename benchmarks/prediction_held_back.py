"""More logs with known answers, as in prediction_simulators.py. The method was not developed on these."""

import numpy as np
import pandas as pd
from prediction_simulators import FAR, ORDER, TIME_TO, discounted, log_of, walk


def first_ending(rng, hazards):
    """The step in which each sequence ends, for hazards of [sequences, steps]."""
    ends = rng.random(hazards.shape) < hazards
    return np.where(ends.any(axis=1), ends.argmax(axis=1), FAR)


def value_by_step(hazards, rewards, gamma):
    values = np.zeros((len(hazards), hazards.shape[1] + 1))
    for t in reversed(range(hazards.shape[1])):
        values[:, t] = rewards + gamma * (1 - hazards[:, t]) * values[:, t + 1]
    return values


def ageing(seed, n=2000, watch=30, horizon=24):
    """A Weibull hazard that keeps rising with age."""
    rng = np.random.default_rng(seed)
    stress = rng.normal(size=(n, 1))
    hazards = 1 - np.exp(-np.diff((np.arange(101) / 40) ** 2.2) * np.exp(0.5 * stress))
    lasting = np.cumprod(np.column_stack([np.ones(n), 1 - hazards]), axis=1)
    truth = np.column_stack([lasting[:, t : t + horizon].sum(axis=1) / lasting[:, t] for t in range(watch)])
    columns = {"stress": stress, "age": np.arange(watch), "truth": truth}
    table = log_of(columns, first_ending(rng, hazards) + 1, rng.integers(1, watch + 1, n), "event", True)
    return table, TIME_TO | {"horizon": horizon}


def renewals(seed, n=3000, watch=30, gamma=0.97):
    """Yearly contracts: nearly all the churn comes in every twelfth month."""
    rng = np.random.default_rng(seed)
    seats = rng.integers(1, 20, n)
    hazards = np.where(np.arange(FAR) % 12 == 11, 0.3, 0.005) * (1.3 - seats[:, None] / 30)
    columns = {"seats": seats[:, None], "tenure": np.arange(watch), "reward": 9.0 * seats[:, None]}
    columns["truth"] = value_by_step(hazards, 9.0 * seats, gamma)[:, :watch]
    return log_of(columns, first_ending(rng, hazards), rng.integers(1, watch + 1, n)), discounted(gamma)


def illness(seed, n=3000, watch=6, horizon=24):
    """Five grades of an illness, which ends in recovery (0) or death (1). Each patient is seen briefly."""
    rng = np.random.default_rng(seed)
    chances = np.zeros((7, 7))
    for grade, (better, worse) in enumerate([(5, 1), (0, 2), (1, 3), (2, 4), (3, 6)]):
        chances[grade, [better, grade, worse]] = 0.12, 0.7, 0.18
    chances[5, 5] = chances[6, 6] = 1
    path = walk(rng, lambda t: np.broadcast_to(chances, (n, 7, 7)), rng.integers(5, size=n), watch)
    at, dying = path[:, :watch], np.linalg.matrix_power(chances, horizon)[:, 6]
    columns = {"grade": np.array(list("ABCDE--"))[at], "weight": rng.normal(size=(n, watch))}
    columns |= {"outcome": 1.0 * (path[:, -1:] == 6), "truth": dying[at]}
    table = log_of(columns, (path < 5).sum(axis=1) - 1, rng.integers(1, watch + 1, n))
    table["outcome"] = table.outcome.where(table.pop("done"))
    return table, ORDER | {"outcome": "outcome", "horizon": horizon}


def corrosion(seed, n=1500, watch=15):
    """Exponential losses of thickness, seen through short windows beside an idle age and idle sensors."""
    rng = np.random.default_rng(seed)
    rate = rng.choice([0.1, 0.2], (n, 1))
    losses = rng.exponential(rate, (n, watch)) * (np.arange(watch) > 0)
    thickness = rng.uniform(0, 6, (n, 1)) - losses.cumsum(axis=1)
    columns = {
        "site": np.where(rate > 0.15, "coast", "inland"),
        "thickness": thickness,
        "age": np.arange(watch),
    }
    columns |= {f"sensor{i}": rng.normal(size=(n, watch)) for i in range(4)}
    columns["truth"] = 1 + thickness / rate
    table = log_of(columns, (thickness > 0).sum(axis=1), rng.integers(1, watch + 1, n), "event", True)
    return table, TIME_TO | {"horizon": np.inf}


def usage(seed, n=2000, watch=12, gamma=0.95):
    """Usage wanders back towards its mean. It sets the bill, and low usage brings churn."""
    rng, levels = np.random.default_rng(seed), np.linspace(-3, 3, 41)
    chances = np.exp(-0.5 * ((levels - 0.85 * levels[:, None]) / 0.5) ** 2)
    chances /= chances.sum(axis=1, keepdims=True)
    churn, bill = 1 / (1 + np.exp(3.2 + levels)), 20 * np.exp(0.6 * levels)
    value = np.linalg.solve(np.eye(41) - gamma * (1 - churn)[:, None] * chances, bill)
    path = walk(rng, lambda t: np.broadcast_to(chances, (n, 41, 41)), rng.integers(8, 33, n), watch - 1)
    columns = {"hours": np.exp(levels[path]), "tenure": np.arange(watch), "truth": value[path]}
    columns["reward"] = bill[path] * rng.gamma(5, 1 / 5, (n, watch))
    return log_of(columns, first_ending(rng, churn[path]), rng.integers(1, watch + 1, n)), discounted(gamma)


def claims(seed, n=2500, watch=120.0):
    """An event log in continuous time, with log-normal waits and a loop of rework."""
    rng, rows = np.random.default_rng(seed), []
    stays, rework = {"filed": 4.0, "review": 15.0, "query": 25.0}, 0.35
    from_review = (stays["review"] + rework * stays["query"]) / (1 - rework)
    left = {
        "filed": stays["filed"] + from_review,
        "review": from_review,
        "query": stays["query"] + from_review,
    }
    for i in range(n):
        t, stage, until, scale = 0.0, "filed", rng.uniform(0, watch), rng.choice([0.6, 1.0, 1.6])
        while t <= until:
            rows.append((i, t, stage, scale, stage == "paid", until, scale * left.get(stage, 0)))
            if stage == "paid":
                break
            t += scale * stays[stage] * rng.lognormal(-0.32, 0.8)
            if stage != "review":
                stage = "review"
            elif rng.random() < rework:
                stage = "query"
            else:
                stage = "paid"
    table = pd.DataFrame(rows, columns=["id", "t", "stage", "complexity", "event", "until", "truth"])
    return table, TIME_TO | {"until": "until"}


def mismatch(seed, n=3000, watch=14, horizon=12):
    """Churn is high only where the plan does not suit the usage, which no additive model can say."""
    rng = np.random.default_rng(seed)
    needs, allowance = rng.normal(size=(2, n, 1))
    churn = np.where(needs * allowance < 0, 0.15, 0.02)
    columns = {"needs": needs, "allowance": allowance, "truth": (1 - (1 - churn) ** horizon) / churn}
    table = log_of(columns, rng.geometric(churn[:, 0]), rng.integers(1, watch + 1, n), "event", True)
    return table, TIME_TO | {"horizon": horizon}


def players(seed, n=1200, watch=40, horizon=90):
    """Daily spend that fades as a power of age, with busy weekends and no known ends."""
    rng, days = np.random.default_rng(seed), np.arange(watch + horizon)
    watched, keenness = rng.integers(1, watch + 1, n), rng.lognormal(0, 0.7, (n, 1))
    weekday = (days - watched[:, None]) % 7
    mean = keenness * (1 + days / 3) ** -0.5 * np.where(weekday >= 5, 1.8, 1.0)
    truth = np.column_stack([mean[:, t : t + horizon].sum(axis=1) for t in range(watch)])
    columns = {"keenness": keenness, "age": days[:watch], "weekday": weekday[:, :watch], "truth": truth}
    columns["reward"] = 1.0 * rng.poisson(mean[:, :watch])
    return log_of(columns, np.full(n, FAR), watched), discounted(None) | {"horizon": horizon}


HELD_BACK = {
    case.__name__: case for case in (ageing, renewals, illness, corrosion, usage, claims, mismatch, players)
}
