"""Forms that arguments may take in the Python API."""

import os
from collections.abc import Sequence

from msf.pipeline.files import PathLike


def split_names(names: str | Sequence[str] | None) -> list[str]:
    """Lists may also be given as the command line takes them: "rgb,flow_x"."""
    return [name.strip() for name in names.split(",") if name.strip()] if isinstance(names, str) else list(names or ())


def as_paths(paths: PathLike | Sequence[PathLike] | None) -> list[PathLike]:
    """One path will do where several may be given."""
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths or ())
