"""What the package defines, for tests that must cover all of it."""

import importlib
import pkgutil
from functools import cache

import tdkit
from tdkit.core.compiler import Part


@cache
def modules():
    names = [found.name for found in pkgutil.walk_packages(tdkit.__path__, "tdkit.")]
    return [importlib.import_module(name) for name in names if name != "tdkit.__main__"]


def parts():
    """Every class of part."""
    return [
        value
        for module in modules()
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, Part) and value.__module__ == module.__name__
        if value is not Part
    ]


def lineage(cls):
    """The names of a class and of its bases."""
    return {base.__name__ for base in cls.__mro__}
