"""What a run or an ablation on recordings works on: excerpts, their groups, and the splits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from msf.decoders.data.examples import Examples, Labels
from msf.decoders.scores.metrics import Positions
from msf.decoders.segmentation.blocks import cut_into_blocks
from msf.decoders.segmentation.excerpts import Excerpt, name_classes, scored_excerpts
from msf.decoders.segmentation.groups import group_excerpts, without_repeats
from msf.decoders.segmentation.task import StepLabels
from msf.decoders.splits.folds import VALIDATION_PARTS, Split, SplitPlan, deal, plan_splits
from msf.decoders.splits.plan import is_enough_to_test
from msf.pipeline.recordings.stored import StoredRecording
from msf.pipeline.system.errors import MsfError, preview
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.hashing import digest_json
from msf.pipeline.system.log import count, log

MOST_VALIDATED = 0.25  # of the training time; with fewer groups than that allows, all of them are learned from


@dataclass(frozen=True)
class RecordingPlan:
    excerpts: list[Excerpt]
    groups: Positions
    classes: list[str]
    task: StepLabels
    folds: SplitPlan
    margin_s: float | None  # between blocks of time; None where whole groups are held out

    @classmethod
    def of(
        cls,
        recordings: Sequence[StoredRecording],
        *,
        test_lists: Sequence[PathLike] = (),
        folds: int | None = None,
        single_run: bool = False,
        keep_case: bool = False,
    ) -> RecordingPlan:
        """A `single_run` is tested on one split, unless that has too few groups or lacks a class."""
        classes, numbers = name_classes(recordings, keep_case=keep_case)
        excerpts = scored_excerpts(recordings, numbers)
        groups, margin_s = group_excerpts(excerpts), None
        is_given = test_lists or any(
            recording.fold or recording.split not in (None, "train") for recording in recordings
        )
        if not is_given and (reason := _why_no_group_is_spare(excerpts, groups)):
            excerpts, groups, margin_s = cut_into_blocks(without_repeats(excerpts))
            log.warning(
                f"{reason}, so the test is on blocks of time, with {margin_s:.2g} s left out between them. "
                "The score holds for this footage, and may be lower on another animal, person or scene."
            )
        task = StepLabels.of_truths([excerpt.truth for excerpt in excerpts], len(classes))
        examples = Examples(recordings[0].store, [e.recording.clip for e in excerpts], _labels(excerpts, classes))
        splits = plan_splits(examples, groups, test_lists=test_lists, folds=folds)
        first, *_ = _with_bouts(splits, excerpts)
        if splits.origin == "groups":
            _warn_of_untested_groups(excerpts, groups, classes, splits)
        if single_run and splits.origin != "groups" and len(splits.splits) > 1:
            log.info(f'Testing on "{first.name}" of {len(splits.splits)} given splits; `msf ablate` runs them all.')
        if single_run and (splits.origin != "groups" or is_enough_to_test(first, examples.labels, groups)):
            splits = replace(splits, splits=[first])
        plan = cls(excerpts, groups, classes, task, splits, margin_s)
        log.info(plan.describe())
        plan._warn_of_shared_groups()
        return plan

    @property
    def tests_everything(self) -> bool:
        """Whether its splits are folds, as opposed to given test sets."""
        return self.folds.origin in ("groups", "fold")

    def describe(self) -> str:
        recordings = count(len({excerpt.recording.id for excerpt in self.excerpts}), "recording")
        minutes = sum(excerpt.truth.duration_s for excerpt in self.excerpts) / 60
        classes = count(len(self.classes), "overlapping class" if self.task.overlapping else "class")
        unit = "group" if self.margin_s is None else "block"
        folds = self.folds.describe().replace("whole groups", f"whole {unit}s")
        groups = count(int(self.groups.max()) + 1, unit)
        return f"{recordings}, {minutes:,.1f} scored minutes, {classes}, {groups}; tested on {folds}."

    def _warn_of_shared_groups(self) -> None:
        shared = {
            self.excerpts[at].recording.id
            for split in self.folds.splits
            for at in split.test[np.isin(self.groups[split.test], self.groups[self.learned(split)])]
        }
        if shared:
            log.warning(
                f"the given split may flatter the score: it tests {count(len(shared), 'recording')} with a copy or "
                f"a group in training: {preview(sorted(shared))}."
            )

    def learned(self, split: Split | None) -> Positions:
        """The excerpts that training reads: those of a split, or all."""
        return np.arange(len(self.excerpts)) if split is None else split.train_and_val

    def training_set(self, split: Split | None, members: int) -> tuple[list[Excerpt], list[Positions]]:
        """The excerpts, and which of them each member validates on. These differ, so together they learn from all."""
        positions = self.learned(split)
        excerpts = [self.excerpts[at] for at in positions]
        is_given = np.array([excerpt.recording.split == "val" for excerpt in excerpts])
        if split is not None and self.folds.origin == "split" and is_given.any():
            return excerpts, [np.flatnonzero(is_given)] * members
        labels = _labels(self.excerpts, self.classes)
        parts, targets = deal(labels, self.groups, positions, VALIDATION_PARTS), labels.targets(positions)
        lengths_s = np.array([excerpt.truth.duration_s for excerpt in excerpts])
        spare = [
            np.flatnonzero(held)
            for held in (parts == part for part in range(VALIDATION_PARTS))
            if 0 < lengths_s[held].sum() <= MOST_VALIDATED * lengths_s.sum()
            and (targets[~held].any(0) == targets.any(0)).all()
        ]
        return excerpts, (spare + [positions[:0]] * members)[:members]

    def inputs_digest(self, streams: Sequence[str], split: Split) -> str:
        """A hash of the footage, its labels and groups, the recipes and the split."""
        store = self.excerpts[0].recording.store
        recipes = [store.recipes[name].identity() for name in streams]
        return digest_json([self._labels_digest, recipes, [s.tolist() for s in (split.train, split.val, split.test)]])

    @cached_property
    def _labels_digest(self) -> str:
        excerpts = [
            digest_json([e.recording.key, e.truth.start_s, e.truth.end_s, list(e.truth.rows())]) for e in self.excerpts
        ]
        return digest_json([self.classes, excerpts, self.groups.tolist()])


def labelled(recordings: Sequence[StoredRecording], streams: Sequence[str]) -> list[StoredRecording]:
    """The recordings with scored time and one of the streams. Says what is left out."""
    usable = [recording for recording in recordings if any(recording.stream(name).steps for name in streams)]
    if len(usable) < len(recordings):
        log.info(f"Left out {count(len(recordings) - len(usable), 'recording')} without {' or '.join(streams)}.")
    scored = [recording for recording in usable if recording.scored]
    if not any(recording.bouts for recording in scored):
        raise MsfError("no recording has a labelled bout; give --manifest a CSV with path, label, start_s and end_s.")
    if len(scored) < len(usable):
        log.info(f"Left out {count(len(usable) - len(scored), 'recording')} without a label.")
    return scored


def _with_bouts(folds: SplitPlan, excerpts: Sequence[Excerpt]) -> list[Split]:
    """Finding nothing where there is nothing would be a perfect score, so a test needs bouts."""
    splits = [split for split in folds.splits if any(len(excerpts[at].truth) for at in split.test)]
    if not splits:
        raise MsfError("no footage that can be held out has a bout; label more of them, or give another split.")
    return splits


def _labels(excerpts: Sequence[Excerpt], classes: Sequence[str]) -> Labels:
    """For folds, an excerpt is an example whose labels are the classes in it, and the background."""
    indices = [(*np.unique(excerpt.truth.labels).tolist(), len(classes)) for excerpt in excerpts]
    return Labels([excerpt.name for excerpt in excerpts], [*classes, "background"], indices)


def _why_no_group_is_spare(excerpts: Sequence[Excerpt], groups: Positions) -> str:
    if not groups.max():
        return "there is only one recording" if len({e.recording.id for e in excerpts}) == 1 else "there is one group"
    holders = _groups_by_class(excerpts, groups)
    needed = {min(found) for found in holders.values() if len(found) == 1}
    return "every labelled group has a class that no other has" if needed >= set().union(*holders.values()) else ""


def _groups_by_class(excerpts: Sequence[Excerpt], groups: Positions) -> dict[int, set[int]]:
    holders: dict[int, set[int]] = {}
    for excerpt, group in zip(excerpts, groups.tolist(), strict=True):
        for label in np.unique(excerpt.truth.labels).tolist():
            holders.setdefault(label, set()).add(group)
    return holders


def _warn_of_untested_groups(
    excerpts: Sequence[Excerpt], groups: Positions, classes: Sequence[str], folds: SplitPlan
) -> None:
    """A group stays in training if a class would otherwise have no bout to learn from."""
    tested = {group for split in folds.splits for group in groups[split.test].tolist()}
    holders = sorted(_groups_by_class(excerpts, groups).items())
    untested = {f'"{classes[label]}"': found for label, found in holders if found.isdisjoint(tested)}
    name_of = {group: e.recording.group or e.name for group, e in zip(groups.tolist(), excerpts, strict=True)}
    kept = []
    for group in sorted(set().union(*untested.values())):
        only_here = [name for name, found in untested.items() if found == {group}]
        kept.append(f"{name_of[group]} (for {preview(only_here or [n for n in untested if group in untested[n]])})")
    if kept:
        log.warning(
            f"never held out, since training would then lack a class: {preview(kept)}. So the score rests on "
            f"{count(len(tested), 'group')} of {len(name_of)}, and there is no test of {preview(list(untested))}. "
            "Label such a class in a second group, or merge or remove it."
        )
