"""Logs whose true expected return is known at every row.

Each simulator returns a table and the predictor's options. The table has `id`, `t`, the features, the target
and `truth`, which must be dropped before fitting. Sequences start at staggered times and share one cut-off,
so each is watched for 1 to `watch` rows. Unless `last_period_known`, nothing is known of what follows an open
sequence's last row.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

FAR = 600  # steps, which stand for the whole future
PLANS = np.array(["basic", "plus", "pro"])
PRICES = np.array([10.0, 20.0, 40.0])
ORDER = {"sequence": "id", "time": "t"}
TIME_TO = ORDER | {"time_to": "event"}


def log_of(columns, last, watched, marker="done", last_period_known=False):
    """`columns` broadcast to [sequences, steps]. `last` is the index of each sequence's true last row."""
    t = np.arange(watched.max())
    kept = (t <= last[:, None]) & (t < watched[:, None])
    seen_to_end = last < (watched if last_period_known else watched - 1)
    columns = {"id": np.arange(len(last))[:, None], "t": t, **columns}
    columns[marker] = (t == last[:, None]) & seen_to_end[:, None]
    if "reward" in columns and not last_period_known:
        columns["reward"] = np.where(t == watched[:, None] - 1, np.nan, columns["reward"])
    return pd.DataFrame({name: np.broadcast_to(values, kept.shape)[kept] for name, values in columns.items()})


def discounted(gamma):
    return ORDER | {"reward": "reward", "reward_timing": "after_row", "gamma": gamma, "done": "done"}


def subscription(seed, n=3000, watch=18, gamma=0.98):
    """Each customer has a hidden churn rate (beta-geometric), so retention rises with tenure."""
    rng = np.random.default_rng(seed)
    plan = rng.integers(3, size=n)
    a, b = 0.8, np.array([4.0, 7.0, 12.0])
    last = rng.geometric(np.maximum(rng.beta(a, b[plan]), 1e-9)) - 1
    value = np.zeros((3, FAR + 1))
    for age in reversed(range(FAR)):
        value[:, age] = PRICES + gamma * (1 - a / (a + b + age)) * value[:, age + 1]
    columns = {"plan": PLANS[plan, None], "tenure": np.arange(watch), "reward": PRICES[plan, None]}
    columns["truth"] = value[plan, :watch]
    return log_of(columns, last, rng.integers(1, watch + 1, n)), discounted(gamma)


def flat_churn(seed, n=3000, watch=6, gamma=0.98):
    """Constant churn by plan, with `done` filled in for every month in the table."""
    rng = np.random.default_rng(seed)
    plan = rng.integers(3, size=n)
    churn, price = np.array([0.12, 0.08, 0.05])[plan, None], PRICES[plan, None]
    columns = {"plan": PLANS[plan, None], "reward": price, "truth": price / (1 - gamma * (1 - churn))}
    last, watched = rng.geometric(churn[:, 0]) - 1, rng.integers(1, watch + 1, n)
    return log_of(columns, last, watched, last_period_known=True), discounted(gamma)


def buyers(seed, n=2000, watch=18, gamma=0.97):
    """Poisson orders at a gamma rate, a hidden beta-geometric death, and gamma-gamma baskets."""
    rng, t = np.random.default_rng(seed), np.arange(watch)
    r, alpha = 0.8, 1.6  # of the order rate
    a, b = 0.7, 6.0  # of the death rate
    p, q, g = 6.0, 4.0, 15.0  # of the baskets
    life = rng.geometric(np.maximum(rng.beta(a, b, n), 1e-9))
    counts = rng.poisson(rng.gamma(r, 1 / alpha, n)[:, None] * (t < life[:, None]))
    reward = rng.gamma(p * counts + 1e-12, 1 / rng.gamma(q, 1 / g, n)[:, None]).round(2)
    orders, spend = np.cumsum(counts, axis=1) - counts, np.cumsum(reward, axis=1) - reward
    lived = np.maximum.accumulate(np.where(counts > 0, t + 1, 0), axis=1)
    lived = np.column_stack([np.zeros(n, int), lived[:, :-1]])  # the months that are known to have been
    lasting = np.append(1, np.cumprod(1 - a / (a + b + np.arange(FAR))))
    truth = np.empty((n, watch))
    for age in t:
        shape, lives = r + orders[:, age], np.arange(1, age + 1)
        dead = (lasting[lives - 1] - lasting[lives]) * ((alpha + age) / (alpha + lives)) ** shape[:, None]
        alive = lasting[age] / (lasting[age] + (dead * (lives >= lived[:, age, None])).sum(axis=1))
        months = lasting[age:] @ gamma ** np.arange(FAR + 1 - age) / lasting[age]
        basket = p * (g + spend[:, age]) / (p * orders[:, age] + q - 1)
        truth[:, age] = alive * months * shape / (alpha + age) * basket
    columns = {"age": t, "orders": orders, "spend": spend, "recency": t - lived}
    columns |= {"reward": reward, "truth": truth}
    return log_of(columns, np.full(n, FAR), rng.integers(1, watch + 1, n)), discounted(gamma)


