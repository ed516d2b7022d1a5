"""Dataclass fields that users can set, with their checks."""

from collections.abc import Mapping
from dataclasses import field, fields
from typing import TYPE_CHECKING, Any, TypeVar

from msf.pipeline.system.errors import UsageError, check_choice, check_range

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Settings = TypeVar("Settings", bound="DataclassInstance")


def setting(default: Any, *, among: tuple[str, ...] = (), within: tuple[float, float] = (0, 1)) -> Any:
    return field(default=default, metadata={"among": among, "within": within})


def check_settings(config: Any) -> None:
    """Check the type and the range of each field of a dataclass that was made with `setting`."""
    for spec in fields(config):
        if not spec.metadata:
            continue
        value, kind = getattr(config, spec.name), type(spec.default)
        if kind is float and type(value) is int:
            object.__setattr__(config, spec.name, value := float(value))
        if type(value) is not kind:
            raise UsageError(f"{spec.name} is {value!r}, but must be a value like {str(spec.default).lower()}.")
        if isinstance(value, str):
            check_choice(spec.name, value, spec.metadata["among"])
        elif isinstance(value, int | float):
            check_range(spec.name, value, *spec.metadata["within"])


def with_settings(kind: type[Settings], settings: Mapping[str, Any] | None) -> Settings:
    """A dataclass of settings, with a user's changes."""
    for name in settings or {}:
        check_choice("setting", name, [spec.name for spec in fields(kind)])
    return kind(**settings or {})
