"""Finds the columns of numbers that only name a sequence, such as an account number.

Their values cannot tell them from an income, which also differs for each sequence and never changes. So a
column counts only if it also says what it is: by its name, or by repeating the digits of the sequences' ids.
"""

import re

import numpy as np

from tdkit.core.arrays import Floats
from tdkit.predictor.data.sequences import Sequences

LAST_WORDS = {
    "id",
    "uid",
    "key",
    "ref",
    "code",
    "no",
    "nr",
    "num",
    "number",
    "#",
    "phone",
    "telephone",
    "ssn",
}
OWN_VALUES = 0.9  # of the sequences must have a value that no other has. A few may be entered twice.
SHOWN_BY = 5  # sequences, whose ids must match a column that is not named as an id
COMPARED = 100  # sequences, at most


def numeric_ids(sequences: Sequences) -> list[str]:
    """Those among the features."""
    task = sequences.task
    if task.sequence is None or len(sequences.starts) < 2:
        return []
    return [name for name in task.features if name not in task.derived and _is_id(sequences, name)]


def _is_id(sequences: Sequences, name: str) -> bool:
    if sequences.columns[name].kind != "number":
        return False
    firsts = sequences.column(name, sequences.starts[:COMPARED]).values
    if not (_is_named_as_id(name) or _repeats_the_ids(sequences, firsts)):
        return False
    values = sequences.column(name).values
    firsts = values[sequences.starts]
    if not np.array_equal(values, np.repeat(np.round(firsts), sequences.lengths), equal_nan=True):
        return False
    _, counts = np.unique(firsts[~np.isnan(firsts)], return_counts=True)
    return bool(len(counts) > 1 and np.sum(counts == 1) >= OWN_VALUES * counts.sum())


def _is_named_as_id(name: str) -> bool:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|#", name)
    return bool(words) and (words[-1].lower() in LAST_WORDS or words[0].lower() == "id")


def _repeats_the_ids(sequences: Sequences, firsts: Floats) -> bool:
    """As 17 does C-0017."""
    ids = sequences.column(str(sequences.task.sequence), sequences.starts[: len(firsts)])
    digits = (re.sub("[^0-9]", "", str(ids.shown(row))) for row in range(len(firsts)))
    same = (word and float(word) == value for word, value in zip(digits, firsts, strict=True))
    return len(firsts) >= SHOWN_BY and all(same)
