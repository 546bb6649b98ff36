"""Version 2 of what a predictor keeps for `partial_fit`.

Open sequences are held in order of their ids' hashes, without the ids. The rows that record an event are no
longer learned from, so the correction that they needed is folded into the sums once and for all.
"""

import re
from typing import Any

import numpy as np

from tdkit.core.arrays import Array


def rewrite(content: dict[str, Any]) -> None:
    """Edits the content of a predictor of version 1."""
    state = content["state"]
    if "tuple" in state:  # rows that are waiting for something to learn from
        task, tails = state["tuple"]
        _rewrite_tails(tails["Tails"], task["Task"])
        return
    while state:
        fit = state["Fit"]
        fit["zero_at_events"] = False
        if fit["memory"]:
            _rewrite_memory(fit["memory"]["Memory"], fit)
        state = fit["partner"]


def _rewrite_memory(memory: dict[str, Any], fit: dict[str, Any]) -> None:
    task, tails = fit["task"]["Task"], memory.pop("tails")
    endings, quiet = memory.pop("endings"), memory.pop("quiet")
    if task["target"] == "time_to" and memory["settled"].size:
        waiting = (1 + fit["lam"] * tails["Tails"]["carries"][0]).sum()
        memory["settled"] = memory["settled"] - endings * waiting / max(quiet + waiting, 1)
    _rewrite_tails(tails["Tails"], task)
    memory["batches"] = [tails]


def _rewrite_tails(tails: dict[str, Any], task: dict[str, Any]) -> None:
    columns = {name: column["Column"] for name, column in tails["columns"]["dict"]}
    hashes = np.zeros(len(columns[task["time"]]["values"]), np.uint64)
    if task["sequence"]:
        hashes = _hashes(columns.pop(task["sequence"]))
    rows = np.argsort(hashes, kind="stable")
    keys, starts, lengths = np.unique(hashes, return_index=True, return_counts=True)
    carries = tails["carries"]
    tails |= {
        "columns": {
            "dict": [[name, {"Column": c | {"values": c["values"][rows]}}] for name, c in columns.items()]
        },
        "keys": keys,
        "stops": np.cumsum(lengths),
        "carries": carries[:, np.searchsorted(np.sort(starts), starts)],
        "scores": np.zeros((0, len(keys))),
        "closed": np.sort(tails["closed"]),
    }


def _hashes(ids: dict[str, Any]) -> Array:
    """Of each row's id, the same whether it is 7, "7" or "7.0"."""
    import pandas as pd

    if ids["kind"] == "integer":
        return np.asarray(pd.util.hash_array(ids["values"]))
    labels = np.array([re.sub(r"^(-?\d+)\.0+$", r"\1", label) for label in ids["labels"]["labels"]], object)
    hashes = pd.util.hash_array(labels, categorize=False)
    whole = np.array([re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) is not None for label in labels], bool)
    hashes[whole] = pd.util.hash_array(labels[whole].astype(np.int64))
    return np.asarray(hashes[ids["values"]])
