"""The predicted bouts of one recording, or of one individual in it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from msf.pipeline.media.segment import Segment
from msf.pipeline.recordings.bouts import Bout, TimeSpan


@dataclass(frozen=True)
class Ethogram:
    name: str  # as in the `path` column of predictions
    media: Path
    duration_s: float  # of the file
    bouts: list[Bout]  # by start
    segment: Segment = Segment()  # says whose they are

    @property
    def id(self) -> str:
        return self.name + self.segment.suffix

    @property
    def seen(self) -> list[TimeSpan]:
        return self.segment.seen(self.duration_s)

    @property
    def cells(self) -> dict[str, object]:
        """The cells that name its recording in a table."""
        return {"path": self.name} | self.segment.columns()

    def with_rows(self, rows: Iterable[Mapping[str, Any]]) -> Ethogram:
        """A copy with the bouts that these rows of predict's table hold."""
        bouts = [Bout(row["label"], float(row["start_s"]), float(row["end_s"])) for row in rows]
        return replace(self, bouts=sorted(bouts, key=lambda bout: (bout.start_s, bout.end_s)))
