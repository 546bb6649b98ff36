"""Simulated logs, in the layouts that tables of sequences come in."""

from typing import Any

import numpy as np

from tdkit.core import checks


def customers(count: int = 2000, months: int = 4, seed: int = 0) -> Any:
    """A pandas frame with a row for each `customer` and `month`. Customers drop out without saying so.

    `spend` is that month's, and is heavy-tailed. `age` is the months since joining, `idle` those since the
    last purchase, and `orders` and `total` are the sums so far. The first months are the same whatever
    `months` is, so a longer run shows what really followed a shorter one.
    """
    import pandas as pd

    count, months = checks.integer("count", count, 1, 10**7), checks.integer("months", months, 1, 10**4)
    rng = np.random.default_rng(checks.integer("seed", seed))
    rate, basket, fickle = rng.gamma(1, 0.8, count), rng.lognormal(3, 0.6, count), rng.beta(3, 12, count)
    active, (idle, orders, total), rows = np.ones(count, bool), np.zeros((3, count)), []
    for month in range(months):
        bought = rng.poisson(rate) * active + (month == 0)
        spend = np.round(bought * basket * rng.lognormal(0, 0.3, count), 2)
        idle, orders, total = (idle + 1) * (bought == 0), orders + bought, total + spend
        history = {"age": month, "idle": idle, "orders": orders, "total": total}
        rows.append(pd.DataFrame({"customer": np.arange(count), "month": month, "spend": spend, **history}))
        active &= rng.random(count) >= fickle
    return pd.concat(rows).sort_values(["customer", "month"], ignore_index=True)


def subscriptions(count: int = 2000, seed: int = 0) -> Any:
    """A pandas frame with a row for each `customer` and `month`, from January 2025 to June 2026.

    `paid` is that month's bill, and `cancelled` says whether it was the last. `plan` sets the price, and
    `tenure` counts the months since joining. Each customer has a hidden chance of cancelling.
    """
    import pandas as pd

    count, rng = checks.integer("count", count, 1, 10**7), np.random.default_rng(checks.integer("seed", seed))
    months = pd.date_range("2025-01-01", "2026-06-01", freq="MS")
    plan, joined = rng.integers(3, size=count), rng.integers(len(months), size=count)
    life = rng.geometric(rng.beta(2, np.array([12, 20, 35])[plan]))
    customer = np.repeat(np.arange(count), np.minimum(life, len(months) - joined))
    tenure = np.arange(len(customer)) - np.searchsorted(customer, customer)
    return pd.DataFrame(
        {
            "customer": customer,
            "month": months[joined[customer] + tenure],
            "plan": np.array(["basic", "plus", "pro"])[plan[customer]],
            "tenure": tenure,
            "paid": np.array([10.0, 20.0, 40.0])[plan[customer]],
            "cancelled": tenure == life[customer] - 1,
        }
    )


def tickets(count: int = 1500, seed: int = 0) -> Any:
    """An event log as a pandas frame: a row whenever a `ticket` changes its `stage`, up to 31 March 2026.

    `at` is the day of the change, and `closed` marks a ticket's last stage. A high `priority` is quicker.
    """
    import pandas as pd

    count, rng = checks.integer("count", count, 1, 10**7), np.random.default_rng(checks.integer("seed", seed))
    urgent = rng.random(count) < 0.3
    stays = rng.geometric(1 / np.where(urgent[:, None], [1.5, 6, 2], [4, 20, 5]))
    days = np.column_stack([rng.integers(90, size=count), stays]).cumsum(axis=1)
    ticket, stage = np.nonzero(days < 90)
    return pd.DataFrame(
        {
            "ticket": ticket,
            "at": pd.Timestamp("2026-01-01") + pd.to_timedelta(days[ticket, stage], "D"),
            "stage": np.array(["new", "assigned", "in review", "closed"])[stage],
            "priority": np.where(urgent[ticket], "high", "normal"),
            "closed": stage == 3,
        }
    )


def purchases(count: int = 1000, seed: int = 0) -> Any:
    """Transactions as a pandas frame: each `customer`'s `amount` on a `date`, through 2025.

    Customers buy at rates of their own, and drop out without saying so.
    """
    import pandas as pd

    count, rng = checks.integer("count", count, 1, 10**7), np.random.default_rng(checks.integer("seed", seed))
    first = rng.integers(365, size=count)
    active = np.minimum(rng.exponential(500, count), 365 - first)
    repeats = np.repeat(np.arange(count), rng.poisson(rng.gamma(1.5, 1 / 30, count) * active))
    customer = np.append(np.arange(count), repeats)
    days = np.append(first, first[repeats] + (rng.random(len(repeats)) * active[repeats]).astype(int))
    amounts = rng.lognormal(3, 0.5, count)[customer] * rng.lognormal(0, 0.3, len(customer))
    dates = pd.Timestamp("2025-01-01") + pd.to_timedelta(days, "D")
    table = pd.DataFrame({"customer": customer, "date": dates, "amount": amounts.round(2)})
    return table.sort_values(["customer", "date"], ignore_index=True)
