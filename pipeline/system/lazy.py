"""Exports that are imported on first use, so that a command pays only for the libraries it needs."""

import gc
import importlib
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any


def import_quickly(module: str) -> ModuleType:
    """With the garbage collector paused: it would search torch's many new objects again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return importlib.import_module(module)
    finally:
        if was_enabled:
            gc.enable()


def lazy_exports(package: str, modules: Mapping[str, tuple[str, ...]]) -> Callable[[str], Any]:
    """A package's `__getattr__`, given the names that each of its modules exports."""

    def find(name: str) -> Any:
        for module, names in modules.items():
            if name in names:
                return getattr(import_quickly(f"{package}.{module}"), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
