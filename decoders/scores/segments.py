"""Scores of found bouts against true ones. They are exact in time, and know nothing of a model's steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein

from msf.decoders.scores.metrics import Floats, Positions, mean_average_precision
from msf.decoders.scores.segmentation import Seconds, Segmentation

HEADLINE_IOU = 0.5
ROUNDING = 1e-9


@dataclass(frozen=True)
class Matches:
    """Pairs of a true and a found bout of one class, each bout in at most one."""

    true: Positions
    found: Positions
    ious: Floats

    @classmethod
    def of(cls, truth: Segmentation, found: Segmentation) -> Matches:
        """The pairs that overlap most are taken first."""
        pairs = [_overlapping(truth, found, label) for label in np.unique(truth.labels).tolist()]
        true_at, found_at = np.concatenate([np.empty((2, 0), np.int64), *pairs], axis=1)
        starts_s = np.stack([truth.starts_s[true_at], found.starts_s[found_at]])
        ends_s = np.stack([truth.ends_s[true_at], found.ends_s[found_at]])
        ious = (ends_s.min(0) - starts_s.max(0)) / (ends_s.max(0) - starts_s.min(0))
        true_free, found_free, taken = np.ones(len(truth), bool), np.ones(len(found), bool), np.zeros(len(ious), bool)
        for pair in np.argsort(-ious, kind="stable"):
            if true_free[true_at[pair]] and found_free[found_at[pair]]:
                true_free[true_at[pair]], found_free[found_at[pair]], taken[pair] = False, False, True
        return cls(true_at[taken], found_at[taken], ious[taken])

    def at_least(self, iou: float) -> Matches:
        kept = self.ious >= iou - ROUNDING
        return Matches(self.true[kept], self.found[kept], self.ious[kept])


def _overlapping(truth: Segmentation, found: Segmentation, label: int) -> Positions:
    """(2, pairs). The bouts of a class are in order and apart, so there are fewer such pairs than bouts."""
    true_at, found_at = np.flatnonzero(truth.labels == label), np.flatnonzero(found.labels == label)
    firsts = np.searchsorted(found.ends_s[found_at], truth.starts_s[true_at], side="right")
    counts = np.searchsorted(found.starts_s[found_at], truth.ends_s[true_at]) - firsts
    partners = np.repeat(firsts - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
    return np.stack([np.repeat(true_at, counts), found_at[partners]])


@dataclass(frozen=True)
class Agreement:
    """One stretch of time, as labelled and as predicted."""

    truth: Segmentation
    found: Segmentation
    classes: int

    @cached_property
    def matches(self) -> Matches:
        return Matches.of(self.truth, self.found)

    @cached_property
    def _seconds(self) -> tuple[float, Seconds]:
        edges_s = self.truth.edges_s(self.found)
        true, found = self.truth.active(edges_s, self.classes), self.found.active(edges_s, self.classes)
        lengths_s = np.diff(edges_s)
        shared_s = np.array([lengths_s[column].sum() for column in (true & found).T])
        return float(lengths_s[(true == found).all(1)].sum()), shared_s

    @property
    def right_s(self) -> float:
        """The time with exactly the right labels, background included."""
        return self._seconds[0]

    @property
    def shared_s(self) -> Seconds:
        """(classes,): the time that both give to each class."""
        return self._seconds[1]

    @cached_property
    def edits(self) -> int:
        """The insertions, deletions and substitutions that turn the found order of labels into the true one."""
        return int(Levenshtein.distance(self.truth.labels.tolist(), self.found.labels.tolist(), score_hint=1))

    def boundary_errors_s(self) -> Seconds:
        """Of the starts and the ends of matched bouts. The edge of the scored time, if it cuts both off, is none."""
        true_s, found_s = (
            np.append(side.starts_s[matched], side.ends_s[matched])
            for side, matched in ((self.truth, self.matches.true), (self.found, self.matches.found))
        )
        is_cut = np.isin(true_s, (self.truth.start_s, self.truth.end_s)) & (found_s == true_s)
        return np.asarray(np.abs(found_s - true_s)[~is_cut])


@dataclass(frozen=True)
class SegmentScores:
    """The scores of many stretches. `weights` (rows, stretches) give a score for each row, as a bootstrap needs."""

    agreements: Sequence[Agreement]

    def accuracy(self, weights: Floats | None = None) -> Floats:
        return self._ratio([(each.right_s, each.truth.duration_s) for each in self.agreements], weights)

    def segment_f1(self, weights: Floats | None = None, *, iou: float = HEADLINE_IOU) -> Floats:
        """Background is no segment. With nothing to find and nothing found, it is 1."""
        bouts = [len(each.truth) + len(each.found) for each in self.agreements]
        hits = [len(each.matches.at_least(iou).ious) for each in self.agreements]
        return 1 - self._ratio([(total - 2 * hit, total) for hit, total in zip(hits, bouts, strict=True)], weights)

    def label_error_rate(self, weights: Floats | None = None) -> Floats:
        """Edits for each true bout: in song, the syllable error rate."""
        return self._ratio([(each.edits, len(each.truth)) for each in self.agreements], weights)

    def edit_score(self) -> float:
        longer = [max(len(each.truth), len(each.found)) for each in self.agreements]
        return 1 - float(self._ratio([(each.edits, n) for each, n in zip(self.agreements, longer, strict=True)])[0])

    def _ratio(self, fractions: Sequence[tuple[float, float]], weights: Floats | None = None) -> Floats:
        above, below = ((np.ones((1, len(fractions))) if weights is None else weights) @ np.array(fractions, float)).T
        return np.asarray(above / np.where(below > 0, below, 1))

    def summary(self, classes: Sequence[str]) -> dict[str, Any]:
        """The scores in metrics.json. Means over classes are over those with a true bout."""
        by_class = dict(zip(classes, self._class_scores(), strict=True))
        errors_s = np.concatenate([each.boundary_errors_s() for each in self.agreements])

        def mean(key: str) -> float | None:
            values = [scores[key] for scores in by_class.values() if scores["true_bouts"]]
            return float(np.mean(values)) if values else None

        return {
            "accuracy": float(self.accuracy()[0]),
            "segment_f1": float(self.segment_f1()[0]),
            "segment_f1_at_25": float(self.segment_f1(iou=0.25)[0]),
            "segment_f1_at_10": float(self.segment_f1(iou=0.1)[0]),
            "macro_f1": mean("f1"),
            "segment_map": mean("average_precision"),
            "edit_score": self.edit_score(),
            "label_error_rate": float(self.label_error_rate()[0]),
            "boundary_error_s": float(np.median(errors_s)) if len(errors_s) else None,
            "count_agreement": mean("count_agreement"),
            "duration_agreement": mean("duration_agreement"),
            "scored_s": sum(each.truth.duration_s for each in self.agreements),
            "classes": by_class,
        }

    def _class_scores(self) -> list[dict[str, Any]]:
        classes = self.agreements[0].classes
        sides = [(each.truth, each.found) for each in self.agreements]
        counts = np.array([[np.bincount(side.labels, minlength=classes) for side in pair] for pair in sides])
        seconds = np.array([[side.seconds_by_class(classes) for side in pair] for pair in sides])
        shared_s = np.sum([each.shared_s for each in self.agreements], axis=0)
        labels = np.concatenate([found.labels for _, found in sides])
        confidences = np.concatenate([found.confidences for _, found in sides])
        is_hit = np.concatenate(
            [np.isin(np.arange(len(each.found)), each.matches.at_least(HEADLINE_IOU).found) for each in self.agreements]
        )
        rows = []
        for label in range(classes):
            (true_bouts, found_bouts), (true_s, found_s) = counts[..., label].sum(0), seconds[..., label].sum(0)
            hits, ranked_by = is_hit[labels == label], confidences[labels == label]
            precision = mean_average_precision(ranked_by[:, None], hits[:, None], np.ones((1, len(hits))))[0]
            rows.append(
                {
                    "true_bouts": int(true_bouts),
                    "found_bouts": int(found_bouts),
                    "true_s": float(true_s),
                    "found_s": float(found_s),
                    "f1": _share(2 * shared_s[label], true_s + found_s),
                    "segment_f1": _share(2 * hits.sum(), true_bouts + found_bouts),
                    "average_precision": _share(precision * hits.sum(), true_bouts),
                    "count_agreement": _amount_agreement(counts[..., label]),
                    "duration_agreement": _amount_agreement(seconds[..., label]),
                }
            )
        return rows


def _amount_agreement(amounts: Floats) -> float | None:
    """For (stretches, 2) true and found amounts: the sum of the smaller over the sum of the larger."""
    return _share(float(amounts.min(1).sum()), float(amounts.max(1).sum()))


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
