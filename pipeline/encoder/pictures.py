"""The pictures that a clip's features were computed from, for reports and explanations."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from msf.pipeline.encoder.batcher import Batcher
from msf.pipeline.encoder.task import Batchers, JobState
from msf.pipeline.media.footage import Pixels
from msf.pipeline.media.segment import Segment
from msf.pipeline.reader.process import read_safely
from msf.pipeline.reader.protocol import FileJob
from msf.pipeline.recipes import Recipe
from msf.pipeline.streams import stream_of
from msf.pipeline.system.errors import UnreadableError


class _KeepPictures(Batchers):
    def backbone(self, recipe: Recipe) -> Batcher:
        return Batcher(np.stack, 1)


def pictures_of(
    path: Path, segment: Segment, recipes: Sequence[Recipe]
) -> dict[str, tuple[NDArray[np.float64], list[Pixels]]]:
    """For each stream, the times of its steps and what the backbone saw at each."""
    jobs = FileJob(path, (segment,), tuple(recipes)).by_decoding()
    return {name: steps for job in jobs for name, steps in _pictures_of_job(job).items()}


def _pictures_of_job(job: FileJob) -> dict[str, tuple[NDArray[np.float64], list[Pixels]]]:
    batchers = _KeepPictures(torch.device("cpu"))
    state = JobState(job, batchers)
    for messages in read_safely(state.job):
        for message in messages:
            state.receive(message)
    batchers.flush()
    if failure := state.ended.failure or state.clips[0].failure:
        raise UnreadableError(failure)
    (clip,) = state.clips
    return {
        recipe.name: (clip.times_s[recipe], stream_of(recipe).by_step(clip.steps[recipe], state.rows[recipe.name]))
        for recipe in job.recipes
    }
