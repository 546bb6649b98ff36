"""What a model keeps of the past: the sums so far, and the last rows of the sequences that are open.

Ids are kept only as hashes, and rare labels not at all.
"""

from dataclasses import dataclass, replace

import numpy as np

from tdkit.core.arrays import Array, Bools, Floats, Ints
from tdkit.predictor.data.preprocessing import RowEncoder
from tdkit.predictor.data.sequences import Sequences, spans
from tdkit.predictor.data.steps import Steps
from tdkit.predictor.targets import Outcome, Reward
from tdkit.predictor.task import Task
from tdkit.tables.columns import Column, joined
from tdkit.tables.frames import Columns


@dataclass(frozen=True)
class Tails:
    """The last rows of some sequences."""

    columns: Columns
    """The rows, sequence by sequence, without their ids."""
    keys: Array
    """The hash of each sequence's id, in rising order."""
    stops: Ints
    """Where each one's rows stop."""
    carries: Floats
    """[features, sequences]: the trace that leads into each one's last row."""
    scores: Floats
    """[outputs, sequences]: w x at that row, when its part of the sums was made."""
    closed: Array
    """The hashes of finished sequences, in rising order."""
    learned: bool = True
    """Whether all but the last rows have been learned from."""

    @classmethod
    def of(
        cls,
        sequences: Sequences,
        steps: Steps,
        encoder: RowEncoder,
        carries: Floats | None = None,
        scores: Floats | None = None,
        *,
        learned: bool = True,
    ) -> "Tails":
        """Keeps each open end and the rows that its lags need or, if nothing was `learned`, every row."""
        task, stops = sequences.task, np.flatnonzero(steps.last)
        own = stops < range(len(sequences))[sequences.own].stop
        going = own & steps.open[stops]
        kept = going if learned else own
        lengths = np.minimum(sequences.lengths[kept], encoder.lags + 1) if learned else sequences.lengths
        rows = spans(stops[kept] + 1 - lengths, lengths)
        columns = {
            name: sequences.column(name, rows).trimmed() for name in task.wants() if name != task.sequence
        }
        if isinstance(task.target, Outcome):  # beside `done`, an open sequence's is only a placeholder
            given = columns[task.column]
            values = np.where(np.repeat(going[kept], lengths), given.blank(len(rows)).values, given.values)
            columns[task.column] = given._replace(values=values).trimmed()
        nothing = np.zeros((0, len(lengths)))
        tails = cls(
            columns=encoder.anonymised(columns),
            keys=sequences.keys[kept],
            stops=np.cumsum(lengths),
            carries=nothing if carries is None else carries,
            scores=nothing if scores is None else scores,
            closed=np.sort(sequences.keys[own & ~going]),
            learned=learned,
        )
        return tails.take(np.argsort(tails.keys))

    @classmethod
    def join(cls, parts: list["Tails"]) -> "Tails":
        """Of parts that have no sequence in common."""
        tails = cls(
            columns={name: joined([part.columns[name] for part in parts]) for name in parts[0].columns},
            keys=np.concatenate([part.keys for part in parts]),
            stops=np.cumsum(np.concatenate([part.lengths for part in parts])),
            carries=np.hstack([part.carries for part in parts]),
            scores=np.hstack([part.scores for part in parts]),
            closed=np.sort(np.concatenate([part.closed for part in parts]), kind="stable"),
        )
        return tails.take(np.argsort(tails.keys, kind="stable"))

    def __len__(self) -> int:
        return len(self.keys) + len(self.closed)

    @property
    def lengths(self) -> Ints:
        return np.diff(self.stops, prepend=0)

    def take(self, which: Ints) -> "Tails":
        """With the rows of these sequences only."""
        starts = np.where(which > 0, self.stops[which - 1], 0)
        lengths = self.stops[which] - starts
        return replace(
            self,
            columns={
                name: column.take(spans(starts, lengths)).trimmed() for name, column in self.columns.items()
            },
            keys=self.keys[which],
            stops=np.cumsum(lengths),
            carries=self.carries[:, which],
            scores=self.scores[:, which],
        )

    def sequences(self, task: Task) -> Sequences:
        """The kept rows. They have no ids to show."""
        first = np.zeros(self.lengths.sum(), bool)
        first[self.stops - self.lengths] = True
        return Sequences(task, self.columns, None, first, hashes=np.repeat(self.keys, self.lengths))

    def before(self, new: Sequences, rows: Ints) -> tuple[Columns, Array]:
        """These kept rows and then the `new` table's, with the hash of each row's id."""
        task = new.task
        old_hashes = np.repeat(self.keys, self.lengths)[rows]
        hashes = np.concatenate([old_hashes, new.unsorted(np.repeat(new.keys, new.lengths))])
        names = [name for name in new.columns if name != task.sequence]
        columns = {name: joined([self.columns[name].take(rows), new.columns[name]]) for name in names}
        if task.sequence:  # right for the sequences that have new rows, and only those are ever named
            by_key = np.argsort(new.keys)
            owners = by_key[np.minimum(np.searchsorted(new.keys[by_key], old_hashes), len(by_key) - 1)]
            ids = new.columns[task.sequence]
            shown = new.column(task.sequence, new.starts[owners]).values
            columns[task.sequence] = ids._replace(values=np.concatenate([shown, ids.values]))
        return columns, hashes

    def resume(self, new: Sequences) -> tuple[Sequences, Ints, Floats]:
        """The kept rows followed by the `new`, then the rows that inherit a trace, and those traces."""
        task, kept = new.task, int(self.lengths.sum())
        if (finished := _among(new.keys, self.closed)).any():
            raise ValueError(
                f"There are rows after the end: {new.place(new.starts[np.argmax(finished)])} belongs to a "
                "sequence that finished in an earlier call. Send each row once"
            )
        stops = self.stops - 1
        _, olds, news = np.intersect1d(self.keys, new.keys, return_indices=True)
        before, after = self.columns[task.time].take(stops[olds]), new.column(task.time, new.starts[news])
        if (early := after.values < before.values).any():
            i = int(np.argmax(early))
            raise ValueError(
                f"{new.place(new.starts[news[i]])} comes before its {task.time} {before.shown(i)}, which an "
                "earlier call has had. Send each row once and in order. Only a sequence's last row may be "
                "sent again"
            )
        columns, hashes = self.before(new, np.arange(kept))
        resent = after.values == before.values
        again, replaced = new.starts[news[resent]], stops[olds[resent]]
        again = kept + (again if new.order is None else new.order[again])
        for name, column in columns.items():
            _fill(column, replaced, again, keep=name != task.column or isinstance(task.target, Reward))
        rest = np.delete(np.arange(kept + len(new)), again)
        columns = {name: column.take(rest) for name, column in columns.items()}
        # Rows that are waiting may belong to sequences with no new row, whose ids are not known.
        sequences = Sequences.sort(task, columns, hashes=None if self.learned else hashes[rest])
        places = sequences.unsorted(np.arange(len(sequences)))
        if self.learned:
            sequences = replace(sequences, spent=np.delete(places[:kept], stops))
        ordered = np.argsort(places[stops])
        return sequences, places[stops][ordered], self.carries[:, ordered]


