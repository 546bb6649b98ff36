"""Many runs of one learner, which differ only in their seeds, without returning to Python between them."""

import time
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Final

import numpy as np

from tdkit.core.arrays import Bools, Floats, Ints
from tdkit.core.compiler import Part, kernel
from tdkit.core.compiler.parts import walk
from tdkit.core.compiler.snapshots import Snapshot, restore
from tdkit.core.errors import DivergenceError
from tdkit.core.origin import is_built_in
from tdkit.core.progress import CHUNK, Pace
from tdkit.engine.agent import CHOICES, DIVERGED, ENVIRONMENT, NO_LIMIT, RULE, Agent
from tdkit.engine.loop import Journal, World, interact
from tdkit.engine.view import NoTruth
from tdkit.experience.driver import NO_TRUTH
from tdkit.experiments.results.runs import Budget, Runs
from tdkit.learners.learner import Learner
from tdkit.learners.method import Method
from tdkit.learners.watching.greedy import GreedyReturn

_ROWS = 2**16  # episodes that the journal holds at first


class Series(Part):
    """The runs to make, and how far they have got."""

    seeds: Ints
    copies: Ints  # a snapshot's blocks of memory, which put the learner back
    steps: Final[int]
    episodes: Final[int]
    stretch: Final[int]
    singly: Final[bool]  # return after each run, so that Python can look at what it learned
    ends: Ints
    taken: Ints
    diverged: Bools
    done: int = 0
    under_way: bool = False
    first: int = 0  # the journal's row for this run's first episode
    worked: int = 0  # steps in the latest call

    def begin(self, agent: Agent, world: World) -> None:
        """Put the learner back as it was made, and give it the next seed."""
        seed = self.seeds[self.done]
        restore(self.copies)
        world.random.seed(seed, ENVIRONMENT)
        agent.choices.seed(seed, CHOICES)
        agent.chance.seed(seed, RULE)
        self.under_way = True

    def end(self, row: int, steps: int, diverged: bool) -> None:
        """Record a run, whose episodes end before this row of the journal."""
        self.ends[self.done], self.taken[self.done], self.diverged[self.done] = row, steps, diverged
        self.done, self.first, self.under_way = self.done + 1, row, False


@kernel
def repeat(agent: Agent, world: World, journal: Journal, truth: NoTruth, series: Series, steps: int) -> int:
    """Carry on until the seeds, the journal or `steps` run out; or stop early with WAITING or FAULTY."""
    clock, series.worked = agent.clock, 0
    while series.done < len(series.seeds) and series.worked < steps:
        room = len(journal.returns) - journal.episodes
        if room == 0:
            break
        if not series.under_way:
            series.begin(agent, world)
        before, goal = clock.steps, series.first + series.episodes
        pause = min(series.steps, before - before % series.stretch + series.stretch)
        allowed = min(steps - series.worked, pause - before)
        status = interact(agent, world, journal, truth, allowed, min(goal - journal.episodes, room))
        series.worked += clock.steps - before
        if series.stretch != NO_LIMIT and clock.steps == pause > before:
            journal.note(agent, truth.error())
            agent.episode_return, agent.episode_length = 0.0, 0
        if status != 0 and status != DIVERGED:
            return status
        if status == DIVERGED or clock.steps == series.steps or journal.episodes == goal:
            series.end(journal.episodes, clock.steps, status == DIVERGED)
            if series.singly:
                break
    return 0


def repeatable(learner: Method, measured: bool) -> bool:
    """Can a `Repeater` stand in for `learn`? `measured` says whether there is a truth."""
    if not isinstance(learner, Learner) or type(learner).learn is not Learner.learn:
        return False
    if learner.options.get("network") is not None:  # its first weights are drawn from the seed
        return False
    agent, world = learner.feeder.agent, learner.feeder.world
    if not (isinstance(world, World) and agent.is_compilable() and world.is_compilable()):
        return False
    if measured and learner.refresher():
        return False
    # What a user's rule does in Python may be beyond a snapshot's reach.
    return agent.is_built_in() or all(
        is_built_in(part.attend) for _, part in walk(agent) if hasattr(part, "attend")
    )