def plateau(seed, n=2000, watch=10, gamma=0.97):
    """Spend falls for a few months, and then levels off at 30%. Nobody leaves."""
    rng, t = np.random.default_rng(seed), np.arange(watch)
    size = rng.lognormal(3, 0.5, (n, 1))
    reward = size * (0.3 + 0.7 * 0.6**t) * rng.gamma(4, 1 / 4, (n, watch))
    truth = size * (0.3 / (1 - gamma) + 0.7 * 0.6**t / (1 - 0.6 * gamma))
    columns = {"size": size, "age": t, "reward": reward, "truth": truth}
    return log_of(columns, np.full(n, FAR), rng.integers(1, watch + 1, n)), discounted(gamma)


def seasonal(seed, n=2000, watch=18, gamma=0.97, churn=0.03):
    """Spend doubles in November and December, and the log stops just after them."""
    rng, t, ahead = np.random.default_rng(seed), np.arange(watch), np.arange(FAR)
    season = np.array([0.7, 0.7, 0.8, 0.9, 0.9, 0.9, 0.9, 0.9, 0.9, 1.0, 1.8, 2.2])
    watched, size = rng.integers(1, watch + 1, n), rng.lognormal(3, 0.5, (n, 1))
    month = (13 - watched[:, None] + t) % 12
    value = np.array([season[(m + ahead) % 12] @ (gamma * (1 - churn)) ** ahead for m in range(12)])
    reward = size * season[month] * rng.gamma(4, 1 / 4, (n, watch))
    columns = {"size": size, "tenure": t, "month": month, "reward": reward, "truth": size * value[month]}
    return log_of(columns, rng.geometric(churn, n) - 1, watched), discounted(gamma)


