"""The one path for errors: whatever a user can put right is an `MsfError`, and its text is the whole message."""

import difflib
from collections.abc import Iterable


class MsfError(Exception):
    """Says what is wrong, where, and what to do."""


class UsageError(MsfError):
    """An argument has a value that can never work."""


class UnreadableError(MsfError):
    """One file cannot be used; the job goes on without it."""


class NoVideoError(UnreadableError):
    """The file may still have sound."""


def check_choice(kind: str, name: str, known: Iterable[str]) -> None:
    """Refuse a name that is not among `known`, and suggest the nearest one."""
    choices = list(known)
    if name in choices:
        return
    nearest = difflib.get_close_matches(str(name).lower(), choices, n=1, cutoff=0.4)
    hint = f' Did you mean "{nearest[0]}"?' if nearest else ""
    raise UsageError(f'unknown {kind} "{name}".{hint} Choose from: {preview(choices, limit=30)}.')


def check_range(name: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        raise UsageError(f"{name} is {value}, but must be from {low:g} to {high:g}.")


def check_seed(seed: int, name: str = "--seed") -> None:
    check_range(name, seed, 0, 2**32 - 1)


def preview(names: Iterable[str], *, limit: int = 5) -> str:
    """The first few names, for a message."""
    listed = list(names)
    more = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + more


def first_line(error: BaseException) -> str:
    """The gist of a library's exception."""
    text = getattr(error, "strerror", None) or str(error)
    return text.strip().partition("\n")[0] or type(error).__name__
