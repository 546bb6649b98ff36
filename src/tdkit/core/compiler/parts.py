"""Parts: structs that Python and compiled code share, so that passing one costs a pointer."""

import ctypes
import struct
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any, ClassVar, NamedTuple, Self, TypeAlias, dataclass_transform

import numpy as np

from tdkit.core.arrays import Array
from tdkit.core.origin import is_built_in

Scratch: TypeAlias = Annotated[Array, "scratch"]
"""Annotates an array that holds nothing between calls, and so is not saved."""

_SCALARS = {"int": int, "float": float, "bool": bool}
_UNROLLED = 16
_LINE = 64  # bytes around each part, so that two threads' parts never share a cache line
_HEADER = object.__basicsize__
_word_at = ctypes.c_size_t.from_address


class Field(NamedTuple):
    name: str
    scalar: type | None
    final: bool  # compiled code may read it once and keep it in a register
    saved: bool


class Shape(NamedTuple):
    dtype: np.dtype[Any]
    dimensions: int
    contiguous: bool
    width: int | None  # the last dimension, if it is compiled in


_shape = cache(Shape)


class Layout:
    """A part's class with the types of its fields: all that compiled code depends on. One object each."""

    def __init__(self, cls: type["Part"], members: tuple[Any, ...]) -> None:
        self.cls, self.members = cls, members
        self.offsets: dict[str, int] = {}
        codes = ""
        for field, member in zip(cls._fields, members, strict=True):
            self.offsets[field.name] = len(codes)
            # An array is its address, and then its shape.
            codes += "d" if field.scalar is float else "q" * (1 + getattr(member, "dimensions", 0))
        self.pack = struct.Struct(f"{_LINE}x{codes}{_LINE}x").pack
        self.compilable: bool = all(getattr(member, "compilable", member is not object) for member in members)
        self.ours: bool = is_built_in(cls) and all(getattr(m, "ours", True) for m in members)

    def __repr__(self) -> str:
        return f"{self.cls.__module__}.{self.cls.__qualname__}{list(self.members)}"

    def __reduce__(self) -> tuple[Any, ...]:
        return _layout, (self.cls, self.members)


_layouts: dict[tuple[Any, ...], Layout] = {}


def _layout(cls: type["Part"], members: tuple[Any, ...]) -> Layout:
    return _layouts.get((cls, members)) or _layouts.setdefault((cls, members), Layout(cls, members))


def describe(value: Any) -> Any:
    """What compiled code sees: a Layout, an array's `Shape`, a scalar type or `object`."""
    if isinstance(value, np.ndarray):
        return _shape(value.dtype, value.ndim, value.flags.c_contiguous, None)
    if isinstance(value, Part):
        return value._layout
    if isinstance(value, bool | np.bool_):
        return bool
    if isinstance(value, int | np.integer):
        return int
    if isinstance(value, float):
        return float
    return type(value) if isinstance(value, np.floating | None) else object


