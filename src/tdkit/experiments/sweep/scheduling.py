"""Hands out runs in batches of a steady duration, and collects them as they finish."""

import math
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from tdkit.experiments.results.scoring import Block
from tdkit.experiments.sweep import pools
from tdkit.experiments.sweep.worker import Piece, Runner

_CELLS = 2**20  # the most numbers in one batch's curves, which bounds the memory in flight
_FASTEST_GROWTH = 200  # of a batch's size, since a very short time says little about the next
_POLL_SECONDS = 0.1  # between chances to write runs and to move the progress bar

Receiver = Callable[[list[Block], float], None]
"""Takes finished runs, and the seconds that may pass before it is next called."""


def run(
    runner: Runner, pieces: list[Piece], compiled: bool, workers: int | None, cluster: Any, receive: Receiver
) -> None:
    """Make the runs. Compiled ones release the GIL, so they share threads. Others need processes."""
    count = sum(len(piece.seeds) for piece in pieces)
    local = min(workers or pools.cores(), count)
    if not count or (cluster is None and local == 1):
        return _here(runner, pieces, receive)
    if cluster is None and compiled:
        pool = pools.threads(runner, local)
    else:
        try:
            pools.check_sendable(runner, pieces)
        except ValueError:
            if workers or cluster is not None:
                raise
            return _here(runner, pieces, receive)  # nobody asked for processes
        pool = pools.processes(runner, local) if cluster is None else pools.dask(runner, cluster)
    running: dict[Future[pools.Done], list[Piece]] = {}
    try:
        with pool as opened:
            return _share(opened, Queue(pieces, _CELLS // runner.scoring.points), running, receive)
    except KeyboardInterrupt:
        for future in running:
            if future.done() and not future.cancelled() and not future.exception():
                receive(future.result().blocks, 0.0)
        raise


def _here(runner: Runner, pieces: list[Piece], receive: Receiver) -> None:
    """Make the runs one after another, in this thread."""
    most = max(_CELLS // runner.scoring.points, 1)
    cut = [
        piece._replace(seeds=piece.seeds[first : first + most])
        for piece in pieces
        for first in range(0, len(piece.seeds), most)
    ]
    began = time.perf_counter()
    for block in runner.work(cut, math.inf):
        receive([block], time.perf_counter() - began)
        began = time.perf_counter()


class Queue:
    """The runs that are still to be handed out, in order."""

    def __init__(self, pieces: list[Piece], most: int) -> None:
        self.pieces, self.most = deque(piece for piece in pieces if len(piece.seeds)), max(most, 1)
        self.count = sum(len(piece.seeds) for piece in pieces)

    def take(self, count: float) -> list[Piece]:
        """Remove about `count` runs. A setting is split only if need be: each part needs a learner made."""
        batch: list[Piece] = []
        wanted = left = min(max(int(count), 1), self.most)
        while self.pieces and left > 0:
            piece = self.pieces[0]
            if len(piece.seeds) <= left + wanted // 3:
                batch.append(self.pieces.popleft())
            elif left > wanted // 2:
                self.pieces[0] = piece._replace(seeds=piece.seeds[left:])
                batch.append(piece._replace(seeds=piece.seeds[:left]))
            else:
                break
            left -= len(batch[-1].seeds)
        self.count -= wanted - left
        return batch

    def put_back(self, batch: list[Piece], done: int) -> None:
        """Return a batch to the front of the queue, less its first `done` runs."""
        rest = []
        for piece in batch:
            if done < len(piece.seeds):
                rest.append(piece._replace(seeds=piece.seeds[done:]))
            done = max(done - len(piece.seeds), 0)
        self.pieces.extendleft(reversed(rest))
        self.count += sum(len(piece.seeds) for piece in rest)


def _share(
    pool: pools.Pool, queue: Queue, running: dict[Future[pools.Done], list[Piece]], receive: Receiver
) -> None:
    """Keep the pool busy until the queue is empty. `running` holds the batches that are under way."""
    size = 1.0  # the runs that fill a batch's time, going by the latest
    while queue.count or running:
        slots = pool.slots()
        # A second batch waits for each worker, unless runs are so long that it might hold up the finish.
        while queue.count and len(running) < (2 * slots if size > 1 or queue.count > 4 * slots else slots):
            # Batches shrink toward the end, so that the workers finish together.
            batch = queue.take(min(size, max(queue.count / (2 * slots), size / 32)))
            running[pool.submit(batch)] = batch
        finished: list[Block] = []
        for future in wait(running, _POLL_SECONDS, FIRST_COMPLETED).done:
            blocks, seconds = future.result()
            count = sum(len(block.seeds) for block in blocks)
            queue.put_back(running.pop(future), count)
            fitting = count * min(pool.seconds / max(seconds, 1e-9), _FASTEST_GROWTH)
            size = fitting if seconds > pool.seconds else max(size, fitting)
            finished += blocks
        receive(finished, 0.0)
