"""The features that a run on recordings needs, from a store or from media."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msf.decoders.segmentation.run import RecordingRun
from msf.pipeline.cluster.compute import Compute
from msf.pipeline.commands.extract_recordings import store_recordings
from msf.pipeline.datasets.sources import list_source
from msf.pipeline.recordings.stored import has_recordings
from msf.pipeline.store.store import Store, is_store
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.files import PathLike


@contextmanager
def recordings_in(run: RecordingRun, source: PathLike, compute: Compute) -> Iterator[Store]:
    """Media go through a temporary store, so they take the code of `extract` and no memory."""
    if is_store(source):
        if not has_recordings(Store(source)):
            raise MsfError(f"{source} holds clips, but the run labels recordings; extract with --recordings.")
        yield run.open_store(source)
        return
    with tempfile.TemporaryDirectory(prefix="msf-") as scratch:
        store_recordings(list_source(source), Path(scratch, "store"), run.recipes, compute)
        yield Store(Path(scratch, "store"))
