"""The individuals of a source table. A store keeps each track's boxes, so its pictures outlive the file of tracks."""

import io
import os
from collections.abc import Iterable
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np

from msf.pipeline.datasets.clips import Clip
from msf.pipeline.datasets.finder import absolute
from msf.pipeline.media.region import Region
from msf.pipeline.media.segment import Individual, Segment
from msf.pipeline.media.track import Track
from msf.pipeline.system.files import write_bytes
from msf.pipeline.system.hashing import digest_files

FOLDER = "tracks"


def write_individual(individual: Individual, store: Path, root: Path) -> Any:
    """Its entry in the table. The file of tracks is named from `root`, since it moves with the media."""
    if isinstance(individual, Region):
        return astuple(individual)
    if not (path := store / FOLDER / f"{individual.digest}.npy").exists():
        np.save(content := io.BytesIO(), individual.rows)
        write_bytes(path, content.getvalue())
    facts = {name: getattr(individual, name) for name in ("id", "digest", "file_digest", "spans_s", "size")}
    return facts | {"file": os.path.relpath(individual.file, root)}


def read_individual(entry: Any, store: Path, root: Path) -> Individual:
    if isinstance(entry, list):
        return Region(*entry)
    return Track(
        entry["id"],
        entry["digest"],
        absolute(root, entry["file"]),
        entry["file_digest"],
        tuple((start_s, end_s) for start_s, end_s in entry["spans_s"]),
        entry["size"] and tuple(entry["size"]),
        store / FOLDER / f"{entry['digest']}.npy",
    )


def track_files(segments: Iterable[Segment]) -> dict[Path, str]:
    """The files of tracks that the segments name, each with its digest at the time when it was read."""
    individuals = (segment.individual for segment in segments)
    return {Path(track.file): track.file_digest for track in individuals if isinstance(track, Track)}


def has_edited_tracks(clips: Iterable[Clip]) -> bool:
    """A file that is not there is not asked."""
    files = track_files(clip.segment for clip in clips)
    return any(os.access(path, os.R_OK) and digest_files(path) != digest for path, digest in files.items())
