"""A clip classifier from words, a few labels and the unlabelled clips, as an ordinary `ridge` decoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from msf.decoders.data.examples import Examples
from msf.decoders.labelling.clip_model import ClipModel, Knowledge
from msf.decoders.labelling.neighbours import Neighbours
from msf.decoders.labelling.pool import ClipPool
from msf.decoders.labelling.words import Descriptions
from msf.decoders.learning.classifier import Classifier
from msf.decoders.learning.familiarity import REFERENCE_CLIPS, ClipSummaries, Familiarity
from msf.decoders.scores.metrics import Positions
from msf.decoders.splits.groups import joined_by
from msf.pipeline.store.store import StoredClip
from msf.pipeline.system.errors import MsfError


@dataclass(frozen=True)
class FewLabels:
    """The clips and descriptions that each fold's classifier is fitted from."""

    examples: Examples  # the labelled clips; their classes include the described ones
    labelled_groups: Positions
    unlabelled: Sequence[StoredClip]
    descriptions: Descriptions
    streams: Sequence[str]

    @cached_property
    def groups(self) -> Positions:
        """Each clip's group: the labelled clips first, then the unlabelled ones."""
        found = ClipPool(self.examples.store, self.streams, [*self.examples.clips, *self.unlabelled]).groups
        return joined_by(found.tolist(), [*self.labelled_groups.tolist(), *[None] * len(self.unlabelled)])

    def fit(self, train: Positions, test: Positions) -> tuple[Classifier, int]:
        """A classifier, and how many unlabelled clips it learned from: none that shares a group with a `test` clip."""
        labels, count = self.examples.labels, len(self.examples.clips)
        others = count + np.flatnonzero(~np.isin(self.groups[count:], self.groups[test]))
        rows, clips = np.concatenate([train, others]), [*self.examples.clips, *self.unlabelled]
        if not len(rows):
            raise MsfError("every clip is a test clip or in the group of one, which leaves none to learn from.")
        pool = ClipPool(self.examples.store, self.streams, [clips[at] for at in rows])
        targets = np.zeros((len(pool), len(labels.classes)), bool)
        if len(train):
            targets[: len(train)] = labels.targets(train)
        words = pool.word_prior(labels.classes, self.descriptions)
        neighbours = Neighbours(pool.vectors, np.arange(len(pool)))
        knowledge = Knowledge(neighbours, self.groups[rows], targets, labels.task, words)
        model = ClipModel(knowledge, np.arange(len(train)), neighbours.anchors[neighbours.anchors >= len(train)])
        summaries = ClipSummaries(pool.projection.cache)
        familiarity = Familiarity.fit(summaries, neighbours.anchors[:REFERENCE_CLIPS], self.groups[rows])
        classifier = Classifier(model.as_decoder(pool.projection), labels.task, model.temperature, familiarity)
        return classifier, len(model.unlabelled)