class Repeater:
    """Takes over a new learner. Each run is, bit for bit, that of a new learner with the run's seed."""

    def __init__(self, learner: Learner, budget: Budget, truth: Any, greedy: bool = False) -> None:
        self.learner, self.greedy = learner, greedy
        feeder = learner.feeder
        assert isinstance(feeder.world, World)
        self.budget, self.feeder, self.agent, self.world = budget, feeder, feeder.agent, feeder.world
        self.truth = NO_TRUTH if truth is None else learner.against(truth)
        feeder.open_driven()
        self.agent.masked = learner.problem.masked
        self.pace = Pace()

    @cached_property
    def _snapshot(self) -> Snapshot:
        return Snapshot(self.agent, self.world)

    def _series(self, seeds: Ints, copies: Ints) -> Series:
        return Series(
            seeds=np.array(seeds),
            copies=copies,
            steps=self.budget.steps or NO_LIMIT,
            episodes=self.budget.episodes or NO_LIMIT,
            stretch=self.budget.stretch or NO_LIMIT,
            singly=self.greedy,
            ends=np.zeros(len(seeds), np.int64),
            taken=np.zeros(len(seeds), np.int64),
            diverged=np.zeros(len(seeds), bool),
        )

    def compile(self) -> None:
        """Compile the loop, by running it for no steps."""
        series = self._series(np.zeros(0, np.int64), np.zeros((0, 3), np.int64))
        repeat(self.agent, self.world, Journal.sized(0), self.truth, series, 0)

    def runs(self, seeds: Ints) -> Iterator[Runs]:
        """Yields the runs that have finished, if any, many times a second. Their arrays are then reused.

        If a run fails, those before it are yielded first, and the repeater must not be used again.
        """
        rows = min(_ROWS, len(seeds) * (self.budget.episodes or self.budget.steps or 1))
        journal, series, given = Journal.sized(rows), self._series(seeds, self._snapshot.copies), 0
        greedy = np.full(len(seeds), np.nan)
        while given < len(seeds):
            failure = None
            try:
                self._advance(journal, series, greedy)
            except Exception as error:
                failure = error
            last, new = series.first, slice(given, series.done)
            yield Runs(
                returns=journal.returns[:last],
                lengths=journal.lengths[:last],
                errors=journal.errors[:last],
                ends=series.ends[new],
                steps=series.taken[new],
                diverged=series.diverged[new],
                greedy=greedy[new] if self.greedy else None,
            )
            if failure:
                raise failure
            given, series.first = series.done, 0
            journal = _from_row(journal, last) if given < len(seeds) else journal

    def _advance(self, journal: Journal, series: Series, greedy: Floats) -> None:
        agent, due = self.agent, time.perf_counter() + CHUNK / 2
        while series.done < len(series.seeds) and journal.episodes < len(journal.returns):
            if (began := time.perf_counter()) > due:
                return
            run = series.done
            status = repeat(agent, self.world, journal, self.truth, series, self.pace.size)
            self.pace.took(series.worked, time.perf_counter() - began)
            if self.greedy and series.done > run and not series.diverged[run]:
                greedy[run] = GreedyReturn(self.learner, int(series.seeds[run])).measure().mean
            if status:
                self.feeder.driver.respond(status)
                self._snapshot.follow()
            elif self.budget.episodes:
                self.feeder.driver.give_up_if_endless()


def _from_row(journal: Journal, first: int) -> Journal:
    """Move the episodes of the run under way to the front: of a larger journal, if they fill this one."""
    count = journal.episodes - first
    moved = Journal.sized(2 * count) if count == len(journal.returns) else journal
    if first or moved is not journal:
        for name in ("returns", "lengths", "errors"):
            getattr(moved, name)[:count] = getattr(journal, name)[first : first + count]
    moved.episodes = count
    return moved


def alone(learner: Any, budget: Budget, truth: Any, greedy: bool = False) -> Runs:
    """One run of any method, through its own `learn`."""
    options = {"progress": False} | ({} if truth is None else {"truth": truth})
    try:
        if budget.stretch:
            returns, lengths, errors = _stretches(learner, budget.steps or 0, budget.stretch, truth)
        else:
            history = learner.learn(episodes=budget.episodes, steps=budget.steps, **options)
            returns, lengths, errors = history.returns, history.lengths, history.errors
        steps, diverged = budget.steps or lengths.sum(), False
    except DivergenceError:
        returns, lengths, errors = np.zeros(0), np.zeros(0, np.int64), np.zeros(0)
        steps, diverged = getattr(learner, "total_steps", 0), True
    return Runs(
        returns,
        lengths,
        errors,
        ends=np.array([len(returns)]),
        steps=np.array([steps]),
        diverged=np.array([diverged]),
        greedy=np.array([GreedyReturn(learner).measure().mean]) if greedy and not diverged else None,
    )


def _stretches(learner: Learner, steps: int, stretch: int, truth: Any) -> tuple[Floats, Ints, Floats]:
    """The return, length and error of each stretch of steps, in a task that never ends."""
    lengths = np.diff(np.arange(0, steps, stretch), append=steps)
    returns, errors = np.zeros(len(lengths)), np.zeros(len(lengths))
    exact, refresh = NO_TRUTH if truth is None else learner.against(truth), learner.refresher()
    for row, length in enumerate(lengths):
        learner.learn(steps=length, progress=False)
        if refresh and truth is not None:
            refresh()
        returns[row], errors[row] = learner.feeder.agent.episode_return, exact.error()
        learner.feeder.agent.episode_return = 0.0
    return returns, lengths, errors
