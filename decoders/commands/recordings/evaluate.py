"""`msf evaluate` for a run that labels recordings."""

from pathlib import Path
from typing import Any

from msf.decoders.commands.recordings.sources import open_source
from msf.decoders.commands.temporary_store import stored
from msf.decoders.reports.recordings.run import write_recording_report
from msf.decoders.segmentation.excerpts import scored_excerpts
from msf.decoders.segmentation.groups import group_excerpts, unseen_excerpts
from msf.decoders.segmentation.plan import labelled
from msf.decoders.segmentation.results import RecordingResults
from msf.decoders.segmentation.run import RecordingRun
from msf.pipeline.cluster.compute import Compute
from msf.pipeline.datasets.lists import read_test_lists
from msf.pipeline.recordings.stored import stored_recordings
from msf.pipeline.system.errors import MsfError, preview
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import count


def evaluate_on_recordings(
    run: RecordingRun,
    labelled_source: PathLike,
    folder: Path,
    *,
    manifest: PathLike | None,
    test_list: PathLike | None,
    source: PathLike | None,
    min_confidence: float,
    compute: Compute,
) -> dict[str, Any]:
    """`labelled_source` is a store of recordings, or a manifest, whose files then go into a temporary one."""
    with stored(run, open_source(run, labelled_source, with_labels=True), compute) as store:
        recordings = labelled(stored_recordings(store, manifest), run.config.streams)
        if test_list is not None:
            clips = [recording.clip for recording in recordings]
            lists = read_test_lists(test_list, [clip.clip.file for clip in clips], [clip.path for clip in clips])
            recordings = [recordings[at] for at in sorted({at for found in lists for at in found.test})]
        numbers = run.class_numbers({bout.label for recording in recordings for bout in recording.bouts})
        if not numbers:
            raise MsfError(f"{labelled_source} has none of the run's classes ({preview(run.classes)}).")
        is_own_store = store.path.resolve() == run.store_path.resolve()
        excerpts = unseen_excerpts(run.path, scored_excerpts(recordings, numbers), is_own_store=is_own_store)
        labellings = [run.segmenter.label(excerpt, min_confidence=min_confidence) for excerpt in excerpts]
        results = RecordingResults(excerpts, group_excerpts(excerpts), labellings, run.classes)
        metrics = results.write(folder, {"decoder": run.config.decoder, "streams": run.config.streams})
        lead = f"Scored on {count(metrics['test_recordings'], 'recording')} of {Path(labelled_source).name}."
        write_recording_report(folder, lead, run.config, results, metrics, source)
    return metrics
