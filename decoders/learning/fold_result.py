"""One fold's test predictions and scores. A run and a trial of an ablation both hold one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from msf.decoders.data.cache import Cache
from msf.decoders.data.examples import Labels
from msf.decoders.learning.classification import TrainingData
from msf.decoders.learning.classifier import Classifier
from msf.decoders.learning.tuning import Fitted
from msf.decoders.scores.metrics import Floats, Positions, stream_use
from msf.decoders.splits.folds import Split

CLIPS_FOR_STREAM_USE = 256


@dataclass
class FoldResult:
    test: Positions
    logits: Floats  # (test clips, classes), before calibration
    probabilities: Floats
    familiarity: Floats  # (test clips,)
    score: float  # accuracy or mAP
    gates: Sequence[Floats] = ()  # for each test clip (steps, streams), if the decoder has a gate over the streams
    scores_without: Sequence[float] = ()  # with each stream withheld
    val: Positions = field(default_factory=lambda: np.empty(0, int))  # training clips that were held out in turn
    val_logits: Floats = field(default_factory=lambda: np.empty(0))
    training: dict[str, Any] = field(default_factory=dict)  # as it goes into metrics.json

    def to_tensors(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Its arrays, and the rest as JSON."""
        arrays = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        arrays["gates"] = np.concatenate(self.gates) if self.gates else np.empty(0)
        facts = {name: value for name, value in vars(self).items() if name not in arrays}
        facts["gate_steps"] = [len(gate) for gate in self.gates]
        return {name: torch.from_numpy(array) for name, array in arrays.items()}, facts

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor], facts: dict[str, Any]) -> FoldResult:
        fields: dict[str, Any] = facts | {name: tensor.numpy() for name, tensor in tensors.items()}
        fields["gates"] = np.split(fields["gates"], np.cumsum(fields.pop("gate_steps"), dtype=int))[:-1]
        return cls(**fields)


def score_classifier(classifier: Classifier, cache: Cache, labels: Labels, test: Positions) -> FoldResult:
    output = classifier.on(cache.device).predict_logits(map(cache.clip, test.tolist()), withhold=True)
    every = [classifier.probabilities(logits) for logits in (output.logits, *output.logits_without)]
    score, *without = (classifier.task.score(probabilities, labels.targets(test)) for probabilities in every)
    return FoldResult(test, output.logits.numpy(), every[0], output.familiarity, score, output.gates, without)


def score_fitted(fitted: Fitted, data: TrainingData, split: Split) -> FoldResult:
    classifier, decoder, labels = fitted.classifier, fitted.classifier.decoder, data.labels
    result = score_classifier(classifier, data.cache, labels, split.test)
    result.val, result.val_logits = fitted.val, fitted.val_logits.numpy()
    curves = fitted.validated or [fitted.model]
    result.training = {
        "val_score": labels.task.score(result.val_logits, labels.targets(fitted.val)) if len(fitted.val) else None,
        "val_loss": fitted.val_loss,
        "best_epoch": fitted.model.epoch,
        "epochs": len(curves[0].losses),
        "temperature": classifier.temperature,
        "skip": decoder.config.skip,
        "parameters": decoder.count_parameters(),
        "parameters_without_projections": decoder.count_parameters(projections=False),
        "train_clips": len(split.train_and_val if decoder.config.retrain else split.train),
        "val_clips": len(fitted.val),
        "test_clips": len(split.test),
        "train_clips_per_second": fitted.model.clips_per_second,
        "losses": np.mean([model.losses for model in curves], 0).tolist(),
        "val_scores": np.mean([model.val_scores for model in curves], 0).tolist() if fitted.validated else [],
    }
    if decoder.gates_streams:  # over training clips, as in the paper's Table II
        sample = np.random.default_rng(0).permutation(split.train)[:CLIPS_FOR_STREAM_USE]
        use = stream_use(classifier.predict_logits(map(data.cache.clip, sample.tolist())).gates).mean(0)
        result.training["stream_use"] = dict(zip(decoder.config.streams, use.tolist(), strict=True))
    return result
