"""What `td.sweep` returns."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Floats, Ints
from tdkit.core.files import PathLike
from tdkit.experiments.results import statistics
from tdkit.experiments.results.labels import Cell, cell, label
from tdkit.experiments.results.scoring import Scoring
from tdkit.experiments.results.tally import Totals

MOST_COMPARED = 300
_MOST_RESAMPLED = 200_000  # runs in all, beyond which the bootstrap is needlessly slow
_MOST_FRESH_SEEDS = 1000  # on which a winner is scored again, by default
_FRESH_SEED_GAP = 2**32  # past the sweep's last seed, so that extending the sweep never reaches them


class About(NamedTuple):
    """What all of a sweep's runs share: the environment's name, and the options that were fixed."""

    env: str
    options: dict[str, Cell]


class Results:
    """The scores and learning curves of a sweep, with tables, comparisons and plots of them.

    A run that diverged, failed or finished no episode has a score of NaN. It is counted, and not averaged.

    Intervals are SciPy's percentile bootstrap with 2,000 resamples, widened for the sample's size. With fewer
    than 10 runs in a setting that is too narrow, and with over 1,000 (or 200,000 in all) needlessly slow:
    there they are Student's for the mean, and Yuen's for the interquartile mean. The plots' bands are
    Student's. Comparisons are paired t-tests. `p` has Holm's correction, and their intervals Bonferroni's.

    Attributes:
        settings: A dict for each: "algorithm", and its values from the grid.
        seeds: The seeds, which every setting shares.
    """

    def __init__(
        self,
        about: About,
        scoring: Scoring,
        settings: list[dict[str, Cell]],
        seeds: Ints,
        totals: Totals,
        again: "Callable[[list[int], Ints], Results] | None",
    ) -> None:
        self.about, self.scoring, self.settings, self.seeds = about, scoring, settings, seeds
        self._totals, self._again = totals, again
        self._rescored: dict[tuple[tuple[int, ...], int], Results] = {}

    def __len__(self) -> int:
        return int(self._totals.made.sum())

    def __repr__(self) -> str:
        return f"Results({self.about.env}: {self.census()})"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_again": None}

    def census(self) -> str:
        """How many runs there are, and how many of them went wrong, in words."""
        counts = {name: int(column.sum()) for name, column in self.counts().items()}
        shown = [
            f"{count:,} {name}" for name, count in counts.items() if count or name in ("diverged", "failed")
        ]
        return (
            f"{_many(len(self.settings), 'setting')} × {_many(len(self.seeds), 'seed')}; {', '.join(shown)}"
        )

    # -- Arrays

    @property
    def scores(self) -> Floats:
        """`[settings, seeds]`: each run's score."""
        return self._totals.scores.copy()

    @property
    def means(self) -> Floats:
        """Each setting's mean score."""
        return np.asarray(statistics.moments(self._totals.scores)[1])

    @property
    def curves(self) -> Floats:
        """`[settings, points]`: the mean learning curves."""
        return self._totals.means.copy()

    @property
    def deviations(self) -> Floats:
        """`[settings, points]`: the curves' standard deviations between runs."""
        counts = np.isfinite(self._totals.scores).sum(axis=1, keepdims=True)
        return np.asarray(np.sqrt(self._totals.squares / np.where(counts > 1, counts - 1, np.nan)))

    @property
    def lost(self) -> Ints:
        """How many of each setting's runs have no score."""
        return np.asarray((self._totals.made & np.isnan(self._totals.scores)).sum(axis=1))

    @property
    def repeatable(self) -> bool:
        """Can more runs be made, as `best` needs? Not if these were loaded or unpickled."""
        return self._again is not None

    @property
    def positions(self) -> Ints:
        """The episode, or step, at which each point of a curve ends."""
        return self.scoring.positions

    @property
    def keys(self) -> list[str]:
        """The options of the grid."""
        return list({key: None for row in self.settings for key in row})[1:]

    @property
    def failures(self) -> dict[str, int]:
        """How many runs failed with each error, the commonest first."""
        return dict(Counter(error for row in self._totals.errors for error in row.values()).most_common())

    def where(self, **values: Any) -> "Results":
        """Some of the settings: `where(algorithm="Sarsa", alpha=[0.1, 0.5])`."""
        rows = self._matching(values)
        settings, totals = [self.settings[row] for row in rows], self._totals.select(rows)

        def again(some: list[int], seeds: Ints) -> Results:
            assert self._again is not None
            return self._again([rows[number] for number in some], seeds)

        return Results(self.about, self.scoring, settings, self.seeds, totals, again if self._again else None)

    def _matching(self, values: Mapping[str, Any]) -> list[int]:
        wanted = {}
        for key, value in values.items():
            checks.choice("A setting's key", key, ["algorithm", *self.keys])
            wanted[key] = [cell(each) for each in (value if isinstance(value, list) else [value])]
        rows = [
            number
            for number, row in enumerate(self.settings)
            if all(key in row and any(_alike(row[key], each) for each in wanted[key]) for key in wanted)
        ]
        if not rows:
            there = {key: list({row[key]: None for row in self.settings if key in row}) for key in wanted}
            raise ValueError(f"No setting has {dict(values)}. The values are {checks.show.repr(there)}.")
        return rows

    # -- Tables

    def _settings_table(self) -> Any:
        import pandas as pd

        columns: dict[str, Any] = {}
        for key in ["algorithm", *self.keys]:
            values = [row.get(key, math.nan) for row in self.settings]
            columns[key] = pd.Series(values, dtype=object if None in values else None)
        return pd.DataFrame(columns)

    @cached_property
    def runs(self) -> Any:
        """A pandas frame with a row for each run."""
        totals, errors = self._totals, np.full(self._totals.made.shape, "", object)
        for row, failed in enumerate(totals.errors):
            errors[row, list(failed)] = list(failed.values())
        rows, columns = np.nonzero(totals.made)
        each = {"score": totals.scores, "diverged": totals.diverged, "failed": errors != ""}
        each |= {"steps": totals.steps, "episodes": totals.episodes, "failure": errors}
        table = self._settings_table().take(rows).reset_index(drop=True)
        return table.assign(seed=self.seeds[columns], **{name: of[totals.made] for name, of in each.items()})

    def counts(self) -> dict[str, Ints]:
        """For each setting, how many runs were lost in each way, and how many are still to be made."""
        totals = self._totals
        failed, diverged = np.array([len(row) for row in totals.errors]), totals.diverged.sum(axis=1)
        return {
            "diverged": diverged,
            "failed": failed,
            "without an episode": self.lost - diverged - failed,
            "missing": (~totals.made).sum(axis=1),
        }

    def summary(self, confidence: float = 0.95) -> Any:
        """A pandas frame with a row for each setting: the mean and interquartile mean, with intervals.

        `runs` counts them all, and `scored` those that are in the means.
        """
        confidence, totals, counts = _checked(confidence), self._totals, self.counts()
        resample = totals.scores.size <= _MOST_RESAMPLED
        columns = np.transpose([statistics.estimates(row, confidence, resample) for row in totals.scores])
        return self._settings_table().assign(
            **dict(zip(("mean", "low", "high", "iqm", "iqm_low", "iqm_high"), columns, strict=True)),
            runs=totals.made.sum(axis=1),
            scored=np.isfinite(totals.scores).sum(axis=1),
            diverged=counts["diverged"],
            failed=counts["failed"],
        )

    def compare(self, against: Any = None, confidence: float = 0.95) -> Any:
        """A pandas frame of paired differences, seed by seed. `p` and the intervals allow for their number.

        Args:
            against: By default, every pair of settings is compared. A dict such as `{"alpha": 0.1}` names one
                setting to compare with the rest. "best" takes the leader, which counts as trying every pair.
        """
        import pandas as pd

        count, scores = len(self.settings), self._totals.scores
        family = count * (count - 1) // 2
        if against is None:
            if count > MOST_COMPARED:
                raise ValueError(
                    f"Every pair of {count:,} settings is too many (the limit is {MOST_COMPARED} settings). "
                    "Pass against='best', or choose some with where()."
                )
            pairs = list(combinations(range(count), 2))
        else:
            if isinstance(against, Mapping):
                first, *others = self._matching(against)
                family = count - 1
                if others:
                    raise ValueError(f"against must name one setting, and {against} fits {len(others) + 1}")
            else:
                checks.choice("against", against, ["best"])
                first = self.ranking()[0]
            pairs = [(first, second) for second in range(count) if second != first]
        differences = np.reshape([scores[a] - scores[b] for a, b in pairs], (-1, len(self.seeds)))
        labels = [label(row) for row in self.settings]
        names = {"first": [labels[a] for a, _ in pairs], "second": [labels[b] for _, b in pairs]}
        return pd.DataFrame(names | statistics.paired(differences, _checked(confidence), family))

    # -- The winner

    def ranking(self) -> list[int]:
        """The settings, best first. A mean of survivors is no recommendation, so lost runs count first."""
        lost = self.lost / self._totals.made.sum(axis=1).clip(min=1)
        merits = self.scoring.sign * self.means
        return list(np.lexsort((-merits, lost, np.isnan(merits))).tolist())

    def _leaders(self) -> list[int]:
        """Each algorithm's best setting, the best first."""
        leaders: dict[Cell, int] = {}
        for row in self.ranking():
            if np.isfinite(self._totals.scores[row]).any():
                leaders.setdefault(self.settings[row]["algorithm"], row)
        if not leaders:
            raise ValueError(f"No run has a score, so no setting is best: {self.census()}")
        return list(leaders.values())

    def _rescore(self, rows: list[int], seeds: int | None) -> "Results":
        if self._again is None:
            raise ValueError(
                "Scoring on fresh seeds needs the learners, and code is never saved. Call td.sweep again "
                "with the same out=: it makes no run twice."
            )
        if seeds is None:
            count = min(max(len(self.seeds), 2), _MOST_FRESH_SEEDS)
        else:
            count = checks.integer("seeds", seeds, 1, 10**6)
        if (key := (tuple(rows), count)) not in self._rescored:
            self._rescored[key] = self._again(rows, int(self.seeds[-1]) + _FRESH_SEED_GAP + np.arange(count))
        return self._rescored[key]

    def finalists(self, seeds: int | None = None) -> "Results":
        """Each algorithm's best setting, run again on fresh seeds. Compare algorithms by these."""
        return self._rescore(self._leaders(), seeds)

    def best(self, seeds: int | None = None, confidence: float = 0.95) -> Any:
        """The best setting, as a pandas Series. Its `score`, `low` and `high` come from fresh seeds.

        The score that it won with, `selection_score`, is inflated by the luck that helped it win.

        Args:
            seeds: How many fresh ones. By default as many as the sweep had, up to 1,000.
        """
        import pandas as pd

        row = self._leaders()[0]
        fresh = self._rescore([row], seeds)
        score, low, high, *_ = statistics.estimates(fresh.scores[0], _checked(confidence))
        counts = {name: int(column[0]) for name, column in fresh.counts().items()}
        figures = {"score": score, "low": low, "high": high, "selection_score": float(self.means[row])}
        figures |= {"runs": len(fresh), "diverged": counts["diverged"], "failed": counts["failed"]}
        return pd.Series(self.settings[row] | figures, dtype=object)

    # -- Pictures

    def plot(self, path: PathLike | None = None) -> Any:
        """A Matplotlib figure of the plots that suit the grid. With `path`, it is saved too."""
        return _drawing().overview(self, path)

    def plot_curves(self, ax: Any = None, bands: bool = True) -> Any:
        """Learning curves with 95% bands for their means: of the best eight, if there are over twelve."""
        return _drawing().curves(self, ax, bands)

    def plot_sensitivity(self, key: str, ax: Any = None, bands: bool = True) -> Any:
        """The mean score against one option, with a line for each combination of the others."""
        return _drawing().sensitivity(self, checks.choice("key", key, self.keys), ax, bands)

    def plot_heat_map(self, x: str, y: str) -> Any:
        """The mean score by two options, for each algorithm that has both."""
        return _drawing().heat_maps(self, checks.choice("x", x, self.keys), checks.choice("y", y, self.keys))

    def report(self, path: PathLike) -> None:
        """Write one HTML page that needs no other file."""
        from tdkit.experiments.results.report import page

        page(self).save(path)


def _drawing() -> Any:
    from tdkit.experiments.results import plots

    return plots


def _many(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _checked(confidence: float) -> float:
    return checks.number("confidence", confidence, 0.5, 0.9999)


def _alike(first: Cell, second: Cell) -> bool:
    """So that 0.3 finds 0.30000000000000004."""
    if isinstance(first, float) and isinstance(second, int | float):
        return math.isclose(first, second, rel_tol=1e-12)
    return first == second
