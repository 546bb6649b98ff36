"""One method a file. A new file's class joins the command line, sweeps and saving by itself."""

import pkgutil
import re
from functools import cache
from importlib import import_module

from tdkit.core import checks
from tdkit.learners.method import Method
from tdkit.learners.saving import Saveable


@cache
def classes() -> dict[str, type[Saveable]]:
    """Every class that a file of this folder lists in `__all__`, by its name."""
    modules = [import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)]
    return {name: getattr(module, name) for module in modules for name in getattr(module, "__all__", ())}


def learners() -> dict[str, type[Method]]:
    """Those that learn from an environment, by their names on the command line, such as "q-learning"."""
    return {flag_name(cls): cls for cls in classes().values() if issubclass(cls, Method)}


def flag_name(cls: type) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "-", cls.__name__).lower()


def find(name: str) -> type[Method]:
    """A learner by its name, whatever the case and the dashes."""
    known = learners()
    by_letters = {key.replace("-", ""): key for key in known}
    return known[checks.choice("algorithm", by_letters.get(re.sub("[-_ ]", "", name.lower()), name), known)]
