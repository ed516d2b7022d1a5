"""What a run or an ablation works on: examples, their groups, and the splits."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from msf.decoders.config import Config
from msf.decoders.data.examples import Examples
from msf.decoders.splits.folds import Split, SplitPlan, plan_splits
from msf.decoders.splits.groups import Grouping, find_groups
from msf.decoders.splits.leaks import Leak, find_leaks
from msf.pipeline.store.status import Tally, tally
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.hashing import digest_json
from msf.pipeline.system.log import count, log


@dataclass(frozen=True)
class EvaluationPlan:
    examples: Examples
    grouping: Grouping
    plan: SplitPlan
    leaks: list[Leak]
    states: Tally  # of all the store's clips

    @classmethod
    def of(
        cls,
        examples: Examples,
        streams: Collection[str] | None = None,
        *,
        test_lists: Sequence[PathLike] = (),
        folds: int | None = None,
        first_only: bool = False,
    ) -> "EvaluationPlan":
        grouping = find_groups(examples)
        plan = plan_splits(
            examples, grouping.groups, test_lists=test_lists, folds=folds, limit=1 if first_only else None
        )
        leaks = [] if plan.origin == "groups" else find_leaks(examples, grouping, plan.splits)
        study = cls(examples, grouping, plan, leaks, tally(examples.store, examples.store.clips, streams))
        log.info(study.describe())
        if leaks:
            log.warning(
                f"the given split may flatter the score: {count(len(leaks), 'test clip')} with a near-duplicate or "
                f"a group in training, such as {leaks[0].test} and {leaks[0].train}. The report lists them."
            )
        return study

    def describe(self) -> str:
        labels = self.examples.labels
        return (
            f"{count(len(labels.keys), 'clip')}, {count(len(labels.classes), 'class')}, {self.grouping.describe()}; "
            f"tested on {self.plan.describe()}."
        )

    @property
    def warnings(self) -> list[str]:
        """What a reader of the scores must know."""
        warnings = []
        if self.leaks:
            warnings.append(
                f"The given split may flatter the scores: it tests {count(len(self.leaks), 'clip')} "
                "with a near-duplicate or a group in training."
            )
        if self.states.pending:
            warnings.append(
                f"The extraction is unfinished: {count(self.states.pending, 'clip')} pending, and left out."
            )
        if self.states.failed:
            warnings.append(f"{count(len(self.states.failed), 'clip')} could not be read, and had no part.")
        return warnings

    @cached_property
    def _labels_digest(self) -> str:
        return digest_json([self.examples.labels.classes, self.examples.labels.indices])

    def inputs_digest(self, examples: Examples, config: Config, split: Split) -> str:
        """A hash of the clips, labels, split and recipes. `examples` may be the same clips in another store."""
        store = examples.store
        names = [name for name, recipe in store.recipes.items() if recipe.stream in config.streams]
        recipes = [store.recipes[name].identity() for name in names]
        # Imported features can change under the same key, and a clip may gain a stream or a view.
        content = [store.index(name).content_digest(examples.labels.keys) for name in names]
        return digest_json(
            [self._labels_digest, recipes, content, [part.tolist() for part in (split.train, split.val, split.test)]]
        )
