"""The tracker on awkward detections, without footage: piled, with many empty frames, and on every nth frame only."""

import time
from dataclasses import replace

import numpy as np
from common import arguments, show

from msf.decoders.tracking.linking import track_cached
from msf.decoders.tracking.metrics import score_tracks
from msf.decoders.tracking.settings import TrackerSettings
from msf.pipeline.media.boxes import Boxes
from msf.pipeline.sequences.cached import CachedSequence
from msf.pipeline.sequences.opening import SequenceFiles, find_sequences, open_sequence
from msf.pipeline.sequences.sequence import MotSequence

BOXES, FRAMES = 200, 60


def standing(square_px, length):
    """Boxes that jitter in a square, half of the frames at the start of the sequence and half at its end."""
    random = np.random.default_rng(0)
    frames = np.r_[1 : FRAMES // 2 + 1, length - FRAMES // 2 + 1 : length + 1].repeat(BOXES)
    boxes = np.tile(random.uniform([0, 0, 40, 100], [square_px, square_px, 40, 100], (BOXES, 4)), (FRAMES, 1))
    rows = np.column_stack([frames, -np.ones(len(frames)), random.normal(boxes, 1)])
    return MotSequence("standing", None, None, (3000, 3000), 25, length, Boxes.of(rows))


def tracks_of(sequence):
    return track_cached(CachedSequence(sequence), TrackerSettings())


options = arguments(__doc__)
show(f"{BOXES} boxes within, px", "Length, frames", "CPU s", "Tracks")
for square_px, length in ((3000, FRAMES), (200, FRAMES), (10, FRAMES), (0, FRAMES), (3000, 10_000_000)):
    sequence, started = standing(square_px, length), time.process_time()
    tracks = tracks_of(sequence)
    show(str(square_px), f"{length:,}", f"{time.process_time() - started:.2f}", str(len(set(tracks.ids))))

show("Detections on every", "Mean HOTA", "MOTA", "IDF1")
sequences = [open_sequence(SequenceFiles.find(path)) for path in find_sequences(options.data / "mot")]
for stride in (1, 2, 4, 8, 10):
    sparse = (replace(s, detections=s.detections[(s.detections.frames - 1) % stride == 0]) for s in sequences)
    scores = [score_tracks(tracks_of(sequence), sequence.truth).summary() for sequence in sparse]
    show(str(stride), *(f"{100 * np.mean([s[name] for s in scores]):.1f}" for name in ("HOTA", "MOTA", "IDF1")))