def walk(rng, moves, start, steps):
    """[sequences, steps + 1] states. `moves(t)` gives the chances as [sequences, states, states]."""
    path = [start]
    for t in range(steps):
        chances = moves(t)[np.arange(len(start)), path[-1]]
        path.append((rng.random((len(start), 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1))
    return np.column_stack(path)


def with_term(rng, moves, term, watch, features):
    """A chain whose last two states are the outcomes 0 and 1. At `term`, whatever is left ends as 0."""
    n, states, _ = moves(0).shape
    path = walk(rng, moves, np.zeros(n, int), term)
    values = [np.tile(np.eye(states)[-1], (n, 1))]
    for t in reversed(range(term)):
        values.insert(0, np.einsum("nij,nj->ni", moves(t), values[0]))
    truth = np.take_along_axis(np.stack(values, axis=1), path[..., None], axis=2)[..., 0]
    last, at = np.minimum((path < states - 2).sum(axis=1), term) - 1, np.minimum(np.arange(watch), term)
    columns = features | {"stage": path[:, at], "outcome": 1.0 * (path[:, -1:] == states - 1)}
    table = log_of(columns | {"truth": truth[:, at]}, last, rng.integers(1, watch + 1, n))
    table["outcome"] = table.outcome.where(table.pop("done"))
    return table.assign(left=term - table.t), ORDER | {"outcome": "outcome", "horizon": "left"}


def funnel(seed, n=3000, watch=20, term=26):
    """Leads climb three stages, week by week. Few are marked as lost before they time out."""
    rng = np.random.default_rng(seed)
    score = rng.normal(size=n)

    def moves(t):
        chances, up = np.zeros((n, 5, 5)), 0.4 / (1 + np.exp(-0.7 * score)) * 0.93**t
        for stage, higher in ((0, 1), (1, 2), (2, 4)):
            chances[:, stage, higher], chances[:, stage, 3], chances[:, stage, stage] = up, 0.02, 0.98 - up
        chances[:, 3, 3] = chances[:, 4, 4] = 1
        return chances

    return with_term(rng, moves, term, watch, {"score": score[:, None], "age": np.arange(watch)})


def loans(seed, n=2000, watch=24, term=36):
    """Default (1) or repayment (0) on a fixed term. The stage is the months in arrears."""
    rng = np.random.default_rng(seed)
    score = rng.normal(size=n)
    chances = np.zeros((n, 5, 5))
    chances[:, 0, 1], chances[:, 0, 3] = np.minimum(0.025 * np.exp(-0.6 * score), 0.5), 0.008
    chances[:, 0, 0] = 1 - chances[:, 0].sum(axis=1)
    chances[:, 1], chances[:, 2] = (0.5, 0.15, 0.35, 0, 0), (0.2, 0.1, 0.2, 0, 0.5)
    chances[:, 3, 3] = chances[:, 4, 4] = 1
    features = {"score": score[:, None], "months_left": term - np.arange(watch)}
    return with_term(rng, lambda t: chances, term, watch, features)


def machines(seed, n=400, watch=60, limit=40, used=False):
    """Poisson damage, at a rate set by the load, until failure at `limit`. Used machines start worn."""
    rng = np.random.default_rng(seed)
    load, start = rng.uniform(0.5, 1.5, (n, 1)), rng.integers(0, limit if used else 1, (n, 1))
    wear = start + np.cumsum(rng.poisson(load, (n, watch)) * (np.arange(watch) > 0), axis=1)
    damage, left = stats.poisson.pmf(np.arange(limit), load), np.zeros((n, limit + 1))
    for worn in reversed(range(limit)):
        onwards = (damage[:, 1 : limit - worn] * left[:, worn + 1 : limit]).sum(axis=1)
        left[:, worn] = (1 + onwards) / (1 - damage[:, 0])
    columns = {"load": load, "wear": wear, "truth": np.take_along_axis(left, np.minimum(wear, limit), axis=1)}
    return log_of(columns, (wear < limit).sum(axis=1), rng.integers(1, watch + 1, n), "event", True), TIME_TO


def cohorts(seed, n=3000, watch=24):
    """Months until churn, at a constant rate. Tenure and the month of signing up change nothing."""
    rng = np.random.default_rng(seed)
    watched, usage = rng.integers(1, watch + 1, n), rng.normal(size=(n, 1))
    churn = 1 / (1 + np.exp(3 + 0.5 * usage))
    columns = {
        "usage": usage,
        "tenure": np.arange(watch),
        "truth": 1 / churn,
        "signup": watch - watched[:, None],
    }
    return log_of(columns, rng.geometric(churn[:, 0]), watched, "event", True), TIME_TO | {"horizon": np.inf}


def visits(seed, n=2000, every=365, watch=1825):
    """A yearly visit, and a closing row on the day of death or of the cut-off."""
    rng, rows = np.random.default_rng(seed), []
    risk = rng.normal(size=n)
    rate = np.exp(0.5 * risk) / 700
    death, cut = rng.geometric(rate), rng.integers(1, watch, n)
    for i, stop in enumerate(np.minimum(death, cut)):
        rows += [(i, t, risk[i], t == death[i], 1 / rate[i]) for t in [*range(0, stop, every), stop]]
    return pd.DataFrame(rows, columns=["id", "t", "risk", "event", "truth"]), TIME_TO | {"horizon": np.inf}


def tickets(seed, n=3000, watch=90):
    """An event log, with a row only when the stage changes."""
    rng, rows = np.random.default_rng(seed), []
    stays = np.array([[2.0, 20.0, 5.0], [3.0, 45.0, 10.0]])
    for i in range(n):
        kind, until = rng.integers(2), rng.integers(1, watch)
        times = np.append(0, np.cumsum(rng.geometric(1 / stays[kind])))
        for stage, t in enumerate(times[times <= until]):
            rows.append((i, t, "AB"[kind], f"s{stage}", stage == 3, until, stays[kind, stage:].sum()))
    table = pd.DataFrame(rows, columns=["id", "t", "kind", "stage", "event", "until", "truth"])
    return table, TIME_TO | {"until": "until"}


DEVELOPMENT = {
    "subscription": subscription,
    "flat_churn": flat_churn,
    "buyers": buyers,
    "plateau": plateau,
    "seasonal": seasonal,
    "funnel": funnel,
    "funnel_mature": partial(funnel, n=1500, watch=52),
    "loans": loans,
    "loans_mature": partial(loans, n=1000, watch=60),
    "machines": machines,
    "machines_short": partial(machines, n=1500, watch=10, used=True),
    "cohorts": cohorts,
    "visits": visits,
    "tickets": tickets,
}
