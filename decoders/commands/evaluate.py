"""`msf evaluate`: a run's scores on other labelled data."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from msf.decoders.data.cache import Cache
from msf.decoders.data.examples import Examples, Labels, labelled_clips
from msf.decoders.learning.fold_result import score_classifier
from msf.decoders.runs.pooled import Findings
from msf.decoders.runs.run import SEEN_FILE, Run, load_run
from msf.decoders.splits.groups import find_groups
from msf.pipeline.cluster.compute import Compute
from msf.pipeline.datasets.lists import read_test_lists
from msf.pipeline.store.store import StoredClip
from msf.pipeline.system.arguments import command
from msf.pipeline.system.errors import MsfError, UsageError, preview
from msf.pipeline.system.files import PathLike, read_json, refuse_to_replace
from msf.pipeline.system.log import count, log, warn_of


@command
def evaluate(
    run: PathLike | Run,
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
    model, folder = run if isinstance(run, Run) else load_run(run), Path(output)
    refuse_to_replace(folder, overwrite=overwrite)
    if folder.resolve() == model.path.resolve():
        raise UsageError(f"{output} is the run itself; choose another folder.")
    if timeline:
        from msf.decoders.timeline.scores import evaluate_timelines
        from msf.decoders.timeline.windows import Windows

        windows = Windows.like(model, window, stride)
        return evaluate_timelines(
            model, manifest or store, folder, windows, Compute(device=device), min_confidence, background
        )
    from msf.decoders.reports.run import write_run_report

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
    if examples.labels.multi_label and not model.classifier.multi_label:
        raise MsfError(f"{store} has clips with several labels, and the run gives one label a clip.")

    cache = Cache(opened, examples.labels.keys, model.config.streams, max_steps=model.config.steps)
    scored = score_classifier(model.classifier, cache, examples.labels, np.arange(len(known)))
    findings = Findings(
        examples, find_groups(examples).groups, model.config, [scored], model.classifier.multi_label, None, source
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
