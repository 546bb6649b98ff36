"""A Griffe extension, which makes the reference show what `help()` does."""

import inspect
import re

import griffe

import tdkit

EXAMPLE = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)


class AsInHelp(griffe.Extension):
    def on_package(self, *, pkg, **_):
        configured = _configured()
        for member in _everything_in(pkg):
            if member.path in configured:
                _show_options(member, configured[member.path])
            if member.docstring:
                member.docstring.value = EXAMPLE.sub(r"```pycon\n\g<0>\n```", member.docstring.value)


def _everything_in(parent):
    for member in parent.members.values():
        if not member.is_alias:
            yield member
            yield from _everything_in(member)


def _configured():
    """The public classes that have options, and their bases, by path."""
    public = [getattr(tdkit, name) for name in tdkit.__all__]
    bases = {base for each in public if inspect.isclass(each) for base in each.__mro__}
    return {f"{cls.__module__}.{cls.__name__}": cls for cls in bases if getattr(cls, "declared", None)}


def _show_options(documented, cls):
    """Options are gathered when a class is made, so they cannot be read from its source."""
    text = inspect.getdoc(cls).replace("\nOptions:\n", "\nArgs:\n")  # the heading that Griffe knows
    documented.docstring = griffe.Docstring(
        text, parent=documented, parser="google", parser_options={"warnings": False}
    )
    parameters = [griffe.Parameter("self")]
    for name, parameter in inspect.signature(cls).parameters.items():
        default = None if parameter.default is parameter.empty else repr(parameter.default)
        kind = griffe.ParameterKind[parameter.kind.name.lower()]
        parameters.append(griffe.Parameter(name, kind=kind, default=default))
    documented.set_member("__init__", griffe.Function("__init__", parameters=griffe.Parameters(*parameters)))
    for name in cls.declared:
        documented.members.pop(name, None)
