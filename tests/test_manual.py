"""Every example in the manual and in the docstrings runs, and shows what it says."""

import doctest
import re
from importlib import import_module
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import tdkit as td

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PACKAGE = Path(td.__file__).parent
MODULES = sorted(
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
    for path in PACKAGE.rglob("*.py")
    if ">>> " in path.read_text(encoding="utf-8")
)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_a_page_runs_and_its_links_lead_somewhere(page, tmp_path, monkeypatch, capsys):
    text = page.read_text(encoding="utf-8")
    prose = re.sub(r"```.*?```|`.*?`", "", text, flags=re.DOTALL)
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
        assert (page.parent / link).exists()
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for kind, block in re.findall(r"^```(python|output)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if kind == "python":
            capsys.readouterr()
            exec(compile(block, page.name, "exec"), names)
        else:
            assert capsys.readouterr().out == block


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples(name):
    names = {"td": td, "np": np, "gymnasium": gymnasium}
    failed, tried = doctest.testmod(import_module(name), extraglobs=names)
    assert (failed, tried > 0) == (0, True)
