"""Each test runs a copy of the package in fresh processes, with a cache of its own."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import inventory
import pytest

import tdkit as td
from tdkit.core.compiler import Part, cache, functions
from tdkit.engine.loop import interact
from tdkit.engine.view import NoTruth

DRAW = "from tdkit.core.random import Random; print(Random(1).uniform())"


@pytest.fixture
def package(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(td.__file__).parent, tmp_path / "site" / "tdkit", ignore=ignored)


def start(package, script=DRAW):
    variables = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA")}
    variables |= {"PYTHONPATH": str(package.parent), "XDG_CACHE_HOME": str(package.parents[1] / "home")}
    return subprocess.Popen([sys.executable, "-c", script], env=variables, stdout=subprocess.PIPE, text=True)


def finish(process):
    output, _ = process.communicate()
    assert process.returncode == 0
    return output.strip()


def test_processes_that_race_on_a_cold_cache_agree_and_a_damaged_one_heals(package):
    answers = {finish(process) for process in [start(package) for _ in range(3)]}
    (stored,) = (package / "__pycache__" / "kernels").iterdir()
    written = stored.stat().st_mtime_ns
    assert {finish(start(package))} == answers
    assert stored.stat().st_mtime_ns == written
    stored.write_bytes(stored.read_bytes()[:-100])
    assert {finish(start(package))} == answers


def test_editing_a_callee_in_another_file_recompiles_its_callers(package):
    (package / "callee.py").write_text("from tdkit.core.compiler import inline\n@inline\ndef f(): return 1\n")
    caller = (
        "from tdkit.core.compiler import kernel\nfrom tdkit.callee import f\n@kernel\ndef g(): return f()\n"
    )
    (package / "caller.py").write_text(caller)
    script = "from tdkit.caller import g; print(g())"
    assert finish(start(package, script)) == "1"
    (package / "callee.py").write_text((package / "callee.py").read_text().replace("1", "22"))
    assert finish(start(package, script)) == "22"


@pytest.mark.parametrize("folder", cache.UNREACHED)
def test_folders_left_out_of_the_cache_key_hold_no_compiled_code(folder):
    """An edit to it would go unnoticed, and the stale kernel would run."""
    package = "tdkit." + folder.replace("/", ".") + "."
    inside = [module for module in inventory.modules() if f"{module.__name__}.".startswith(package)]
    compiled = [
        f"{module.__name__}.{name}"
        for module in inside
        for name, value in vars(module).items()
        if isinstance(value, functions.Inline) or (isinstance(value, type) and issubclass(value, Part))
        if value.__module__ == module.__name__
    ]
    assert inside
    assert compiled == []


def test_a_read_only_install_caches_in_the_home_folder(package):
    (package / "__pycache__").touch()  # permissions would not stop root, but a file in the way does
    assert 0 < float(finish(start(package))) < 1
    assert len(list((package.parents[1] / "home" / "tdkit").iterdir())) == 1


def test_the_loop_counts_no_references_and_calls_nothing():
    from tdkit.core.compiler import lowering

    driver = td.Sarsa("CliffWalking-v1").feeder.driver
    arguments = driver.agent, driver.world, driver.journal, NoTruth(), 0, 0
    result = lowering.compile_entry(interact.function, tuple(map(functions.describe, arguments)))
    code = result.library.get_llvm_str()
    body = re.search(rf"define [^\n]*@{result.fndesc.mangled_name}\(.*?\n}}", code, re.DOTALL)[0]
    assert "store" in body
    assert not re.findall(r"call [^\n]*@(?!llvm\.|exp\b)", body)


def test_importing_loads_nothing_heavy():
    script = """
import sys, tdkit
tdkit.Sarsa("Taxi-v4")
import tdkit.cli
print({"numba", "scipy", "pandas", "torch", "matplotlib", "sklearn", "duckdb"} & {*sys.modules})
"""
    assert finish(start(Path(td.__file__).parent, script)) == "set()"
