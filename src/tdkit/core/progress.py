"""Long work: a progress bar, and chunks short enough for Ctrl-C."""

import sys
import time
from collections import deque
from collections.abc import Iterator
from typing import Any, Self

PATIENCE = 1.0  # seconds until the bar shows
CHUNK = 0.03  # seconds
_RECENT = 100  # episodes, whose mean return the bar shows


class Progress:
    """Shown on standard error if that is a terminal, once work proves slow.

    Use as `with Progress("Learning", total) as bar: ... bar.update(done)`.
    """

    def __init__(
        self, label: str, total: float | None, enabled: bool = True, *, by_episodes: bool = False
    ) -> None:
        self._label, self._total, self._by_episodes = label, total, by_episodes
        self._done = 0
        self._recent: deque[float] = deque(maxlen=_RECENT)
        self._due = time.monotonic() + PATIENCE if enabled else None
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def update(self, done: float) -> None:
        if self._due is not None and time.monotonic() >= self._due:
            self._due = None
            if sys.stderr is not None and sys.stderr.isatty():
                self._open()
        if self._bar is not None:
            self._bar.update(self._bar.task_ids[0], completed=done)

    def advance(self, steps: int, returns: Any) -> None:
        """For learning: count some more steps, and the returns of the episodes that ended in them."""
        self._done += len(returns) if self._by_episodes else steps
        self.update(self._done)
        if self._bar is not None:
            self._recent.extend(returns[-_RECENT:])
            facts = [self._label] if self._total else [self._label, f"{self._done:,} steps"]
            if self._recent:
                facts.append(f"recent return {sum(self._recent) / len(self._recent):.4g}")
            self._bar.update(self._bar.task_ids[0], description=", ".join(facts))

    def _open(self) -> None:
        from rich import console, markup, progress

        self._bar = progress.Progress(
            console=console.Console(stderr=True), transient=True, redirect_stdout=False
        )
        self._bar.add_task(markup.escape(self._label), total=self._total)
        self._bar.start()

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()


class Pace:
    """How much work to give a kernel, which Ctrl-C cannot interrupt, so that it returns within a `CHUNK`."""

    def __init__(self) -> None:
        self.size = 16

    def took(self, done: int, seconds: float) -> None:
        if done >= self.size or seconds > CHUNK:
            self.size = max(1, int(min(done * CHUNK / (seconds + 1e-7), 32 * self.size)))


def spans(total: int) -> Iterator[slice]:
    """Slices that cover `total` rows, sized by how long the caller spends on each."""
    pace, start = Pace(), 0
    while start < total:
        began, stop = time.perf_counter(), min(start + pace.size, total)
        yield slice(start, stop)
        pace.took(stop - start, time.perf_counter() - began)
        start = stop