@dataclass_transform(eq_default=False)
class Part:
    """Declare fields as in a dataclass. Methods and class constants can be used from compiled code.

    A field is an `int`, `float`, `bool`, C-ordered array or another part. Compiled code can assign to
    scalars and into arrays; Python can also replace an array or part with another of its type. Fields are
    state, which is saved, unless annotated `Final[...]` or `Scratch`. A part that holds any other object
    makes its kernels run as plain Python.
    """

    unrolled: ClassVar[tuple[str, ...]] = ()
    """Arrays whose last dimension, if small, is compiled in. Loops over it then cost nothing to set up."""
    growing: ClassVar[tuple[str, ...]] = ()
    """Arrays whose first dimension grows with use, and so may be saved at any length."""

    _fields: ClassVar[tuple[Field, ...]] = ()
    _names: ClassVar[dict[str, Field]] = {}
    _defaults: ClassVar[dict[str, Any]] = {}
    _layout: ClassVar[Layout]  # this and the next are set on each instance
    _address: ClassVar[int]

    def __init_subclass__(cls) -> None:
        bases = [base for base in reversed(cls.__bases__) if issubclass(base, Part)]
        fields = {field.name: field for base in bases for field in base._fields}
        cls._defaults = {name: value for base in bases for name, value in base._defaults.items()}
        for name, annotation in cls.__annotations__.items():
            text = annotation.__name__ if isinstance(annotation, type) else str(annotation)
            text = text.replace("typing.", "")
            if text.startswith("ClassVar"):
                continue
            final = text.startswith("Final[")
            scalar = _SCALARS.get(text[6:-1] if final else text)
            scratch = text == "Scratch" or annotation is Scratch
            fields[name] = Field(name, scalar, final, saved=not (final or scratch))
            if name in vars(cls):
                cls._defaults[name] = vars(cls)[name]
            if scalar:
                setattr(cls, name, _scalar_property(name, scalar))
        cls._fields = tuple(sorted(fields.values(), key=lambda field: field.name in cls._defaults))
        cls._names = {field.name: field for field in cls._fields}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        values = self._defaults | dict(zip(self._names, args, strict=False)) | kwargs
        if values.keys() != self._names.keys() or len(args) > len(self._names):
            raise TypeError(f"{type(self).__name__} takes the fields {', '.join(self._names)}")
        members, words, held = [], [], vars(self)
        for name, scalar, final, _ in self._fields:
            value = values[name]
            if scalar:
                members.append(scalar)
                words.append(scalar(value))
            else:
                if not final and isinstance(value, np.ndarray) and not value.flags.writeable:
                    value = np.array(value)  # joblib and Dask unpickle large arrays as read-only memory
                members.append(self._append_words(words, name, value))
                held[name] = value
        layout = _layout(type(self), tuple(members))
        memory = memoryview(bytearray(layout.pack(*words)))[_LINE:]
        start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        held.update(_layout=layout, _address=start, _ints=memory.cast("q"), _floats=memory.cast("d"))

    def _append_words(self, words: list[Any], name: str, value: Any) -> Any:
        """Append the words that stand for a field that is not a scalar, and describe it."""
        if not isinstance(value, np.ndarray):
            words.append(value._address if isinstance(value, Part) else 0)
            return describe(value)
        if not value.flags.c_contiguous:
            raise TypeError(f"{type(self).__name__}.{name} must be a C-ordered array")
        shape = value.shape
        words.append(address(value))
        words += shape
        width = shape[-1] if name in self.unrolled and shape[-1] <= _UNROLLED else None
        return _shape(value.dtype, len(shape), True, width)

    def _set(self, name: str, value: Any) -> None:
        if isinstance(getattr(type(self), name, None), property):
            return object.__setattr__(self, name, value)
        if name not in self._names:
            raise AttributeError(
                f"{type(self).__name__} has no field {name!r}. Declare it in the class body."
            )
        words: list[int] = []
        if self._append_words(words, name, value) != self._append_words([], name, vars(self)[name]):
            raise TypeError(f"{type(self).__name__}.{name} must keep its type")
        for place, word in enumerate(words, self._layout.offsets[name]):
            vars(self)["_ints"][place] = word
        vars(self)[name] = value
        return None

    def _values(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in self._fields}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self._values().values())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self._values().items())})"

    def replace(self, **changes: Any) -> Self:
        """A copy that shares this part's arrays and parts, with some fields changed."""
        return type(self)(**self._values() | changes)

    def is_compilable(self) -> bool:
        """Can kernels over this part be compiled? Not if it holds a Python object, such as a torch module."""
        return self._layout.compilable

    def is_built_in(self) -> bool:
        """Are this part and all that it holds of tdkit's own classes?"""
        return self._layout.ours

    def get_saved(self, name: str) -> Any:
        """A field of state, as it is saved. A part may leave out the unused rows of an array."""
        return getattr(self, name)

    def put_saved(self, name: str, value: Any) -> None:
        """Take back what `get_saved` gave."""
        setattr(self, name, value)

    def consistent(self) -> bool:
        """Is the state safe to run? A part that keeps indices overrides this, to guard against bad files."""
        return True


# Assigned here so that type checkers still refuse fields that do not exist.
Part.__setattr__ = Part._set  # type: ignore[method-assign, assignment]


def _scalar_property(name: str, scalar: type) -> property:
    view = "_floats" if scalar is float else "_ints"

    def read(part: Part) -> Any:
        return scalar(vars(part)[view][part._layout.offsets[name]])

    def write(part: Part, value: Any) -> None:
        vars(part)[view][part._layout.offsets[name]] = scalar(value)

    return property(read, write)


def address(array: Array) -> int:
    """NumPy's ABI puts it first after the object's header. Asking for it politely takes ten times as long."""
    return _word_at(id(array) + _HEADER).value


def walk(part: Part, path: str = "", seen: set[int] | None = None) -> Iterator[tuple[str, Part]]:
    """Each part that holds state, once, with the prefix of its fields' names, such as "rule.weights."."""
    seen = set() if seen is None else seen
    seen.add(id(part))
    yield path, part
    for field in part._fields:
        child = getattr(part, field.name)
        if field.saved and isinstance(child, Part) and id(child) not in seen:
            yield from walk(child, f"{path}{field.name}.", seen)
