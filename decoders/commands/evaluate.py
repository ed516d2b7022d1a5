"""`msf evaluate`: a run's scores on other labelled data."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from msf.decoders.commands.evaluate_timelines import clips_of_test_list, evaluate_timelines
from msf.decoders.commands.load_run import load_run
from msf.decoders.commands.recordings.evaluate import evaluate_on_recordings
from msf.decoders.commands.recordings.options import refuse_clip_options
from msf.decoders.commands.temporary_store import stored
from msf.decoders.data.cache import Cache
from msf.decoders.data.examples import Examples, Labels, labelled_clips
from msf.decoders.learning.fold_result import score_classifier
from msf.decoders.reports.run import write_run_report
from msf.decoders.runs.pooled import PooledResults
from msf.decoders.runs.run import Run
from msf.decoders.runs.seen import RunMemory
from msf.decoders.segmentation.run import RecordingRun
from msf.decoders.splits.groups import find_groups
from msf.decoders.splits.summaries import summarise_stored
from msf.decoders.task import MultiLabel, SingleLabel
from msf.decoders.timeline.windows import Windows
from msf.pipeline.cluster.compute import Compute
from msf.pipeline.datasets.sources import list_source
from msf.pipeline.store.store import Store, is_store
from msf.pipeline.system.arguments import command
from msf.pipeline.system.devices import CPU, announce
from msf.pipeline.system.errors import MsfError, UsageError, preview
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.outputs import refuse_to_replace


@command
def evaluate(
    run: PathLike | Run | RecordingRun,
    store: PathLike,
    output: PathLike,
    *,
    manifest: PathLike | None = None,
    test_list: PathLike | None = None,
    source: PathLike | None = None,
    timeline: bool = False,
    window: float | None = None,
    stride: float | None = None,
    min_confidence: float = 0,
    background: str | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write metrics.json, predictions.csv and report.html, and return the metrics.

    Footage that the run has seen is left out, and if that is all of it, this fails. `store` may also be labelled media,
    as `extract` takes them. With `timeline`, the run slides over each recording, and is scored against its segments.
    """
    model, folder = run if isinstance(run, Run | RecordingRun) else load_run(run), Path(output)
    refuse_to_replace(folder, overwrite=overwrite, inputs=[model.path, store, manifest, test_list])
    if isinstance(model, RecordingRun):
        refuse_clip_options(window=window, stride=stride, background=background)
        return evaluate_on_recordings(
            model, store, folder, manifest=manifest, test_list=test_list, source=source,
            min_confidence=min_confidence, compute=Compute(device=device),
        )  # fmt: skip
    if timeline:
        windows = Windows.like(model, window, stride)
        return evaluate_timelines(
            model,
            manifest or store,
            folder,
            windows,
            Compute(device=device),
            test_list=test_list,
            min_confidence=min_confidence,
            background=background,
        )
    if min_confidence or (window, stride, background) != (None, None, None):
        raise UsageError("--window, --stride, --min-confidence and --background go with --timeline.")
    if is_store(store):
        announce(CPU, "float32")
        return _evaluate_on_clips(model, model.open_store(store), store, folder, manifest, test_list, source)
    model.refuse_imported()
    listed = list_source(store, folder_fps=model.folder_fps)
    if manifest is None and not any(clip.labels for clip in listed.clips):
        raise MsfError(f"{store} has no labels to score against; `msf predict` labels it.")
    with stored(model, listed, Compute(device=device)) as opened:
        return _evaluate_on_clips(model, opened, store, folder, manifest, test_list, source)


def _evaluate_on_clips(
    model: Run,
    opened: Store,
    store: PathLike,
    folder: Path,
    manifest: PathLike | None,
    test_list: PathLike | None,
    source: PathLike | None,
) -> dict[str, Any]:
    """`store` is what the user has named."""
    clips = labelled_clips(opened, model.config.streams, manifest=manifest)
    if test_list is not None:
        clips = clips_of_test_list(clips, test_list)
    memory = RunMemory(model)
    unseen = memory.unseen(
        clips,
        partial(summarise_stored, opened, opened.index(memory.stream)),
        is_own_store=model.store_path.resolve() == opened.path.resolve(),
        is_test_list=test_list is not None,
    )
    numbers = model.class_numbers({label for clip in unseen for label in clip.clip.labels})
    known = [clip for clip in unseen if all(label in numbers for label in clip.clip.labels)]
    if not known:
        raise MsfError(f"{store} has none of the run's classes ({preview(model.classes)}).")
    indices = [tuple(sorted({numbers[label] for label in clip.clip.labels})) for clip in known]
    examples = Examples(opened, known, Labels([clip.key or "" for clip in known], model.classes, indices))
    if (examples.labels.task, model.classifier.task) == (MultiLabel(), SingleLabel()):
        raise MsfError(f"{store} has clips with several labels, and the run gives one label a clip.")

    cache = Cache(opened, examples.labels.keys, model.config.streams, max_steps=model.config.steps)
    scored = score_classifier(model.classifier, cache, examples.labels, np.arange(len(known)))
    results = PooledResults(
        examples, find_groups(examples).groups, model.config, [scored], model.classifier.task, None, source
    )
    facts = {
        "decoder": model.config.decoder,
        "streams": model.config.streams,
        "clips_of_unknown_classes": len(unseen) - len(known),
        "clips_left_out_as_seen": len(clips) - len(unseen),
    }
    metrics = results.write(folder, facts)
    write_run_report(folder, results, metrics)
    return metrics
