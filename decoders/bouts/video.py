"""`predict --video`: the footage with each individual's box, id and labels."""

from bisect import bisect_right
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from msf.decoders.bouts.ethogram import Ethogram
from msf.pipeline.datasets.times import frame_times_s
from msf.pipeline.media.boxes import Boxes, Floats
from msf.pipeline.media.region import Region
from msf.pipeline.media.segment import Individual
from msf.pipeline.media.track import Track
from msf.pipeline.reader.process import survey
from msf.pipeline.sequences.drawing import draw_tracks
from msf.pipeline.sequences.sequence import MotSequence
from msf.pipeline.system.kinds import kind_of


def draw_bouts(path: Path, ethograms: Sequence[Ethogram]) -> None:
    """They are all of one video."""
    media, found = ethograms[0].media, survey(ethograms[0].media)
    size, frames, duration_s = found.size, found.frames, ethograms[0].duration_s
    is_stills = media.is_dir() or kind_of(media.name) == "image"  # whose rate is the run's
    times_s = np.linspace(0, duration_s, frames + 1) if is_stills else frame_times_s(str(media))
    rows = [_rows(number, each.segment.individual, size, times_s) for number, each in enumerate(ethograms)]
    captions = [_Captions(ethogram) for ethogram in ethograms]
    sequence = MotSequence(media.name, media, media, size, frames / duration_s, frames, Boxes.of([]))
    middles_s = (times_s[1:] + times_s[:-1]) / 2
    draw_tracks(path, sequence, Boxes.of(np.concatenate(rows)), lambda at, frame: captions[at](middles_s[frame - 1]))


def _rows(number: int, individual: Individual | None, size: tuple[int, int], times_s: Floats) -> Floats:
    """Frame, id and box, in every frame that shows it."""
    frames = np.arange(len(times_s) - 1)
    if isinstance(individual, Track):
        frames = np.concatenate([frames[slice(*np.searchsorted(times_s + 1e-6, span))] for span in individual.spans_s])
        scale = np.tile(np.divide(size, individual.size or size), 2)
        boxes = np.column_stack([np.interp(frames, individual.rows[:, 0], c) for c in individual.rows[:, 1:].T]) * scale
    else:
        region = individual or Region(0, 0, *size)
        boxes = np.tile([region.x, region.y, region.w, region.h], (len(frames), 1))
    return np.column_stack([frames + 1, np.full(len(frames), number), boxes]).astype(np.float64)


class _Captions:
    def __init__(self, ethogram: Ethogram) -> None:
        individual = ethogram.segment.individual
        self.name = individual.id if isinstance(individual, Track) else ""
        self.edges_s: dict[str, list[float]] = {}  # by label: its starts and ends, in turn
        for bout in ethogram.bouts:
            self.edges_s.setdefault(bout.label, []).extend((bout.start_s, bout.end_s))

    def __call__(self, time_s: float) -> str:
        labels = [label for label, edges_s in self.edges_s.items() if bisect_right(edges_s, time_s) % 2]
        return f"{self.name} {', '.join(labels)}".strip()
