"""Forms that arguments may take in the Python API."""

from collections.abc import Sequence


def split_names(names: str | Sequence[str] | None) -> list[str]:
    """Lists may also be given as the command line takes them: "rgb,flow_x"."""
    return [name.strip() for name in names.split(",") if name.strip()] if isinstance(names, str) else list(names or ())
