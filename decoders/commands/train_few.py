"""`msf train-decoder` with `--describe` or `--unlabelled`, on a store of clips."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from msf.decoders.catalogue import configure, decoder_digest
from msf.decoders.data.cache import Cache
from msf.decoders.data.examples import Examples, Labels
from msf.decoders.labelling.described import FewLabels
from msf.decoders.labelling.neighbours import ANCHORS
from msf.decoders.labelling.pool import clips_with_labels
from msf.decoders.labelling.tables import spelt_like
from msf.decoders.labelling.words import Descriptions, require_word_streams
from msf.decoders.learning.fold_result import score_classifier
from msf.decoders.reports.run import write_run_report
from msf.decoders.runs.finishing import write_run
from msf.decoders.runs.folder import is_finished, unfinished
from msf.decoders.runs.pooled import PooledResults
from msf.decoders.runs.run import Run, load_run
from msf.decoders.splits.plan import EvaluationPlan
from msf.pipeline.store.store import Store, StoredClip
from msf.pipeline.system.arguments import as_paths
from msf.pipeline.system.code_digest import code_digest
from msf.pipeline.system.errors import MsfError, preview
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import count, log


def train_with_few_labels(
    store: Store,
    folder: Path,
    descriptions: Descriptions,
    *,
    streams: Sequence[str],
    seed: int,
    manifest: PathLike | None,
    test_list: PathLike | None,
    refit: bool,
    keep_case: bool,
    source: PathLike | None,
    overwrite: bool,
) -> Run:
    config = configure(store, "ridge", streams, {})
    if descriptions:
        require_word_streams(store, config.streams)
    clips = clips_with_labels(store, config.streams, manifest)
    examples = Examples.of(store, [clip for clip in clips if clip.clip.labels], keep_case=keep_case)
    descriptions = spelt_like(descriptions, examples.labels.classes)
    examples = _with_described_classes(examples, descriptions)
    plan = EvaluationPlan.of(examples, test_lists=as_paths(test_list), single_run=True, needs_score=False)
    unlabelled = _sample([clip for clip in clips if not clip.clip.labels and clip.clip.split != "test"], seed)
    inputs = plan.inputs_digest(examples, config, plan.splits), [clip.key for clip in unlabelled], descriptions
    key = decoder_digest(config, code_digest(FewLabels), seed, refit, *inputs)
    if is_finished(folder, key) and not overwrite:
        log.info(f"{folder} already holds this run.")
        return load_run(folder)

    with unfinished(folder, overwrite=overwrite, key=key, inputs=[store.path, manifest, test_list]):
        given = f"{count(len(examples.clips), 'label')} and {count(len(unlabelled), 'unlabelled clip')}"
        log.info(f"Training on {', '.join(config.streams)} with {'words, ' * bool(descriptions)}{given}.")
        few = FewLabels(examples, plan.grouping.groups, unlabelled, descriptions, config.streams)
        fitted = [few.fit(split.train_and_val, split.test) for split in plan.splits]
        cache = Cache(store, examples.labels.keys, config.streams, max_steps=config.steps) if fitted else None
        folds = [
            score_classifier(classifier, cache, examples.labels, split.test)
            for (classifier, _), split in zip(fitted, plan.splits, strict=True)
            if cache
        ]
        # Few labels are too precious to leave a fold of them out, unless the user has set them aside.
        everything = np.arange(len(examples.clips))
        refitted = few.fit(everything, everything[:0]) if refit or plan.folds.origin == "groups" else None
        classifier, used = refitted or fitted[0]
        facts = {
            "train_clips": len(plan.splits[0].train_and_val) if folds else len(everything),
            "unlabelled_clips": used,
            "descriptions": descriptions,
            "temperature": classifier.temperature,
            "tested_folds": len(folds),
        }
        results = PooledResults.of(plan, config, folds, source)
        run = write_run(
            folder, results, facts, tested=fitted[0][0] if fitted else None, refitted=refitted and refitted[0],
            key=key, seed=seed, unlabelled=unlabelled,
        )  # fmt: skip
        write_run_report(folder, results, run.metrics)
    return run


def _with_described_classes(examples: Examples, descriptions: Descriptions) -> Examples:
    labels = examples.labels
    classes = sorted({*labels.classes, *descriptions})
    if len(classes) < 2:
        known = f'only "{classes[0]}"' if classes else "none"
        raise MsfError(
            f"a classifier needs two classes or more, and the labels and descriptions have {known}. Describe what "
            "else the footage shows, or find one thing with `msf search`."
        )
    if descriptions and (undescribed := [f'"{name}"' for name in classes if name not in descriptions]):
        log.warning(f"there are labels but no description for {preview(undescribed)}.")
    numbers = [classes.index(name) for name in labels.classes]
    indices = [tuple(numbers[number] for number in of_clip) for of_clip in labels.indices]
    described = frozenset(map(classes.index, descriptions))
    return replace(examples, labels=Labels(labels.keys, classes, indices, described))


def _sample(clips: Sequence[StoredClip], seed: int) -> list[StoredClip]:
    return [clips[at] for at in np.sort(np.random.default_rng(seed).permutation(len(clips))[:ANCHORS])]
