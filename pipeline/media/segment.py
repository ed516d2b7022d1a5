"""A part of a file, by its start and end."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Segment:
    """None stands for the file's start or end."""

    start_s: float | None = None
    end_s: float | None = None

    @property
    def suffix(self) -> str:
        """What follows the file's name in an id: "@1.5-4", or nothing for the whole file."""
        if self.start_s is None and self.end_s is None:
            return ""
        return f"@{_seconds(self.start_s or 0)}-{'' if self.end_s is None else _seconds(self.end_s)}"


def _seconds(value: float) -> str:
    return f"{value:.6f}".rstrip("0").rstrip(".")
