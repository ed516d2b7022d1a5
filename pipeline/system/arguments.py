"""Forms that arguments may take in the Python API."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import cache, wraps
from typing import Any, get_args, get_origin, get_type_hints

from msf.pipeline.system.allocator import keep_freed_memory
from msf.pipeline.system.argument_types import conform
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import collected_warnings
from msf.pipeline.system.tables import Manifest, rows_of, rows_of_paths, saved

# The arguments that may be a table in memory: of every command, or of the one named.
TABLES = ("manifest", "sources", "test_list", "parts", "describe", "extract source", "evaluate store")
ADVICE = " A DataFrame will do too."
MEDIA_ADVICE = " For frames or samples in memory, use run.predict_frames or run.predict_sound."

_annotations: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


def checked[**Arguments, Result](function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Lets a function take what a notebook has at hand: NumPy's and pandas' values and tables, iterators, and "~/".

    An argument that does not fit its annotation is a `UsageError`.
    """
    signature = inspect.signature(function)

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        bound, annotations = signature.bind(*args, **kwargs), _annotations(function)
        with ExitStack() as stack:
            for name, value in bound.arguments.items():
                if name in TABLES or f"{function.__name__} {name}" in TABLES:
                    bound.arguments[name] = _table(name, value, annotations[name], stack)
                elif name in annotations:
                    bound.arguments[name] = conform(name, value, annotations[name])
            return function(*bound.args, **bound.kwargs)

    return call


def command[**Arguments, Result](function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A command's function is `checked`, and its warnings are collected for `warnings_so_far`."""
    function = checked(function)

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        keep_freed_memory()
        with collected_warnings():
            return function(*args, **kwargs)

    return call


def check_fields(options: Any) -> None:
    """The same check for a dataclass that a command makes of its further keywords."""
    for name, annotation in _annotations(type(options)).items():
        conform(name, getattr(options, name), annotation)


def _table(name: str, value: Any, annotation: Any, stack: ExitStack) -> Any:
    """Where one path is expected, a list of paths is a table of them."""
    if isinstance(value, Mapping) and any(get_origin(part) is Mapping for part in get_args(annotation)):
        return conform(name, value, annotation)
    takes_several = Sequence[PathLike] in get_args(annotation)
    if takes_several and isinstance(value, list | tuple) and not rows_of(value):
        value = [item if rows_of(item) is None else _table(name, item, PathLike, stack) for item in value]
    rows = rows_of(value)
    if rows is None and not takes_several and isinstance(value, Iterable) and not isinstance(value, str):
        paths = conform(name, value, PathLike | Sequence[PathLike], advice=ADVICE)
        rows = rows_of_paths(paths, label_by_folder=name == "source")
    if rows is not None:
        return stack.enter_context(saved(name, rows, value.columns if isinstance(value, Manifest) else {}))
    return conform(name, value, annotation, advice=ADVICE + MEDIA_ADVICE * (name == "sources"))


def split_names(names: str | Sequence[str] | None) -> list[str]:
    """Lists may also be given as the command line takes them: "rgb,flow_x"."""
    return [name.strip() for name in names.split(",") if name.strip()] if isinstance(names, str) else list(names or ())


def as_paths(paths: PathLike | Sequence[PathLike] | None) -> list[PathLike]:
    """One path will do where several may be given."""
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths or ())
