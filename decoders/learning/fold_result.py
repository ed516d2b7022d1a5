"""What is kept of a classifier's encounter with its test clips. A run and a trial of an ablation both hold one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from msf.decoders.data.cache import Cache
from msf.decoders.data.examples import Labels
from msf.decoders.learning.classification import Fitted
from msf.decoders.learning.classifier import Classifier
from msf.decoders.scores.intervals import GroupBootstrap
from msf.decoders.scores.metrics import Floats, Positions, stream_use
from msf.decoders.splits.folds import Split
from msf.decoders.task import Task
from msf.pipeline.system.tensors import read_tensors, write_tensors

CLIPS_FOR_STREAM_USE = 256


@dataclass
class FoldResult:
    test: Positions
    probabilities: Floats  # (test clips, classes)
    gates: Sequence[Floats]  # for each test clip (steps, streams), if the decoder has a gate over the streams
    score: float  # accuracy or mAP
    scores_without: list[float]  # with each stream withheld
    training: dict[str, Any] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        arrays = {
            "test": self.test,
            "probabilities": self.probabilities,
            "gates": np.concatenate(self.gates) if self.gates else np.empty(0),
            "steps": np.array([len(gate) for gate in self.gates], int),
        }
        facts = {"score": self.score, "scores_without": self.scores_without, "training": self.training}
        write_tensors(path, {name: torch.from_numpy(array) for name, array in arrays.items()}, facts)

    @classmethod
    def load(cls, path: Path) -> "FoldResult":
        tensors, facts = read_tensors(path)
        gates = np.split(tensors["gates"].numpy(), tensors["steps"].cumsum(0).tolist())[:-1]
        return cls(tensors["test"].numpy(), tensors["probabilities"].numpy(), gates, **facts)


def score_classifier(classifier: Classifier, cache: Cache, labels: Labels, test: Positions) -> FoldResult:
    verdicts = classifier.predict_logits(map(cache.clip, test.tolist()), withhold=True)
    targets = labels.targets(test)
    every = [classifier.probabilities(logits) for logits in (verdicts.logits, *verdicts.logits_without)]
    scores = [classifier.task.score(probabilities, targets) for probabilities in every]
    return FoldResult(test, every[0], verdicts.gates, scores[0], scores[1:])


def score_fitted(fitted: Fitted, cache: Cache, labels: Labels, split: Split) -> FoldResult:
    classifier, decoder = fitted.classifier, fitted.classifier.decoder
    scored = score_classifier(classifier, cache, labels, split.test)
    val_score = fitted.val_scores[fitted.best_epoch - 1]
    scored.training = {
        "val_score": None if np.isnan(val_score) else val_score,
        "val_loss": fitted.val_loss,
        "best_epoch": fitted.best_epoch,
        "epochs": len(fitted.losses),
        "temperature": classifier.temperature,
        "parameters": decoder.count_parameters(),
        "parameters_without_projections": decoder.count_parameters(projections=False),
        "train_clips": len(split.train),
        "val_clips": len(split.val),
        "test_clips": len(split.test),
        "train_clips_per_second": len(split.train) * len(fitted.losses) / fitted.seconds,
        "losses": fitted.losses,
        "val_scores": fitted.val_scores if len(split.val) else [],
    }
    if decoder.gates_streams:  # over training clips, as in the paper's Table II
        sample = np.random.default_rng(0).permutation(split.train)[:CLIPS_FOR_STREAM_USE]
        use = stream_use(classifier.predict_logits(map(cache.clip, sample.tolist())).gates).mean(0)
        scored.training["stream_use"] = dict(zip(decoder.config.streams, use.tolist(), strict=True))
    return scored


def resample_scores(
    variants: Sequence[Sequence[FoldResult]], labels: Labels, groups: Positions, task: Task
) -> tuple[GroupBootstrap, Floats]:
    """(variants, resamples): each variant's mean over its trials. Resamples are shared, so differences are paired."""
    tested = np.unique(np.concatenate([result.test for result in variants[0]]))
    bootstrap = GroupBootstrap(np.bincount(groups[tested], minlength=groups.max() + 1))
    chunks = [
        [
            np.mean([task.weighted_scores(r.probabilities, labels.targets(r.test), weights[:, r.test]) for r in rs], 0)
            for rs in variants
        ]
        for weights in bootstrap.weights(groups)
    ]
    return bootstrap, np.concatenate(chunks, axis=1)
