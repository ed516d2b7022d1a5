"""Dataclass fields that users can set, with their checks."""

from collections.abc import Mapping
from dataclasses import field, fields
from typing import TYPE_CHECKING, Any

import msgspec

from msf.pipeline.system.errors import UsageError, check_choice, check_range

if TYPE_CHECKING:
    from _typeshed import DataclassInstance


def setting(default: Any, *, among: tuple[str, ...] = (), within: tuple[float, float] = (0, 1)) -> Any:
    """A field of the default's type: a word `among` some, a number `within` a closed range, or a switch."""
    return field(default=default, metadata={"among": among, "within": within})


def check_settings(config: Any) -> None:
    """Check the type and the range of each field of a dataclass that was made with `setting`."""
    for spec in (spec for spec in fields(config) if spec.metadata):
        given = getattr(config, spec.name)
        try:
            value: Any = msgspec.convert(given, type(spec.default))
        except msgspec.ValidationError:
            example = str(spec.default).lower()
            raise UsageError(f"{spec.name} is {given!r}, but must be a value like {example}.") from None
        if isinstance(value, str):
            check_choice(spec.name, value, spec.metadata["among"])
        else:
            check_range(spec.name, value, *spec.metadata["within"])
        object.__setattr__(config, spec.name, value)


def with_settings[Settings: DataclassInstance](kind: type[Settings], settings: Mapping[str, Any] | None) -> Settings:
    """A dataclass of settings, with a user's changes."""
    for name in settings or {}:
        check_choice("setting", name, [spec.name for spec in fields(kind)])
    return kind(**settings or {})
