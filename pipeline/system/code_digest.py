"""A hash of the code of a class or a function, so that results are not reused after it has been edited."""

import inspect
from collections.abc import Callable
from types import CodeType, FunctionType

from msf.pipeline.system.hashing import digest_json


def code_digest(kind: Callable[..., object]) -> str:
    """It covers the methods, and the functions, classes and plain values that they name, within the class's package.

    Bytecode is hashed, since a class from a notebook has no source file.
    """
    package, visited = kind.__module__.partition(".")[0], set[int]()

    def describe(item: object) -> object:
        if isinstance(item, bool | int | float | str):
            return item
        if isinstance(item, list | tuple):
            return [describe(each) for each in item]
        if isinstance(item, slice):  # among a function's constants
            return describe([item.start, item.stop, item.step])
        if isinstance(item, dict):
            return describe(list(item.items()))
        if isinstance(item, set | frozenset):
            return sorted(repr(each) for each in item if isinstance(each, bool | int | float | str))
        if isinstance(item, CodeType):
            return [item.co_code.hex(), item.co_names, describe(item.co_consts)]
        if isinstance(item, property | classmethod | staticmethod):
            return describe(item.fget if isinstance(item, property) else item.__func__)
        is_ours = isinstance(item, type | FunctionType) and str(item.__module__).partition(".")[0] == package
        if not is_ours or id(item) in visited:
            return getattr(item, "__name__", None) if callable(item) else None
        visited.add(id(item))
        if isinstance(item, type):
            members = [value for name, value in vars(item).items() if not name.startswith("_") or callable(value)]
            return describe([item.__bases__, members])
        assert isinstance(item, FunctionType)
        function = inspect.unwrap(item)
        named = [function.__globals__.get(name) for name in _names(function.__code__)]
        enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
        return describe([function.__code__, function.__defaults__, function.__kwdefaults__, named, enclosed])

    return digest_json(describe(kind))


def _names(code: CodeType) -> list[str]:
    """The names that the code uses, with those of its comprehensions and inner functions."""
    return [
        *code.co_names,
        *(name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names(inner)),
    ]
