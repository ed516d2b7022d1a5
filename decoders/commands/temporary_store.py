"""Media go through a temporary store, so that they take the code of `extract` and no memory."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msf.decoders.runs.run import Run
from msf.decoders.segmentation.run import RecordingRun
from msf.pipeline.cluster.compute import Compute
from msf.pipeline.commands.extract import store_clips
from msf.pipeline.commands.extract_recordings import store_recordings
from msf.pipeline.datasets.clips import Source
from msf.pipeline.store.store import Store


@contextmanager
def stored(run: Run | RecordingRun, source: Store | Source, compute: Compute) -> Iterator[Store]:
    """With the features that the run reads. Messages and reports name the store, so it has the source's name."""
    if isinstance(source, Store):
        yield source
        return
    with tempfile.TemporaryDirectory(prefix="msf-") as scratch:
        path = Path(scratch, source.location.name)
        (store_recordings if isinstance(run, RecordingRun) else store_clips)(source, path, run.recipes, compute)
        yield Store(path)
