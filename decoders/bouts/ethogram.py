"""One recording's predicted bouts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msf.pipeline.recordings.bouts import Bout


@dataclass(frozen=True)
class Ethogram:
    name: str  # as in the `path` column of predictions
    media: Path
    duration_s: float
    bouts: list[Bout]  # by start


def ethograms(rows: Iterable[Mapping[str, Any]], recordings: Mapping[str, tuple[Path, float]]) -> list[Ethogram]:
    """From predict's rows, and each recording's file and length by its name. A recording may have no row."""
    bouts: dict[str, list[Bout]] = {name: [] for name in recordings}
    for row in sorted(rows, key=lambda row: (row["start_s"], row["end_s"])):
        bouts[row["path"]].append(Bout(row["label"], float(row["start_s"]), float(row["end_s"])))
    return [Ethogram(name, media, duration_s, bouts[name]) for name, (media, duration_s) in recordings.items()]
