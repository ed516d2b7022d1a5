"""Opening a run of either kind."""

from msf.decoders.runs.base import run_folder
from msf.decoders.runs.folder import read_description
from msf.decoders.runs.run import Run
from msf.decoders.runs.run import load_run as load_clip_run
from msf.decoders.segmentation.run import RecordingRun
from msf.decoders.segmentation.task import StepLabels
from msf.pipeline.system.arguments import command
from msf.pipeline.system.files import PathLike


@command
def load_run(path: PathLike) -> Run | RecordingRun:
    """Open a RUN, or the `best/` of an ablation's folder."""
    folder = run_folder(path)
    description = read_description(folder)
    return RecordingRun.load(folder, description) if description.get("task") == StepLabels.name else load_clip_run(path)
