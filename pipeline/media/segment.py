"""A part of a file: a stretch of its time, and perhaps one individual in its picture."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from msf.pipeline.media.region import Region
from msf.pipeline.media.track import Track

Individual = Region | Track


@dataclass(frozen=True, slots=True)
class Segment:
    """None stands for the file's start or end, and for the whole picture."""

    start_s: float | None = None
    end_s: float | None = None
    individual: Individual | None = field(default=None, kw_only=True)

    @property
    def has_times(self) -> bool:
        return self.start_s is not None or self.end_s is not None

    @property
    def suffix(self) -> str:
        """What follows the file's name in an id: "@1.5-4", "#7@1.5-4" for track 7, or nothing for the whole file."""
        return (f"#{self.individual}" if self.individual else "") + self._times

    @property
    def key(self) -> str:
        """What follows the file's fingerprint in the key of its features. A track counts by its boxes, not its id."""
        return (f"#{self.individual.key}" if self.individual else "") + self._times

    @property
    def untimed(self) -> Segment:
        """The same individual, from the start of the file to its end."""
        return self.between(None, None)

    def between(self, start_s: float | None, end_s: float | None) -> Segment:
        """The same individual at another time."""
        return Segment(start_s, end_s, individual=self.individual)

    def seen(self, duration_s: float) -> list[tuple[float, float]]:
        """When its individual is in the picture of a file of this length. Only a track is ever out of it."""
        return self.individual.seen_in(0, duration_s) if isinstance(self.individual, Track) else [(0.0, duration_s)]

    def trimmed(self) -> Segment:
        """The segment without the time before its track is first seen, and after it is last seen."""
        if not (isinstance(self.individual, Track) and (spans_s := self.individual.seen_in(self.start_s, self.end_s))):
            return self
        return self.between(spans_s[0][0], spans_s[-1][1])

    def columns(self) -> dict[str, object]:
        """Its cells in a manifest: those of start_s, end_s, tracks, track, x, y, w and h that it has."""
        times = {"start_s": self.start_s, "end_s": self.end_s} if self.has_times else {}
        return {**times, **(self.individual.columns() if self.individual else {})}

    @property
    def _times(self) -> str:
        if not self.has_times:
            return ""
        return f"@{_seconds(self.start_s or 0)}-{'' if self.end_s is None else _seconds(self.end_s)}"


def individual_columns(segments: Iterable[Segment], *, with_file: bool = True) -> list[str]:
    """The columns that a table needs to say whom these segments show. Only a manifest needs the file of tracks."""
    one_of_each_kind = {type(segment.individual): segment.individual for segment in segments}.values()
    columns = [column for individual in one_of_each_kind if individual for column in individual.columns()]
    return [column for column in columns if with_file or column != "tracks"]


def _seconds(value: float) -> str:
    return f"{value:.6f}".rstrip("0").rstrip(".")
