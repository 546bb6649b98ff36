"""Where batches of runs are made: in threads, in processes or on a Dask cluster."""

import copyreg
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from tdkit.core import checks
from tdkit.core.compiler.functions import Inline, Kernel
from tdkit.experiments.results.scoring import Block
from tdkit.experiments.sweep.worker import Piece, Runner

LONGEST = 1.0  # seconds after which a worker reports, if its batch proves slower than was thought


class Done(NamedTuple):
    """A batch's runs, and the seconds that they took."""

    blocks: list[Block]
    seconds: float


class Pool(NamedTuple):
    """Workers of any kind."""

    submit: Callable[[list[Piece]], Future[Done]]
    slots: Callable[[], int]
    """Gives the number of batches that can run at once."""
    seconds: float
    """How long a batch should take, for its cost to dwarf that of sending it."""


def _reduce(inline: Any) -> Any:
    """A worker cannot import the user's script, so a compiled function from there is sent whole."""
    importable = inline.__module__ != "__main__" and "<locals>" not in inline.__qualname__
    return inline.__reduce__() if importable else (type(inline), (inline.function,))


copyreg.pickle(Inline, _reduce)
copyreg.pickle(Kernel, _reduce)


def work(runner: Runner, pieces: list[Piece], stop: threading.Event | None = None) -> Done:
    """Make one batch of runs. This is what a worker calls."""
    began = time.perf_counter()
    blocks = list(runner.work(pieces, LONGEST, stop))
    return Done(blocks, time.perf_counter() - began)


def cores() -> int:
    """How many cores this process may use, allowing for a container's limits."""
    from joblib import cpu_count

    return int(cpu_count())


def check_sendable(runner: Runner, pieces: list[Piece]) -> None:
    """Raise ValueError unless the sweep can be pickled for another process."""
    from joblib.externals.loky.backend.reduction import dumps

    try:
        dumps([runner, [piece.setting for piece in pieces]])
    except Exception as error:
        raise ValueError(
            f"The environment or an option cannot be sent to another process ({error}). Pass a function that "
            "makes the environment, or use workers=1."
        ) from None


@contextmanager
def threads(runner: Runner, workers: int) -> Iterator[Pool]:
    """A pool of threads, which stop within moments when the block is left."""
    stop = threading.Event()
    runner.compile()
    with ThreadPoolExecutor(workers, "tdkit") as executor:
        try:
            yield Pool(
                lambda pieces: executor.submit(work, runner, pieces, stop), lambda: workers, seconds=0.1
            )
        finally:
            stop.set()


@contextmanager
def processes(runner: Runner, workers: int) -> Iterator[Pool]:
    """A pool of processes, which are killed when the block is left."""
    from joblib.externals.loky import ProcessPoolExecutor

    single = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
    executor = ProcessPoolExecutor(workers, initializer=_serve, initargs=(os.getpid(),), env=single)
    try:
        yield Pool(lambda pieces: executor.submit(work, runner, pieces), lambda: workers, seconds=0.1)
    except BrokenExecutor as error:
        raise ChildProcessError(
            "A worker process died: it crashed, ran out of memory, or could not import the environment's "
            "module. workers=1 needs no processes."
        ) from error
    finally:
        executor.shutdown(kill_workers=True)


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


@contextmanager
def dask(runner: Runner, cluster: Any) -> Iterator[Pool]:
    """A pool on a Dask cluster. If a worker dies, Dask gives its batches to another."""
    try:
        import distributed
    except ImportError:
        raise ImportError('cluster= needs Dask. Install it with: pip install ".[cluster]"') from None
    with ExitStack() as stack:
        client = cluster
        if not isinstance(cluster, distributed.Client):
            if not (isinstance(cluster, str) or hasattr(cluster, "scheduler_address")):
                raise TypeError(
                    f"cluster must be a Dask client or a scheduler's address, not {checks.show.repr(cluster)}"
                )
            client = stack.enter_context(distributed.Client(cluster, timeout=10, set_as_default=False))
        shared = client.submit(
            _unwrap, _Sealed(runner), pure=False
        )  # unlike scattered data, it can be remade
        running: set[Any] = set()
        stack.callback(lambda: client.cancel([shared, *running]))

        def submit(pieces: list[Piece]) -> Future[Done]:
            ours: Future[Done] = Future()

            def relay(theirs: Any) -> None:
                try:
                    ours.set_result(theirs.result())
                except BaseException as error:
                    ours.set_exception(ChildProcessError(f"The cluster could not run a batch: {error!r}"))
                running.discard(theirs)

            theirs = client.submit(_work_remotely, shared, _Sealed(pieces), pure=False)
            running.add(theirs)
            theirs.add_done_callback(relay)
            return ours

        threads, recount_at = 1, 0.0

        def slots() -> int:
            nonlocal threads, recount_at
            if time.monotonic() > recount_at:  # workers come and go
                threads, recount_at = max(sum(client.nthreads().values()), 1), time.monotonic() + 1
            return threads

        yield Pool(submit, slots, seconds=0.3)


class _Sealed:
    """Keeps Dask from searching an argument for tasks."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _unwrap(wrapped: _Sealed) -> Any:
    return wrapped.content


def _work_remotely(runner: Runner, pieces: _Sealed) -> Done:
    return work(runner, pieces.content)
