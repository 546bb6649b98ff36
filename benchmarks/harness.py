"""Timing helpers. Import this first: it confines the process to one core and one thread."""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor

for _name in ("OMP", "OPENBLAS", "MKL"):
    os.environ[f"{_name}_NUM_THREADS"] = "1"
os.environ["JAX_PLATFORMS"] = "cpu"
XLA_FLAGS = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
os.environ["XLA_FLAGS"] = XLA_FLAGS

CORES = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()


def use_cores(count):
    if CORES:
        os.sched_setaffinity(0, sorted(CORES)[-count:])


use_cores(1)


# On a busy machine, BENCHMARK_CLOCK=process_time leaves out the time spent waiting for the core.
clock = getattr(time, os.environ.get("BENCHMARK_CLOCK", "perf_counter"))


def seconds(run):
    start = clock()
    run()
    return clock() - start


def best(run, repeats=5):
    """The shortest time of `repeats` calls, after one that warms up."""
    run()
    return min(seconds(run) for _ in range(repeats))


def race(*runs, repeats=5):
    """Each one's shortest time. They take turns, so that a noisy spell hits them all."""
    rounds = [[seconds(run) for run in runs] for _ in range(repeats + 1)]
    return [min(times) for times in zip(*rounds[1:], strict=True)]


def repeated(run, calls):
    """For a job so short that, after a peer's turn, one call would mostly wait for its code to be loaded."""
    return lambda: [run() for _ in range(calls)]


def fused(make, *arguments):
    """The best time of the JAX job `make(*arguments)`, with XLA free to compile a whole scan as one kernel.

    That is faster for some jobs and slower for others. XLA reads the flag once, so this takes a process.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_fused, make, arguments).result()


def _fused(make, arguments):
    fusing = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=2000000000"
    os.environ["XLA_FLAGS"] = f"{fusing} {XLA_FLAGS}"
    return best(make(*arguments), repeats=3)


def duration(time):
    unit, size = next(
        (pair for pair in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)) if time >= pair[1]), ("ns", 1e-9)
    )
    return f"{time / size:.3g} {unit}"


def row(job, ours, peer=None, theirs=None):
    """Print one line of a Markdown table. The ratio is how many times faster tdkit is."""
    against = "| |" if peer is None else f"{peer} | {duration(theirs)} | {theirs / ours:.2f}×"
    print(f"| {job} | {duration(ours)} | {against} |", flush=True)
