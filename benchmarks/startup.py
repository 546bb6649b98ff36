"""Whole commands, each from a fresh process: with an empty kernel cache, and then with a full one."""

import os
import shlex
import subprocess
import sys
import tempfile

from harness import duration, seconds

COMMANDS = [
    "--version",
    "solve Taxi-v4",
    "learn Taxi-v4 --save taxi.td",
    "evaluate taxi.td",
    "learn Taxi-v4 --algorithm sarsa --episodes 20000",
    "learn CartPole-v1 --seed 0",
    "sweep Taxi-v4 --algorithm sarsa,q-learning --alpha 0.1,0.5 --seeds 100 --episodes 500",
    "fit --example weather",
    "fit --example tickets",
]


def timed(arguments, folder, cache):
    variables = os.environ | {"NUMBA_CACHE_DIR": cache}
    options = {"cwd": folder, "env": variables, "check": True, "capture_output": True}
    return seconds(lambda: subprocess.run([sys.executable, *arguments], **options))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        importing = min(timed(["-c", "import tdkit"], folder, folder) for _ in range(3))
        print(f'| `python -c "import tdkit"` | | {duration(importing)} |')
        for line in COMMANDS:
            cache, arguments = tempfile.mkdtemp(dir=folder), ["-m", "tdkit", *shlex.split(line)]
            first, *later = (timed(arguments, folder, cache) for _ in range(3))
            print(f"| `tdkit {line}` | {duration(first)} | {duration(min(later))} |", flush=True)
