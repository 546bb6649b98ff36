"""Every public name is explained, by `help()` and in the reference."""

import inspect
import pydoc
import re
from functools import cached_property
from pathlib import Path

import tdkit as td
from tdkit.core.options import Configured

REFERENCE = Path(__file__).parents[1] / "docs" / "reference"


def public(module=td):
    """The classes and functions of `td`, and of the modules in it."""
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from public(value)
        elif value is not td.extend.Scratch:  # a type alias cannot carry a docstring
            yield name, value


def _own_docstring(value):
    """A class with options is given its base's text if it has none, which does not count."""
    bases = value.__mro__[1:] if inspect.isclass(value) else []
    openings = [(each.__doc__ or "").partition("\n")[0] for each in (value, *bases)]
    return openings[0] and openings[0] not in openings[1:]


def test_every_public_name_and_method_has_a_docstring():
    bare = [name for name, value in public() if not _own_docstring(value)]
    for name, cls in public():
        for base in cls.__mro__ if inspect.isclass(cls) else []:
            for attribute, member in vars(base).items():
                ours = base.__module__.startswith("tdkit") and not attribute.startswith("_")
                method = inspect.isfunction(member) or isinstance(member, classmethod | cached_property)
                # A part's fields are properties too, which the part's own docstring explains.
                reading = isinstance(member, property) and attribute not in getattr(base, "_names", ())
                if ours and (method or reading) and not inspect.getdoc(getattr(base, attribute)):
                    bare.append(f"{name}.{attribute}")
    assert bare == []


def test_help_explains_every_option():
    classes = [cls for _, cls in public() if inspect.isclass(cls) and issubclass(cls, Configured)]
    assert td.Sarsa in classes
    for cls in [*classes, td.TDPredictor]:
        text = pydoc.render_doc(cls, renderer=pydoc.plaintext)
        for name, parameter in inspect.signature(cls).parameters.items():
            if parameter.kind == parameter.KEYWORD_ONLY:
                assert re.search(rf"^ \|      {name}: \S", text, re.MULTILINE), f"{cls.__name__}.{name}"


def test_help_explains_the_options_of_a_users_class():
    class Bold(td.Sarsa):
        """Mine."""

        boldness: float = td.extend.option(default=1.0, help="How bold it is.")
        gamma: float = 0.5

    class Bolder(Bold):
        pass

    for cls in (Bold, Bolder):
        text = pydoc.render_doc(cls, renderer=pydoc.plaintext)
        assert "Mine." in text
        assert text.count("boldness: How bold it is.") == text.count("gamma: The discount.") == 1


def test_the_reference_has_every_public_name():
    pages = "".join(page.read_text(encoding="utf-8") for page in REFERENCE.glob("*.md"))
    listed = {path.rpartition(".")[2] for path in re.findall(r"^::: (\S+)", pages, re.MULTILINE)}
    assert {*td.__all__, *td.neural.__all__} - listed == {"neural"}