def _fill(column: Column, old: Ints, new: Ints, keep: bool) -> None:
    """A row that is sent again takes the place of the old, but for what it leaves empty."""
    given = column.take(new).given() | (not keep)
    column.values[old[given]] = column.values[new[given]]


def _among(keys: Array, ordered: Array) -> Bools:
    if not len(ordered):
        return np.zeros(len(keys), bool)
    return np.asarray(ordered[np.minimum(np.searchsorted(ordered, keys), len(ordered) - 1)] == keys)


@dataclass(frozen=True)
class PredictorMemory:
    """A night's work depends on that night's rows, and not on how many sequences came before."""

    batches: list[Tails]
    """Oldest first, each at least twice the size of the next. A later one overrides an earlier one."""
    settled: Floats | None = None
    """The system of all the steps that are known. None if only the rows were kept, for their lags."""
    opened: Floats | None = None
    """The part that comes from open ends, which changes when they go on. None if it has yet to be made."""

    def tails_of(self, keys: Array) -> Tails:
        """What is kept of the sequences with these hashes."""
        parts, keys = [], np.sort(keys)
        for batch in reversed(self.batches):
            is_open, is_closed = _among(keys, batch.keys), _among(keys, batch.closed)
            found = batch.take(np.searchsorted(batch.keys, keys[is_open]))
            parts.append(replace(found, closed=keys[is_closed]))
            keys = keys[~is_open & ~is_closed]
        return Tails.join(parts)

    def with_batch(self, tails: Tails) -> "PredictorMemory":
        batches = [*self.batches, tails]
        while len(batches) > 1 and len(batches[-2]) < 2 * len(batches[-1]):
            batches[-2:] = [_merged(*batches[-2:])]
        return replace(self, batches=batches)

    def compacted(self) -> "PredictorMemory":
        """As one batch, which holds no row that has been overridden."""
        merged = self.batches[-1]
        for older in reversed(self.batches[:-1]):
            merged = _merged(older, merged)
        return replace(self, batches=[merged])


def _merged(older: Tails, newer: Tails) -> Tails:
    overridden = _among(older.keys, newer.keys) | _among(older.keys, newer.closed)
    return Tails.join([older.take(np.flatnonzero(~overridden)), newer])
