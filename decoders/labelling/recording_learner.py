"""What the stretches scored so far say about a pool of recordings. Make a new learner whenever they change."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from msf.decoders.labelling.choosing import choose, mixed
from msf.decoders.labelling.holdout import TEST, TRAIN, Score
from msf.decoders.labelling.lessons import BACKGROUND, Teacher, is_lone_bout, scored_lesson
from msf.decoders.labelling.moments import MomentPool
from msf.decoders.labelling.step_model import StepModel
from msf.decoders.labelling.words import Descriptions
from msf.decoders.scores.metrics import Floats, Positions
from msf.decoders.scores.segmentation import Segmentation
from msf.decoders.scores.segments import SegmentScores
from msf.decoders.segmentation.excerpts import Excerpt, scored_excerpts
from msf.decoders.segmentation.results import RecordingResults
from msf.decoders.segmentation.segmenter import Labelling
from msf.decoders.segmentation.task import StepLabels
from msf.pipeline.recordings.stored import StoredRecording

FOLDS = 3
CURVE_SHARES = (0.25, 0.5)
LONGEST_PIECE_S = 30
DOUBTED = 0.2  # scored time is doubted where its label has a lower probability
SHORTEST_DOUBT_STEPS = 2


@dataclass(frozen=True)
class Stretch:
    recording: int
    start_s: float
    end_s: float
    reason: str = ""  # as for a clip's `Suggestion`; of a doubt, the class that the model sees there, or "background"
    split: str = TRAIN


Fold = tuple[list[Excerpt], list[Excerpt]]  # to train on, and to hold out


class RecordingLearner:
    def __init__(
        self,
        pool: MomentPool,
        recordings: Sequence[StoredRecording],
        descriptions: Descriptions | None = None,
        *,
        pause: Callable[[], None] = lambda: None,
    ) -> None:
        """`recordings` are some of the pool's, with their bouts, their scored time and their split.

        The score, its curve and the doubts take about ten trainings, and call `pause` before each.
        """
        self._pause = pause
        self.pool, self.descriptions = pool, dict(descriptions or {})
        self.recordings = [recording for recording in recordings if recording.id in pool.positions]
        named = {bout.label for recording in self.recordings for bout in recording.bouts}
        self.classes = sorted(named | (self.descriptions.keys() - {BACKGROUND}))
        self.excerpts = scored_excerpts(self.recordings, {name: number for number, name in enumerate(self.classes)})
        self.task = StepLabels.of_truths([excerpt.truth for excerpt in self.excerpts], len(self.classes))
        self._labels = pool.window_labels(self.recordings)
        self._guessed: dict[int, Floats] = {}

    def probabilities(self, recording: int) -> Floats:
        """(steps, classes), at the pool's rate. The rest is background."""
        if not self.classes:
            return np.empty((len(self.pool.rows[recording]), 0), np.float32)
        return self._states(recording)[..., 1:].reshape(-1, len(self.classes))

    def bouts(self, recording: int) -> Segmentation:
        """The guesses for a whole recording, each with its confidence."""
        duration_s = self.pool.recordings[recording].duration_s
        if not self.classes:
            return Segmentation.of([], 0, duration_s)
        found = self._model.bouts(self._states(recording), 0, 0, duration_s)
        if (seen := self.pool.seen[recording]) == [(0, duration_s)]:
            return found
        return Segmentation.of((row for span in seen for row in found.within(*span).rows()), 0, duration_s)

    def suggest(self, number: int, skipped: Sequence[Stretch] = ()) -> list[Stretch]:
        """Stretches to score, the most useful first, with random ones for the test spread among them."""
        pool, windows = self.pool, self.pool.windows
        passed = [at for each in skipped for at in windows.overlapping(each.recording, each.start_s, each.end_s)]
        free, tests = pool.holdout.next(self._labels, passed, number)
        scored, groups = np.array(list(self._labels), np.int64), pool.groups[windows.recordings]
        doubts = self._window_doubts(free)
        picks = choose(pool.window_vectors.__getitem__, scored, free, doubts, groups, number - len(tests))
        reason = "uncertain" if self.classes else "varied"
        chosen = [Stretch(*windows.span(at), reason, TRAIN) for at in picks]
        return mixed(chosen, [Stretch(*windows.span(at), "random", TEST) for at in tests])

    @cached_property
    def doubts(self) -> list[Stretch]:
        """Scored time where a model that has not seen it speaks against the labels, the clearest case first."""
        found = []
        for (_, held), model in zip(self._folds, self._fold_models, strict=True):
            for excerpt in held:
                lesson = scored_lesson(self.pool, self.task, excerpt)
                states = model.probabilities(lesson.recording, slice(lesson.first, lesson.first + len(lesson.targets)))
                agreement = np.minimum(states, lesson.targets).sum(2).min(1)
                edges = np.flatnonzero(np.diff(agreement < DOUBTED, prepend=False, append=False)).reshape(-1, 2)
                for first, stop in edges[edges[:, 1] - edges[:, 0] >= SHORTEST_DOUBT_STEPS].tolist():
                    surplus = (states - lesson.targets)[first:stop].mean(0)
                    track, state = np.unravel_index(surplus.argmax(), surplus.shape)
                    seen = self.classes[self.task.label(int(track), int(state))] if state else BACKGROUND
                    start_s, end_s = ((lesson.first + step) / self.pool.rate_hz for step in (first, stop))
                    evidence = float(np.log(agreement[first:stop] + 0.01).sum())
                    found.append((evidence, Stretch(lesson.recording, start_s, end_s, seen)))
        return [stretch for _, stretch in sorted(found, key=lambda pair: pair[0])]

    @cached_property
    def score(self) -> Score | None:
        """Segment F1 on the test files or, until those have a bout, cross-validated on the scored stretches."""
        return self._score(self._tests, self._fold_models if self._tests is self._folds else None)

    @cached_property
    def curve(self) -> list[Score]:
        """The score with a part of the training stretches. It ends with `score`."""

        def part_of(excerpts: list[Excerpt], share: float) -> list[Excerpt]:
            order = np.random.default_rng(0).permutation(len(excerpts))
            return [excerpts[at] for at in order[: round(share * len(excerpts))]]

        scores = [self._score([(part_of(train, share), held) for train, held in self._tests]) for share in CURVE_SHARES]
        return [score for score in (*scores, self.score) if score]

    @cached_property
    def _teacher(self) -> Teacher:
        return Teacher(self.pool, self.recordings, self.classes, self.task, self.descriptions)

    @cached_property
    def _model(self) -> StepModel:
        return self._teacher.fit(self.excerpts)

    def _states(self, recording: int) -> Floats:
        if recording not in self._guessed:
            self._guessed[recording] = self._model.probabilities(recording)
        return self._guessed[recording]

    def _window_doubts(self, windows: Positions) -> Floats:
        """The model's mean uncertainty, p (1 - p), in each window."""
        if not self.classes:
            return np.ones(len(windows), np.float32)
        spans = map(self.pool.windows.span, windows.tolist())
        states = (self._states(span[0])[self.pool.steps(*span)] for span in spans)
        return np.array([(part * (1 - part)).sum() / len(part) + 1e-3 for part in states], np.float32)

    @cached_property
    def _pieces(self) -> list[Excerpt]:
        """The scored time in pieces that can be held out. A lone bout may be an accepted guess, and is no test."""
        pieces = []
        for excerpt in (excerpt for excerpt in self.excerpts if not is_lone_bout(excerpt)):
            truth = excerpt.truth
            edges_s = np.linspace(truth.start_s, truth.end_s, int(truth.duration_s / LONGEST_PIECE_S) + 2)
            pieces += [excerpt.within(*span) for span in pairwise(edges_s.tolist())]
        return pieces

    @cached_property
    def _is_by_group(self) -> bool:
        return len(np.unique(self.pool.groups_of(self._pieces))) >= FOLDS

    @cached_property
    def _folds(self) -> list[Fold]:
        """Folds of whole groups or, where there are too few, of consecutive pieces."""
        if len(self._pieces) < FOLDS or not self.classes:
            return []
        groups, lone = (
            self.pool.groups_of(self._pieces),
            [excerpt for excerpt in self.excerpts if is_lone_bout(excerpt)],
        )
        by_time = np.arange(len(groups)) * FOLDS // len(groups)
        folds = np.unique(groups, return_inverse=True)[1] % FOLDS if self._is_by_group else by_time
        pairs = []
        for fold in range(FOLDS):
            rest, held = ([self._pieces[at] for at in np.flatnonzero(side)] for side in (folds != fold, folds == fold))
            is_apart = ~np.isin(self.pool.groups_of(lone), groups[folds == fold]) | (not self._is_by_group)
            pairs.append((rest + [lone[at] for at in np.flatnonzero(is_apart)], held))
        return pairs

    def _fit_apart(self, fold: Fold) -> StepModel:
        self._pause()
        return self._teacher.fit(*fold)

    @cached_property
    def _fold_models(self) -> list[StepModel]:
        return [self._fit_apart(fold) for fold in self._folds]

    @cached_property
    def _tests(self) -> list[Fold]:
        train = [excerpt for excerpt in self.excerpts if excerpt.recording.split != TEST]
        is_apart = ~np.isin(self.pool.groups_of(self._pieces), self.pool.groups_of(train))
        test = [self._pieces[at] for at in np.flatnonzero(is_apart)]
        return [(train, test)] if any(len(excerpt.truth) for excerpt in test) else self._folds

    def _score(self, folds: Sequence[Fold], models: Sequence[StepModel] | None = None) -> Score | None:
        tested = [excerpt for _, held in folds for excerpt in held]
        if not any(len(excerpt.truth) for excerpt in tested) or not all(
            train or self.descriptions for train, _ in folds
        ):
            return None
        models = models or [self._fit_apart(fold) for fold in folds]
        found = [Labelling(model.label(e), None) for model, (_, held) in zip(models, folds, strict=True) for e in held]
        is_by_group = self._is_by_group or len(folds) == 1
        groups = self.pool.groups_of(tested) if is_by_group else np.arange(len(tested))
        interval = RecordingResults(tested, groups, found, self.classes).interval(SegmentScores.segment_f1)
        trained_s = sum(excerpt.truth.duration_s for train, _ in folds for excerpt in train) / len(folds)
        tested_s = sum(excerpt.truth.duration_s for excerpt in tested)
        counts = round(trained_s), round(tested_s), len(np.unique(groups))
        return Score(self.task.score_name, interval, *counts, is_random=len(folds) == 1)
