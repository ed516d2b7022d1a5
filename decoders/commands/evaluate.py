"""`msf evaluate`: a run's scores on other labelled data."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from msf.decoders.commands.load_run import load_run
from msf.decoders.commands.recordings.evaluate import evaluate_on_recordings
from msf.decoders.commands.recordings.options import refuse_clip_options
from msf.decoders.data.cache import Cache
from msf.decoders.data.examples import Examples, Labels, labelled_clips
from msf.decoders.learning.fold_result import score_classifier
from msf.decoders.reports.run import write_run_report
from msf.decoders.reports.timeline import write_timeline_page
from msf.decoders.runs.folder import SEEN_FILE
from msf.decoders.runs.inference import Predictions
from msf.decoders.runs.pooled import PooledResults
from msf.decoders.runs.prediction_csv import prediction_columns
from msf.decoders.runs.run import Run
from msf.decoders.segmentation.run import RecordingRun
from msf.decoders.splits.groups import find_groups
from msf.decoders.task import MultiLabel, SingleLabel
from msf.decoders.timeline.scores import Span, score_timelines
from msf.decoders.timeline.windows import Windows, compute_timelines, segment_rows
from msf.pipeline.cluster.compute import Compute
from msf.pipeline.datasets.lists import read_test_lists
from msf.pipeline.datasets.sources import list_source
from msf.pipeline.encoder.schedule import ClipRequest
from msf.pipeline.media.segment import Segment
from msf.pipeline.reader.decode import OVERHANG_S
from msf.pipeline.store.store import Store, StoredClip, is_store
from msf.pipeline.system.arguments import command
from msf.pipeline.system.errors import MsfError, UsageError, preview
from msf.pipeline.system.files import PathLike, read_json, write_json
from msf.pipeline.system.log import count, log, warn_of
from msf.pipeline.system.outputs import refuse_to_replace
from msf.pipeline.system.spreadsheets import write_table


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

    Clips that the run was trained or validated on are left out. With `timeline`, `store` may also be a manifest:
    the run slides over each recording, and is scored against the labelled segments.
    """
    model, folder = run if isinstance(run, Run | RecordingRun) else load_run(run), Path(output)
    refuse_to_replace(folder, overwrite=overwrite)
    if folder.resolve() == model.path.resolve():
        raise UsageError(f"{output} is the run itself; choose another folder.")
    if isinstance(model, RecordingRun):
        refuse_clip_options(window=window, stride=stride, background=background)
        return evaluate_on_recordings(
            model, store, folder, manifest=manifest, test_list=test_list, source=source,
            min_confidence=min_confidence, compute=Compute(device=device),
        )  # fmt: skip
    if timeline:
        windows = Windows.like(model, window, stride)
        return evaluate_timelines(
            model, manifest or store, folder, windows, Compute(device=device), min_confidence, background
        )
    opened = model.open_store(store)
    clips = labelled_clips(opened, model.config.streams, manifest=manifest)
    if test_list is not None:
        lists = read_test_lists(test_list, [clip.clip.file for clip in clips])
        clips = [clips[at] for at in sorted({at for found in lists for at in found.test})]
    seen, is_own_store = read_json(model.path / SEEN_FILE), opened.path.resolve() == model.store_path.resolve()
    unseen, warnings = _without_seen(clips, seen, is_own_store=is_own_store, is_given=test_list is not None)
    warn_of(warnings)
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
    findings = PooledResults(
        examples, find_groups(examples).groups, model.config, [scored], model.classifier.task, None, source
    )
    facts = {
        "decoder": model.config.decoder,
        "streams": model.config.streams,
        "clips_of_unknown_classes": len(unseen) - len(known),
    }
    metrics = findings.write(folder, facts | {"clips_left_out_as_seen": len(clips) - len(unseen), "warnings": warnings})
    write_run_report(folder, findings, metrics)
    return metrics


def _without_seen(
    clips: Sequence[StoredClip], seen: dict[str, Collection[str]], *, is_own_store: bool, is_given: bool
) -> tuple[list[StoredClip], list[str]]:
    """The clips to score, and any warning. A test list `is_given`, and keeps its relatives of trained clips.

    A group from a file's name is one recording everywhere. In another store, a manifest's "1" may be chance.
    """
    keys, groups = set(seen["keys"]), set(seen["groups"])

    def is_seen(clip: StoredClip) -> bool:
        is_sure = not is_given and (is_own_store or clip.clip.group is None)
        return clip.key in keys or (is_sure and clip.clip.named_group in groups)

    if not (unseen := [clip for clip in clips if not is_seen(clip)]):
        return list(clips), [
            "The run was trained on all these clips or their groups, so the scores say nothing about new ones."
        ]
    if len(unseen) < len(clips):
        log.info(f"Left out {count(len(clips) - len(unseen), 'clip')} that the run has seen, or whose group it has.")
    related = sum(clip.clip.named_group in groups for clip in unseen)
    return unseen, [
        f"The scores may flatter: groups of the same names as those of {count(related, 'clip')} were trained on."
    ] * bool(related)


def evaluate_timelines(
    run: Run,
    source: PathLike,
    folder: Path,
    windows: Windows,
    compute: Compute,
    min_confidence: float,
    background: str | None,
) -> dict[str, Any]:
    if is_store(source):
        clips = [(clip.path, clip.clip) for clip in Store(source).clips]
    else:
        listed = list_source(source)
        clips = [(listed.root / clip.file, clip) for clip in listed.clips]
    numbers = run.class_numbers(
        {label for _, clip in clips for label in clip.labels} | ({background} if background else set())
    )
    truth: defaultdict[str, list[Span]] = defaultdict(list)
    for path, clip in clips:
        for label in numbers.keys() & set(clip.labels):
            truth[str(path)].append((numbers[label], clip.segment.start_s or 0, clip.segment.end_s or np.inf))
    if not truth:
        raise MsfError(f"{source} has no segment labelled with one of the run's classes.")
    faults = Predictions()
    recordings = [(name, ClipRequest(Path(name), Segment(), tuple(run.recipes))) for name in truth]
    timelines = list(compute_timelines(run, recordings, windows, compute, min_confidence, faults))
    for fault in faults.failed:
        log.warning(f"left out {fault.path}: {fault.reason}.")
    for timeline in timelines:
        if late := sum(
            timeline.edges_s[-1] + OVERHANG_S < (start_s if end_s == np.inf else end_s)
            for _, start_s, end_s in truth[timeline.name]
        ):
            log.warning(
                f"{timeline.name} ends at {timeline.edges_s[-1]:.1f} s, before {count(late, 'labelled segment')}."
            )
    if not timelines:
        raise MsfError("none of the recordings could be read.")
    metrics = score_timelines(timelines, [truth[t.name] for t in timelines], run.classes, numbers.get(background or ""))
    rows = segment_rows(timelines, run.classes, every_class=False)
    write_table(folder / "predictions.csv", prediction_columns([], ["start_s", "end_s"], every_class=False), rows)
    write_json(folder / "metrics.json", metrics)
    write_timeline_page(folder / "report.html", run, timelines, windows, truth=truth, metrics=metrics)
    return metrics
