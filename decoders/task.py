"""What is to be predicted. A task gives the targets, the loss, the metrics and the strata of the folds."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from msf.decoders.scores.metrics import Floats, Targets, calibration_error, class_scores, mean_average_precision


@dataclass(frozen=True)
class Task(ABC):
    name: ClassVar[str]  # in a run's config.json
    score_name: ClassVar[str]  # of the score that models are compared by; in lower case, its key in metrics.json

    @staticmethod
    def of(labels: Sequence[Sequence[int]]) -> Task:
        """The task of clips with these classes."""
        return MultiLabel() if any(len(classes) > 1 for classes in labels) else SingleLabel()

    def targets(self, labels: NDArray[np.int32], classes: int) -> Targets:
        """From each clip's classes (clips, most labels), filled up with -1, to (clips, classes)."""
        targets = np.zeros((len(labels), classes + 1), bool)
        targets[np.arange(len(labels))[:, None], labels] = True
        return targets[:, :-1]

    def strata(self, labels: Sequence[int]) -> Counter[int]:
        """How much an example adds to each class. Folds get even shares of these amounts."""
        return Counter(labels)

    def losses(self, logits: Tensor, targets: Tensor, *, smoothing: float = 0) -> Tensor:
        """(..., classes) to (...), in float32."""
        return self._cross_entropy(logits.float(), targets * (1 - smoothing) + smoothing / targets.shape[-1])

    @abstractmethod
    def _cross_entropy(self, logits: Tensor, soft_targets: Tensor) -> Tensor: ...

    @abstractmethod
    def probabilities(self, logits: Tensor) -> Tensor: ...

    @abstractmethod
    def decide(self, probabilities: Floats) -> Targets:
        """The predicted labels, as (clips, classes)."""

    @abstractmethod
    def weighted_scores(self, probabilities: Floats, targets: Targets, weights: Floats) -> Floats:
        """The score for each row of `weights` (rows, clips)."""

    def score(self, probabilities: Floats, targets: Targets) -> float:
        return float(self.weighted_scores(probabilities, targets, np.ones((1, len(targets))))[0])

    def is_right(self, probabilities: Floats, targets: Targets) -> Targets:
        """A clip is right only if all its labels are."""
        return np.asarray((self.decide(probabilities) == targets).all(1))

    def metrics(self, probabilities: Floats, targets: Targets) -> dict[str, float]:
        by_class, tested = class_scores(self.decide(probabilities), targets), targets.any(0)
        return {
            "accuracy": float(self.is_right(probabilities, targets).mean()),
            "balanced_accuracy": float(by_class["recall"][tested].mean()),
            "macro_f1": float(by_class["f1"][tested].mean()),
        }


class SingleLabel(Task):
    """Each clip has one class."""

    name, score_name = "single-label", "accuracy"

    def _cross_entropy(self, logits: Tensor, soft_targets: Tensor) -> Tensor:
        return -(soft_targets * logits.log_softmax(-1)).sum(-1)

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(-1)

    def decide(self, probabilities: Floats) -> Targets:
        return np.asarray(probabilities.argmax(1)[:, None] == np.arange(probabilities.shape[1]))

    def weighted_scores(self, probabilities: Floats, targets: Targets, weights: Floats) -> Floats:
        return np.asarray(weights @ self.is_right(probabilities, targets) / weights.sum(1).clip(min=1e-9))

    def metrics(self, probabilities: Floats, targets: Targets) -> dict[str, float]:
        error = calibration_error(probabilities.max(1), self.is_right(probabilities, targets))
        return super().metrics(probabilities, targets) | {"calibration_error": error}


class MultiLabel(Task):
    """A clip may have several classes."""

    name, score_name = "multi-label", "mAP"

    def _cross_entropy(self, logits: Tensor, soft_targets: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(logits, soft_targets.expand_as(logits), reduction="none").sum(-1)

    def probabilities(self, logits: Tensor) -> Tensor:
        return torch.sigmoid(logits)

    def decide(self, probabilities: Floats) -> Targets:
        return probabilities >= 0.5

    def weighted_scores(self, probabilities: Floats, targets: Targets, weights: Floats) -> Floats:
        return mean_average_precision(probabilities, targets, weights)

    def metrics(self, probabilities: Floats, targets: Targets) -> dict[str, float]:
        return super().metrics(probabilities, targets) | {"map": self.score(probabilities, targets)}
