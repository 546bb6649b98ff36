"""Argument checks. Each returns the value in plain form, or raises an error that names it."""

import difflib
import math
import numbers
import reprlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tdkit.core.arrays import Array, Bools, Floats

show = reprlib.Repr()
show.maxstring = show.maxother = 80


def number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, above: bool = False
) -> float:
    """A finite number from `low` to `high`; with `above`, `low` itself is excluded."""
    value = value[()] if isinstance(value, np.ndarray) else value
    if isinstance(value, bool | np.bool_) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {show.repr(value)}")
    result = math.inf if isinstance(value, int) and value.bit_length() > 1023 else float(value)
    if not (math.isfinite(result) and low <= result <= high) or (above and result == low):
        raise ValueError(f"{name} must be a finite number{_span(low, high, above)}, not {result!r}")
    return result


def integer(name: str, value: Any, low: int = 0, high: int = 2**63 - 1) -> int:
    """A whole number from `low` to `high`. Floats such as 1e6 count."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {show.repr(value)}")
    result = int(value)
    if not low <= result <= high:
        span = _span(low, math.inf if result < low and high > 2**40 else high, False)
        raise ValueError(f"{name} must be a whole number{span}, not {show.repr(result)}")
    return result


def flag(name: str, value: Any) -> bool:
    """True or False; 0 and 1 count."""
    if type(value) in (bool, np.bool_) or (
        np.ndim(value) == 0 and not isinstance(value, str) and value in (0, 1)
    ):
        return bool(value)
    raise TypeError(f"{name} must be True or False, not {show.repr(value)}")


def choice(name: str, value: Any, options: Iterable[str]) -> str:
    options = list(options)
    if isinstance(value, str) and value in options:
        return value
    listed = ", ".join(map(repr, options))
    raise ValueError(f"{name} must be one of {listed}, not {show.repr(value)}.{suggestion(value, options)}")


def suggestion(word: Any, options: Iterable[str]) -> str:
    """' Did you mean ...?', or nothing if no option is close."""
    by_lower = {option.lower(): option for option in options}
    close = difflib.get_close_matches(str(word).lower(), by_lower, n=1)
    return f" Did you mean {by_lower[close[0]]!r}?" if close else ""


def rounded(value: float) -> str:
    """A number for people to read: four figures, but 68,813 and not 6.881e+04."""
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value + 0.0:.4g}"


def numeric(name: str, value: Any, dtype: DTypeLike | None = np.float64) -> Array:
    """A C-ordered array of numbers, copied only if need be. Text and ragged lists are refused."""
    try:
        array = np.asarray(value)
        array = np.asarray(array.tolist()) if array.dtype == object else array  # as pandas holds vectors
    except (ValueError, TypeError, RuntimeError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold numbers, not {show.repr(value)}")
    return np.asarray(array, dtype, order="C")


def finite(name: str, value: Any) -> Floats:
    """An array of finite float64."""
    array = numeric(name, value)
    require(name, array, np.isfinite(array), "finite")
    return array


def flags(name: str, value: Any) -> Bools:
    """A boolean array; 0 and 1 count."""
    array = numeric(name, value, None)
    if array.dtype != bool:
        require(name, array, (array == 0) | (array == 1), "True or False (or 1 or 0)")
    return array.astype(bool, copy=False)


def probabilities(name: str, value: Any) -> Floats:
    """Distributions along the last axis, rescaled so that rounding leaves no gap."""
    array = finite(name, value)
    require(name, array, array >= 0, "probabilities, so not negative")
    totals = array.sum(axis=-1)
    wrong = np.abs(totals - 1) > 1e-6
    if wrong.any():
        where = _first(wrong)
        raise ValueError(f"{name} must sum to 1, but {_entry(name, where)} sums to {totals[where]:.9g}")
    return np.asarray(array / totals[..., None])


def shaped(name: str, array: Array, shape: tuple[int, ...]) -> Array:
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}")
    return array


def require(name: str, array: Array, good: Any, demand: str) -> None:
    """Name the first entry of `array` that is not `good`."""
    if np.count_nonzero(good) < good.size:  # for a short array, three times as quick as `all`
        where = _first(~good)
        raise ValueError(f"{name} must be {demand}, but {_entry(name, where)} is {array[where]}")


def _first(wrong: Any) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(np.argmax(wrong), np.shape(wrong))))


def _entry(name: str, where: tuple[int, ...]) -> str:
    return f"{name}{list(where)}" if where else "it"


def _span(low: float, high: float, above: bool) -> str:
    bounds = [f"{'above' if above else 'at least'} {low:,}"] if low > -math.inf else []
    bounds += [f"at most {high:,}"] if high < math.inf else []
    return f" ({' and '.join(bounds)})" if bounds else ""
