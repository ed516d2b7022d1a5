"""An example to search by: a clip or a stretch that the store has, or any other media."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch import Tensor

from msf.decoders.data.alignment import align
from msf.decoders.labelling.moments import MomentPool
from msf.decoders.labelling.pool import ClipPool
from msf.decoders.scores.metrics import Floats
from msf.pipeline.cluster.compute import Compute
from msf.pipeline.datasets.names import NameIndex
from msf.pipeline.encoder.schedule import ClipRequest, compute_features
from msf.pipeline.features import Features, why_empty
from msf.pipeline.media.segment import Segment
from msf.pipeline.store.store import Store, StoredClip
from msf.pipeline.system.errors import MsfError, UsageError
from msf.pipeline.system.files import PathLike

TIME = r"(?:\d+:){0,2}\d*\.?\d+"
WITH_TIMES = re.compile(rf"(?P<name>.+)@(?P<start>{TIME})?-(?P<end>{TIME})?", re.DOTALL)


@dataclass(frozen=True)
class Example:
    name: str  # a file, or an id in the store without its times
    segment: Segment
    compute: Compute

    @classmethod
    def parse(cls, given: PathLike, compute: Compute) -> Example:
        """FILE or FILE@START-END, in seconds or as 1:30."""
        if os.path.exists(text := os.fspath(given)) or not (match := WITH_TIMES.fullmatch(text)):  # noqa: PTH110
            return cls(text, Segment(), compute)
        start_s, end_s = (_seconds(match[part]) if match[part] else None for part in ("start", "end"))
        if end_s is not None and end_s <= (start_s or 0):
            raise UsageError(f"--like {given} does not end after its start.")
        return cls(match["name"], Segment(start_s, end_s), compute)

    @property
    def path(self) -> Path:
        return Path(os.path.abspath(self.name))  # noqa: PTH100

    def vector_in(self, pool: ClipPool) -> Floats:
        named = self._named(pool.clips)
        if stored := [at for at in named if _times_of(pool.clips[at].clip.segment) == _times_of(self.segment)]:
            return np.asarray(pool.vectors[stored[0]])
        streams, cache = (
            self._features(pool.store, pool.streams, [pool.clips[at] for at in named]),
            pool.projection.cache,
        )
        clip = align([streams[name] for name in pool.streams], max_steps=cache.max_steps, is_audio=cache.is_audio)
        return np.asarray(pool.projection([clip], means_only=len(clip.times_s) == 1)[0])

    def rows_in(self, pool: MomentPool) -> Tensor:
        if not (named := self._named([recording.clip for recording in pool.recordings])):
            return pool.rows_of(self._features(pool.store, pool.streams, []))
        duration_s, start_s = pool.recordings[named[0]].duration_s, self.segment.start_s or 0
        if start_s >= duration_s:
            raise MsfError(f"--like starts at {start_s:g} s, but {self.name} ends at {duration_s:.1f} s.")
        return pool.rows[named[0]][pool.steps(named[0], start_s, self.segment.end_s or duration_s)]

    def _named(self, clips: Sequence[StoredClip]) -> list[int]:
        """The clips of this file. A name that no file has may be an id, or the end of a path."""
        if self.path.exists():
            return [at for at, clip in enumerate(clips) if clip.path == self.path and not clip.clip.segment.individual]
        ids = [clip.id.removesuffix(clip.clip.segment.suffix) + clip.clip.segment.untimed.suffix for clip in clips]
        found = [at for at, name in enumerate(ids) if name == self.name]
        found = found or NameIndex([clip.clip.file for clip in clips], [clip.path for clip in clips]).find(self.name)
        if not found:
            raise MsfError(f'--like: there is no file "{self.name}", here or in the store. A part is FILE@START-END.')
        return found

    def _features(self, store: Store, streams: Sequence[str], of_file: Sequence[StoredClip]) -> Mapping[str, Features]:
        recipes, path, segment = tuple(store.recipes[name] for name in streams), self.path, self.segment
        if any(recipe.is_imported for recipe in recipes):
            raise MsfError(f"the features of {store.path} are imported, so --like takes only one of its own clips.")
        if of_file:
            path, segment = of_file[0].path, of_file[0].clip.segment.between(segment.start_s, segment.end_s)
        with compute_features([ClipRequest(path, segment, recipes)], self.compute) as results:
            ((_, outcome),) = (result for finished in results for result in finished)
        if isinstance(outcome, str) or why_empty(outcome):
            reason = outcome if isinstance(outcome, str) else why_empty(outcome)
            raise MsfError(f"cannot search by {self.name}{segment.suffix}: {reason}.")
        return outcome


def _times_of(segment: Segment) -> tuple[float, float | None]:
    return segment.start_s or 0, segment.end_s


def _seconds(text: str) -> float:
    return sum(float(part) * 60**place for place, part in enumerate(reversed(text.split(":"))))
