"""`--background LABEL`: the gaps between a manifest's segments, as clips of one more class."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from msf.pipeline.datasets.clips import Clip, Source
from msf.pipeline.media.segment import Segment
from msf.pipeline.system.errors import UnreadableError, UsageError

GAPS_PER_SEGMENT = 3  # at most, in each file: hours of nothing would drown the other classes


def with_background(source: Source, label: str, duration_of: Callable[[Path], float]) -> Source:
    """Gaps are cut to the median length of the segments, so that a clip's length does not reveal its class."""
    by_file: defaultdict[str, list[Clip]] = defaultdict(list)
    for clip in source.clips:
        by_file[clip.file].append(clip)
    lengths_s = [clip.segment.end_s - (clip.segment.start_s or 0) for clip in source.clips if clip.segment.end_s]
    if not lengths_s:
        raise UsageError(
            f"--background needs a manifest with start_s and end_s, and {source.location} has no segments."
        )
    length_s = float(np.median(lengths_s))
    added = []
    for file, clips in by_file.items():
        try:
            end_s = duration_of(source.root / file) if any(clip.segment.suffix for clip in clips) else 0
        except UnreadableError:  # its segments fail with the same reason
            continue
        gaps: list[Clip] = []
        free_from_s, clips = 0.0, sorted(clips, key=lambda clip: clip.segment.start_s or 0)
        for clip in (*clips, replace(clips[-1], segment=Segment(end_s, end_s))):
            room_s = min(end_s, clip.segment.start_s or 0) - free_from_s
            pieces = round(room_s / length_s)
            piece_s = min(length_s, room_s / max(pieces, 1))
            for piece in range(pieces):
                start_s = free_from_s + (room_s - pieces * piece_s) / 2 + piece * piece_s
                gaps.append(
                    replace(clip, segment=Segment(round(start_s, 3), round(start_s + piece_s, 3)), labels=(label,))
                )
            free_from_s = max(free_from_s, clip.segment.end_s or end_s)
        kept = np.linspace(0, len(gaps) - 1, min(len(gaps), GAPS_PER_SEGMENT * len(clips))).round().astype(int)
        added += [gaps[at] for at in kept]
    return replace(source, clips=source.clips + added)
