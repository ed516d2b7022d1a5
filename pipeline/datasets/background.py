"""`--background LABEL`: the gaps between a manifest's segments, as clips of one more class."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from msf.pipeline.datasets.clips import Clip, ReadOptions, Source
from msf.pipeline.system.errors import UsageError

GAPS_PER_SEGMENT = 3  # at most, in each file: hours of nothing would drown the other classes


def with_background(source: Source, label: str, gaps_s: Mapping[str, Sequence[tuple[float, float]]]) -> Source:
    """Each file's gaps are cut to the segments' median length, so that a clip's length does not reveal its class."""
    by_file: defaultdict[str, list[Clip]] = defaultdict(list)
    for clip in source.clips:
        by_file[clip.recording].append(clip)
    lengths_s = [clip.segment.end_s - (clip.segment.start_s or 0) for clip in source.clips if clip.segment.end_s]
    if not lengths_s:
        raise UsageError(
            f"--background needs a manifest with start_s and end_s, and {source.location} has no segments."
        )
    length_s = float(np.median(lengths_s))
    added = []
    for file, clips in by_file.items():
        gaps: list[Clip] = []
        clips = sorted(clips, key=_start_s)
        for free_from_s, free_to_s in gaps_s.get(file, ()):
            clip = clips[min(len(clips) - 1, bisect_left(clips, free_to_s, key=_start_s))]  # gives its group and split
            room_s = free_to_s - free_from_s
            pieces = round(room_s / length_s)
            piece_s = min(length_s, room_s / max(pieces, 1))
            for piece in range(pieces):
                start_s = free_from_s + (room_s - pieces * piece_s) / 2 + piece * piece_s
                gaps.append(replace(clip.between(round(start_s, 3), round(start_s + piece_s, 3)), labels=(label,)))
        kept = np.linspace(0, len(gaps) - 1, min(len(gaps), GAPS_PER_SEGMENT * len(clips))).round().astype(int)
        added += [gaps[at] for at in kept]
    options = replace(source.options or ReadOptions(), background=label)
    return replace(source, clips=source.clips + added, options=options)


def _start_s(clip: Clip) -> float:
    return clip.segment.start_s or 0
