"""What a run or an ablation works on: examples, their groups, and the splits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from msf.decoders.config import Config
from msf.decoders.data.examples import Examples, Labels
from msf.decoders.scores.intervals import GroupBootstrap
from msf.decoders.scores.metrics import Positions
from msf.decoders.splits.folds import NoSplitError, Split, SplitPlan, plan_splits
from msf.decoders.splits.groups import Grouping, find_groups
from msf.decoders.splits.leaks import Leak, find_leaks
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.hashing import digest_json
from msf.pipeline.system.log import count, log

FEWEST_TEST_GROUPS = 4  # with fewer in its first fold, a single run is tested on all folds


@dataclass(frozen=True)
class EvaluationPlan:
    """It has no splits where the data cannot support a held-out score."""

    examples: Examples
    grouping: Grouping
    folds: SplitPlan
    leaks: list[Leak]

    @classmethod
    def of(
        cls,
        examples: Examples,
        *,
        test_lists: Sequence[PathLike] = (),
        folds: int | None = None,
        single_run: bool = False,
        needs_score: bool = True,
    ) -> EvaluationPlan:
        """Named groups that cannot be split are an error if it `needs_score`; found ones never are."""
        if not examples.clips:  # a model from words alone
            log.info("No clip has a label, so there is no score.")
            none = np.empty(0, np.int64)
            return cls(examples, Grouping(none, none, is_inferred=False), SplitPlan([], "groups"), [])
        grouping = find_groups(examples)
        no_score_reason = grouping.no_score_reason

        def split(limit: int | None) -> SplitPlan:
            return plan_splits(examples, grouping.groups, test_lists=test_lists, folds=folds, limit=limit)

        try:
            planned = split(1 if single_run else None)
        except NoSplitError as error:
            if needs_score and not grouping.is_inferred:
                raise NoSplitError(f"{error} With --refit it is trained without a score.") from None
            planned, no_score_reason = SplitPlan([], "groups"), no_score_reason or str(error)
        if planned.origin == "groups" and no_score_reason:
            planned = replace(planned, splits=[])
            log.warning(f"there is no held-out score: {no_score_reason.rstrip('.')}.")
        elif (
            planned.origin == "groups"
            and single_run
            and not is_enough_to_test(planned.splits[0], examples.labels, grouping.groups)
        ):
            planned = split(None)
        leaks = [] if planned.origin == "groups" else find_leaks(examples, grouping, planned.splits)
        plan = cls(examples, grouping, planned, leaks)
        log.info(plan.describe())
        if leaks:
            log.warning(
                f"the given split may flatter the score: {count(len(leaks), 'test clip')} with a near-duplicate or "
                f"a group in training, such as {leaks[0].test} and {leaks[0].train}. The report lists them."
            )
        return plan

    @property
    def splits(self) -> list[Split]:
        return self.folds.splits

    def describe(self) -> str:
        labels = self.examples.labels
        if not labels.keys:
            return f"{count(len(labels.classes), 'class')} from words alone."
        return (
            f"{count(len(labels.keys), 'clip')}, {count(len(labels.classes), 'class')}, {self.grouping.describe()}; "
            + (f"tested on {self.folds.describe()}." if self.splits else "none is held out.")
        )

    @cached_property
    def _labels_digest(self) -> str:
        labels = self.examples.labels
        return digest_json([labels.classes, labels.indices, self.grouping.groups.tolist()])

    def inputs_digest(self, examples: Examples, config: Config, splits: Sequence[Split]) -> str:
        """A hash of the clips, labels, groups, splits and recipes. `examples` may be these clips in another store."""
        store = examples.store
        names = [name for name, recipe in store.recipes.items() if recipe.stream in config.streams]
        recipes = [store.recipes[name].identity() for name in names]
        # Imported features can change under the same key, and a clip may gain a stream or a view.
        content = [store.index(name).content_digest(examples.labels.keys) for name in names]
        sides = [side.tolist() for split in splits for side in (split.train, split.val, split.test)]
        return digest_json([self._labels_digest, recipes, content, sides])


def is_enough_to_test(split: Split, labels: Labels, groups: Positions) -> bool:
    bootstrap = GroupBootstrap(np.bincount(groups[split.test]))
    has_every_class = labels.targets(split.test).any(0).all()
    return bool(has_every_class and bootstrap.groups >= FEWEST_TEST_GROUPS and not bootstrap.why_no_interval)
