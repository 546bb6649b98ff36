"""From the text of a flag to a Python value. Nothing is evaluated."""

import ast
import inspect
import re
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, TypeVar

import typer

from tdkit import features, schedules
from tdkit.core import checks
from tdkit.core.options import Option
from tdkit.envs.making import make
from tdkit.methods import learners

F = TypeVar("F", bound=Callable[..., Any])

Env = Annotated[str, typer.Argument(help="A Gymnasium id, such as Taxi-v4. `tdkit list` shows them.")]
EnvOptions = Annotated[
    list[str] | None,
    typer.Option("--env-option", metavar="KEY=VALUE", help="Passed to the environment. Repeat it for more."),
]

_WORDS = {"true": True, "false": False, "yes": True, "no": False, "none": None, "null": None}
_MAKERS = {name.lower(): getattr(home, name) for home in (features, schedules) for name in home.__all__}
del _MAKERS["features"]
_LONGEST = 100_000  # characters in a value
_MOST_NAMED = 3  # learners that a flag's help lists; one that more of them share is general


def value(text: str) -> Any:
    """A number, true or false, a list, something like `tiles(8, size=4096)` or `fourier:3`, or else text."""
    if len(text) > _LONGEST:
        raise ValueError(f"A value may have {_LONGEST:,} characters, and this one has {len(text):,}")
    source = re.sub(
        r"^\s*([A-Za-z_-]+):(.*)", lambda m: f"{m[1]}({m[2]})" if _key(m[1]) in _MAKERS else m[0], text
    )
    source = re.sub(r"^([A-Za-z]+)-(?=[A-Za-z]+(\(|$))", r"\1", source.strip())  # visit-count, one-hot
    try:
        tree = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return text
    try:
        return _literal(tree)
    except _NotLiteralError:
        return text


class _NotLiteralError(Exception):
    pass


def _key(name: str) -> str:
    return re.sub("[-_]", "", name.lower())


def _literal(node: ast.expr, nested: bool = False) -> Any:
    """The value that parsed text spells. Inside brackets, a bare word is text."""
    match node:
        case ast.Name(id=name) if name.lower() in _WORDS:
            return _WORDS[name.lower()]
        case ast.Name(id=name) if _key(name) in _MAKERS:
            return _made(name, [], {})
        case ast.Name(id=name) if nested:
            return name
        case ast.Call(func=ast.Name(id=name), args=args, keywords=keywords):
            named = {str(keyword.arg): _literal(keyword.value, True) for keyword in keywords}
            return _made(name, [_literal(arg, True) for arg in args], named)
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_literal(item, True) for item in items]
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError, RecursionError):
        raise _NotLiteralError from None


def _made(name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
    """The features or schedule of this name, with these arguments."""
    maker = _MAKERS[checks.choice("A kind of features or schedule", _key(name), _MAKERS)]
    try:
        inspect.signature(maker).bind(*args, **keywords)
    except TypeError as error:
        takes = ", ".join(inspect.signature(maker).parameters)
        raise ValueError(f"{name}({takes}): {error}") from None
    return maker(*args, **keywords)


def values(text: str) -> list[Any]:
    """Several values, separated by the commas that are outside brackets."""
    pieces, depth = [""], 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        if character == "," and depth == 0:
            pieces.append("")
        else:
            pieces[-1] += character
    return [value(piece.strip()) for piece in pieces]


def env_options(pairs: list[str] | None) -> dict[str, Any]:
    """The `--env-option key=value` flags as a dict."""
    options = {}
    for pair in pairs or []:
        key, equals, given = pair.partition("=")
        if not (equals and key.strip()):
            raise ValueError(f"--env-option takes key=value, such as is_slippery=false, not {pair!r}")
        options[key.strip().replace("-", "_")] = value(given)
    return options


def environment(id: str, pairs: list[str] | None, max_episode_steps: int | None = None) -> Any:
    """The id itself or, with options, a function that makes its environment."""
    options = env_options(pairs)
    if max_episode_steps is not None:
        checks.integer("max_episode_steps", max_episode_steps, 1)
    return partial(make, id, **{"max_episode_steps": max_episode_steps} | options) if options else id


def with_learner_flags(*left_out: str) -> Callable[[F], F]:
    """Give a command's `**flags` one flag for each option of any learner: text, or None if not given."""

    def add(command: F) -> F:
        declared = {name: option for cls in learners().values() for name, option in cls.declared.items()}
        *own, _ = inspect.signature(command).parameters.values()
        own += [_flag(name, option) for name, option in declared.items() if name not in left_out]
        vars(command)["__signature__"] = inspect.Signature(own)
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in own}
        return command

    return add


def _flag(name: str, option: Option) -> inspect.Parameter:
    """The parameter from which Typer makes the flag for a learner's option."""
    users = [key for key, cls in learners().items() if name in cls.declared]
    help = f"{option.help} ({', '.join(users)})" if len(users) <= _MOST_NAMED else option.help
    dashed = name.replace("_", "-")
    annotation: Any
    if isinstance(option.default, bool):
        switch = typer.Option(f"--{dashed}/--no-{dashed}", help=help, show_default=False)
        annotation = Annotated[bool | None, switch]
    else:
        annotation = Annotated[
            str | None, typer.Option(f"--{dashed}", help=help, metavar="VALUE", show_default=False)
        ]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def learner_options(flags: dict[str, Any]) -> dict[str, Any]:
    """The values of the flags that were given."""
    given = {name: flag for name, flag in flags.items() if flag is not None}
    return {name: value(flag) if isinstance(flag, str) else flag for name, flag in given.items()}
