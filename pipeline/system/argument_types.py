"""Checking an argument against its annotation, and making plain values of NumPy's and pandas'."""

import os
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from types import NoneType
from typing import Any, Union, get_args, get_origin

from msf.pipeline.system.errors import UsageError

NOUNS: dict[Any, tuple[str, str]] = {
    os.PathLike: ("a path", "paths"),
    str: ("text", "names"),
    int: ("a whole number", "whole numbers"),
    float: ("a number", "numbers"),
    bool: ("True or False", "booleans"),
    Iterable: ("an array, a list or an iterator", "iterables"),
    Mapping: ("a dict", "dicts"),
}


class _MismatchError(Exception):
    """Its argument is the value, or the item of it, that does not fit."""


def conform(name: str, value: Any, annotation: Any, *, advice: str = "") -> Any:
    """`value` as the type that `annotation` names. A list is refused at its first wrong item, however long it is."""
    try:
        return _conform(value, annotation)
    except _MismatchError as mismatch:
        (wrong,) = mismatch.args
        found = describe_value(value) if wrong is value else f"{_with_article(value)} that has {describe_value(wrong)}"
        raise UsageError(f"{name} must be {_describe_type(annotation)}, not {found}.{advice}") from None


def describe_value(value: Any) -> str:
    if shape := getattr(value, "shape", None):
        return f"{_with_article(value)} of shape {tuple(shape)}"
    return f"{value!r:.60}" if isinstance(value, str | int | float | None) else _with_article(value)


def _with_article(value: Any) -> str:
    name = type(value).__name__.replace("ndarray", "array")
    return f"{'an' if name[0] in 'aeiouAEIOU' else 'a'} {name}"


def _conform(value: Any, annotation: Any) -> Any:
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if kind is Union:
        wrong = value
        for part in parts:
            try:
                return _conform(value, part)
            except _MismatchError as mismatch:
                wrong = wrong if mismatch.args[0] is value else mismatch.args[0]
        raise _MismatchError(wrong)
    if kind is Sequence:
        is_list = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
        if not is_list or getattr(value, "ndim", 1) != 1 or hasattr(value, "columns"):
            raise _MismatchError(value)
        return [_conform(item, parts[0]) for item in value]
    if kind is Mapping and isinstance(value, Mapping):
        return {_conform(key, parts[0]): _conform(item, parts[1]) for key, item in value.items()}
    if kind is Any:
        return _plain(value)
    return _conform_single(value, kind) if isinstance(kind, type) and not getattr(kind, "_is_protocol", 0) else value


def _conform_single(value: Any, kind: type) -> Any:
    plain = value.item() if getattr(value, "ndim", None) == 0 else value
    if kind in (str, os.PathLike) and isinstance(plain, str | os.PathLike):
        return _plain(plain)
    if kind is bool and isinstance(plain, int | None) and plain in (0, 1, None):
        return bool(plain)
    if kind is int and isinstance(plain, float) and plain.is_integer():
        return int(plain)
    if kind is float and isinstance(plain, Fraction):  # as PyAV gives frame rates and times
        return float(plain)
    if isinstance(plain, int | float if kind is float else kind):
        return plain
    raise _MismatchError(value)


def _plain(value: Any) -> Any:
    """For values of any type, such as settings. Only rows and single numbers are converted: never a picture."""
    value = value.tolist() if hasattr(value, "tolist") and getattr(value, "ndim", 1) <= 1 else value
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    return Path(value).expanduser() if isinstance(value, str | Path) and str(value).startswith("~/") else value


def _describe_type(annotation: Any, *, plural: bool = False) -> str:
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if kind is Union:
        left_out = (NoneType, str) if any(get_origin(part) is os.PathLike for part in parts) else (NoneType,)
        return " or ".join(_describe_type(part, plural=plural) for part in parts if part not in left_out)
    if kind is Sequence:
        return f"{'lists' if plural else 'a list'} of {_describe_type(parts[0], plural=True)}"
    name = kind.__name__.replace("ndarray", "NumPy array")
    return NOUNS.get(kind, (f"a {name}", f"{name}s"))[plural]
