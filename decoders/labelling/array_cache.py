"""Arrays that take a minute to compute on a large store, kept in it for the next command."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from safetensors import SafetensorError

from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.tensors import read_tensors, write_tensors


def cached_array(store: Path, name: str, key: str, compute: Callable[[], NDArray[Any]]) -> NDArray[Any]:
    """`key` is a hash of all that the array depends on. A store that cannot be written only makes it slower."""
    path = store / "cache" / f"{name}.safetensors"
    with suppress(OSError, SafetensorError):
        tensors, cached_key = read_tensors(path)
        if cached_key == key:
            return tensors[name].numpy()
    array = compute()
    with suppress(MsfError, OSError):
        write_tensors(path, {name: torch.from_numpy(array)}, key)
    return array
