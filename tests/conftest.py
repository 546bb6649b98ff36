import gc
import shlex
import signal

import pytest

from tdkit.core.compiler import functions

# A shell's background jobs ignore Ctrl-C, and the tests that send it would wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Numba makes millions of objects. At the default of 700, a tenth of compiling is spent looking for cycles.
gc.set_threshold(50_000)


@pytest.fixture
def interpreted(monkeypatch):
    """Run kernels as Python. Compiling each of hundreds of combinations would take a second apiece."""
    monkeypatch.setattr(functions, "INTERPRETED", True)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run the `tdkit` command in a temporary folder. Returns its exit status, output and errors."""
    from tdkit.cli import main

    def command(line):
        with pytest.raises(SystemExit) as stopped:
            main(shlex.split(line) if isinstance(line, str) else line)
        return stopped.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    return command
