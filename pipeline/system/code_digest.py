"""A hash of a class's code, so that results are not reused after the class has been edited."""

import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType

from msf.pipeline.system.hashing import digest_json

CONSTANTS = (bool, int, float, str, tuple)


def code_digest(kind: type) -> str:
    """It covers the methods, and the functions, classes and constants that they name, within the class's package.

    Bytecode is hashed, since a class from a notebook has no source file.
    """
    package, waiting, visited = kind.__module__.partition(".")[0], list[object]([kind]), set[int]()
    parts: list[object] = []
    while waiting:
        item = waiting.pop()
        if id(item) in visited or str(item.__module__).partition(".")[0] != package:
            continue
        visited.add(id(item))
        if isinstance(item, type):
            named = [value for name, value in vars(item).items() if not name.startswith("__") or name == "__init__"]
            named = [*item.__bases__, *(getattr(value, "fget", getattr(value, "__func__", value)) for value in named)]
        elif isinstance(item, FunctionType):
            function = inspect.unwrap(item)
            codes = list(_nested(function.__code__))
            parts += [[code.co_code.hex(), code.co_names, _plain(code.co_consts)] for code in codes]
            named = [function.__globals__.get(name) for code in codes for name in code.co_names]
            named += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        else:
            continue
        parts.append(_plain(named))
        waiting += [value for value in named if isinstance(value, type | FunctionType)]
    return digest_json(parts)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _plain(values: tuple[object, ...] | list[object]) -> list[object]:
    return [_plain(v) if isinstance(v, tuple) else v for v in values if isinstance(v, CONSTANTS)]
