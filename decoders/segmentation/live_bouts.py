"""The bouts that are going on in a live source, with the confidence and the mark that `predict` gives a file's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msf.decoders.runs.live import Label
from msf.decoders.runs.prediction_csv import probabilities_by_class
from msf.decoders.scores.metrics import Floats, Positions
from msf.decoders.segmentation.task import BACKGROUND, StepLabels

JUDGE_EVERY_S = 0.25


@dataclass
class _Bout:
    state: int = BACKGROUND
    start_s: float = 0
    end_s: float = 0
    labels: int = 0
    summed_probability: float = 0
    familiarity: float = 1
    judged_s: float = 0  # how much of it the familiarity rests on

    @property
    def confidence(self) -> float:
        return self.summed_probability / self.labels * self.familiarity


class RunningBouts:
    """One on each of the task's tracks. Until a bout can be judged, it is as familiar as the one before."""

    def __init__(
        self,
        task: StepLabels,
        classes: Sequence[str],
        familiarity_of: Callable[[float, float], float],
        *,
        judge_from_s: float,
        min_confidence: float,
    ) -> None:
        """`familiarity_of` takes a start and an end. A bout is judged once it is `judge_from_s` long, or has ended."""
        self.task, self.classes, self.familiarity_of = task, classes, familiarity_of
        self.judge_from_s, self.min_confidence = judge_from_s, min_confidence
        self.bouts = [_Bout() for _ in range(task.tracks)]

    def label(self, start_s: float, end_s: float, states: Positions, probabilities: Floats) -> Label:
        """Of the next moment, from its states (tracks,) and probabilities (tracks, states). Background has no name."""
        for track, state in enumerate(states.tolist()):
            self._extend(track, state, float(probabilities[track, state]), start_s, end_s)
        shown = {
            self.classes[self.task.label(track, bout.state)]: bout
            for track, bout in enumerate(self.bouts)
            if bout.state != BACKGROUND and bout.confidence >= self.min_confidence
        }
        confidences = [bout.confidence for bout in shown.values()] or probabilities[:, BACKGROUND].tolist()
        return {
            "label": ";".join(shown),
            "confidence": round(min(confidences), 6),
            "unfamiliar": int(any(bout.state != BACKGROUND and bout.familiarity < 1 for bout in self.bouts)),
            "probabilities": probabilities_by_class(probabilities[:, 1:].ravel(), self.classes),
        }

    def _extend(self, track: int, state: int, probability: float, start_s: float, end_s: float) -> None:
        bout = self.bouts[track]
        if state != bout.state:
            if not bout.judged_s:
                self._judge(bout)
            bout = self.bouts[track] = _Bout(state, start_s, familiarity=bout.familiarity)
        bout.end_s, bout.labels = end_s, bout.labels + 1
        bout.summed_probability += probability
        if end_s - bout.start_s >= (bout.judged_s + JUDGE_EVERY_S if bout.judged_s else self.judge_from_s):
            self._judge(bout)

    def _judge(self, bout: _Bout) -> None:
        if bout.state != BACKGROUND:
            bout.familiarity, bout.judged_s = self.familiarity_of(bout.start_s, bout.end_s), bout.end_s - bout.start_s
