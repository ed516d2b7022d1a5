"""All that is known about some clips, in the form in which they are compared."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msf.decoders.scaling import unit
from msf.decoders.scores.metrics import Floats, Positions
from msf.pipeline.datasets.clips import Clip
from msf.pipeline.datasets.labels import plain_spelling
from msf.pipeline.media.footage import Pixels
from msf.pipeline.media.signature import FIRST_FRAME_PX, THUMBNAIL_PX, Signature
from msf.pipeline.recipes import Recipe
from msf.pipeline.store.shards import StreamIndex
from msf.pipeline.store.signatures import read_signatures
from msf.pipeline.store.store import Store, StoredClip

SILENT_DB = -95
PARTS = 5  # a sound, and every clip's course, is averaged into as many steps as a video has by default
COURSE_DIM = 64
DRIFT = 1.05  # in footage, a step differs this much more from a clip's other steps than from its neighbours

Steps = NDArray[np.float16]  # (steps, dim)
StepsOf = Callable[[StoredClip], Steps]
Texts = NDArray[np.object_]
NO_STEPS: Steps = np.empty((0, 0), np.float16)


@dataclass(frozen=True)
class Summaries:
    """Columns with a row for each clip."""

    files: Texts
    labels: Texts  # all of a clip's, as one text
    formats: Texts  # "" if unknown
    created_at: NDArray[np.float64]  # NaN if unknown
    backgrounds: Pixels  # (clips, THUMBNAIL_PX, THUMBNAIL_PX, 3); zero if unknown
    first_frames: Pixels  # of the files: (clips, FIRST_FRAME_PX, FIRST_FRAME_PX); zero if unknown
    durations_s: NDArray[np.float64]  # of the files; NaN if unknown
    means: NDArray[np.float16]  # (clips, dim) over time; zero if the clip lacks the stream
    spreads: Floats  # the variance over time, summed over dim; NaN without one, as for a photograph
    courses: NDArray[np.float16]  # (clips, PARTS * COURSE_DIM): how the features depart from their mean over time
    has_features: NDArray[np.bool_]
    kinds: Texts  # "video" (also photographs), "sound" or "vectors": imported steps that are no sequence in time

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, rows: Positions) -> Summaries:
        return Summaries(**{name: column[rows] for name, column in self.columns().items()})

    def columns(self) -> dict[str, NDArray[Any]]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def followed_by(self, other: Summaries) -> Summaries:
        return Summaries(**{name: np.concatenate([c, getattr(other, name)]) for name, c in self.columns().items()})

    @property
    def has_background(self) -> NDArray[np.bool_]:
        return np.asarray(self.backgrounds.any((1, 2, 3)))


def compared_stream(store: Store, streams: Sequence[str] | None = None) -> StreamIndex:
    """The stream that shows most of the scene: frames if there are any, and flow last."""
    indexes = [store.index(name) for name in streams or store.streams]
    ranks = {"frames": 0, "stacks": 1, "waveform": 3, "flow": 4}
    return min(indexes, key=lambda index: (not index.dim, ranks.get(index.recipe.kind, 2)))


def summarise_stored(
    store: Store, index: StreamIndex, clips: Sequence[StoredClip], steps_of: StepsOf | None = None
) -> Summaries:
    """`steps_of` reads a clip's features in this stream, if they are not stored under its key."""

    def stored_steps(clip: StoredClip) -> Steps:
        return index.read(clip.key).values if clip.key and index.steps(clip.key) else NO_STEPS

    by_fingerprint = read_signatures(store.path)
    signatures = [by_fingerprint.get(clip.fingerprint or "") for clip in clips]
    steps = map(steps_of or stored_steps, clips)
    return summarise([clip.clip for clip in clips], signatures, steps, index.recipe, index.dim)


def summarise(
    clips: Sequence[Clip], signatures: Sequence[Signature | None], steps: Iterable[Steps], recipe: Recipe, dim: int
) -> Summaries:
    known = [signature or Signature() for signature in signatures]
    summaries = Summaries(
        files=np.array([clip.file for clip in clips], object),
        labels=np.array([";".join(sorted(map(plain_spelling, clip.labels))) for clip in clips], object),
        formats=np.array([signature.format for signature in known], object),
        created_at=np.array([signature.created_at or np.nan for signature in known]),
        backgrounds=np.zeros((len(clips), THUMBNAIL_PX, THUMBNAIL_PX, 3), np.uint8),
        first_frames=np.zeros((len(clips), FIRST_FRAME_PX, FIRST_FRAME_PX), np.uint8),
        durations_s=np.array([signature.duration_s or np.nan for signature in known]),
        means=np.zeros((len(clips), max(dim, 1)), np.float16),
        spreads=np.full(len(clips), np.nan, np.float32),
        courses=np.zeros((len(clips), PARTS * COURSE_DIM), np.float16),
        has_features=np.zeros(len(clips), bool),
        kinds=np.array(["sound" if recipe.is_audio else "video"] * len(clips), object),
    )
    # RandomState's numbers never change, so a run's courses can be compared with later ones.
    projection = np.random.RandomState(0).standard_normal((dim, COURSE_DIM)).astype(np.float32)
    neighbour_spread = 0.0
    for row, (values, signature) in enumerate(zip(steps, known, strict=True)):
        if signature.background is not None and not recipe.is_audio:
            summaries.backgrounds[row] = signature.background
        if signature.first_frame is not None:
            summaries.first_frames[row] = signature.first_frame
        if len(values):
            sequence = _spectral_slopes(values) if recipe.kind == "spectrogram" else values.astype(np.float32)
            summaries.means[row] = mean = sequence.mean(0)
            summaries.has_features[row] = True
            if len(sequence) > 1:
                summaries.spreads[row] = np.square(sequence - mean).sum() / (len(sequence) - 1)
                summaries.courses[row] = unit(((_in_parts(sequence) - mean) @ projection).ravel())
                neighbour_spread += float(np.square(np.diff(sequence, axis=0)).sum()) / (len(sequence) - 1) / 2
    if recipe.is_imported and np.nansum(summaries.spreads) <= DRIFT * neighbour_spread:
        return replace(summaries, kinds=np.array(["vectors"] * len(clips), object))
    return summaries


def _spectral_slopes(spectrogram: Steps) -> Floats:
    """Loudness and tilt would make all of a class look like one recording, so only differences between bands count."""
    loudness = spectrogram.mean(1, dtype=np.float32)
    audible = spectrogram[loudness >= min(SILENT_DB, float(loudness.max()))]
    parts = _in_parts(audible.astype(np.float32))
    return np.diff(parts, prepend=parts[:, :1])


def _in_parts(steps: Floats) -> Floats:
    """(PARTS, dim): means over equal shares of the steps. Fewer steps are repeated."""
    starts = np.arange(PARTS) * len(steps) // PARTS
    return np.asarray(np.add.reduceat(steps, starts) / np.diff(starts, append=len(steps)).clip(min=1)[:, None], "f4")
