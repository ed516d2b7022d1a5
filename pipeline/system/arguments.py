"""Forms that arguments may take in the Python API."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import collected_warnings

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def command(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Lets a command's function take what a notebook has at hand: NumPy's and pandas' values, ranges, and "~/".

    It also collects the command's warnings, for `warnings_so_far`.
    """

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with collected_warnings():
            return function(*_plain(args), **_plain(kwargs))

    return call


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    return Path(value).expanduser() if isinstance(value, str | Path) and str(value).startswith("~/") else value


def split_names(names: str | Sequence[str] | None) -> list[str]:
    """Lists may also be given as the command line takes them: "rgb,flow_x"."""
    return [name.strip() for name in names.split(",") if name.strip()] if isinstance(names, str) else list(names or ())


def as_paths(paths: PathLike | Sequence[PathLike] | None) -> list[PathLike]:
    """One path will do where several may be given."""
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths or ())
