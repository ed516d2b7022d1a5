"""The features that a run on recordings needs, from a store or from media."""

from dataclasses import replace

from msf.decoders.segmentation.run import RecordingRun
from msf.pipeline.datasets.clips import Clip, Source
from msf.pipeline.datasets.sources import list_source
from msf.pipeline.recordings.stored import has_recordings
from msf.pipeline.store.store import Store, is_store
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.files import PathLike


def open_source(run: RecordingRun, source: PathLike, *, with_labels: bool) -> Store | Source:
    """A store that the run can read, or a list of media."""
    if not is_store(source):
        has_pictures = not all(recipe.is_audio for recipe in run.recipes)
        listed = list_source(
            source, folder_fps=run.folder_fps, frames_anywhere=has_pictures, to_predict=not with_labels, recordings=True
        )
        unlabelled = dict.fromkeys(Clip(clip.file, clip.segment.untimed) for clip in listed.clips)
        return listed if with_labels else replace(listed, clips=list(unlabelled))
    if not has_recordings(Store(source)):
        raise MsfError(f"{source} holds clips, but the run labels recordings; extract with --recordings.")
    return run.open_store(source)
