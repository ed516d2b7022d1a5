"""HOTA, the CLEAR measures and IDF1, as MOTChallenge's reference, TrackEval, defines them."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from msf.decoders.tracking.motion.stride import stride_of
from msf.pipeline.media.boxes import Boxes, Floats, Integers, overlaps

PEDESTRIAN, DISTRACTORS = 1, (2, 7, 8, 12)  # MOT17's: a person on a vehicle, a still person, a look-alike, a reflection
ROUNDING = float(np.finfo(float).eps)
MATCH = 0.5 - ROUNDING
HOTA_THRESHOLDS = np.arange(0.05, 0.99, 0.05) - ROUNDING

FrameOverlaps = tuple[Integers, Integers, Floats]  # the true identities, the tracks, and their overlaps


@dataclass(frozen=True)
class TrackScores:
    """Counts for each true identity, so that sequences add up and identities can be resampled."""

    true_boxes: Floats
    track_boxes: Floats  # of the tracks that lie mostly on it; tracks that lie on no one are shared out
    matched: Floats
    identified: Floats  # boxes under the one track that it is given
    switches: Floats
    fragments: Floats
    hota_matched: Floats  # (identities, thresholds)
    hota_association: Floats

    @classmethod
    def joined(cls, parts: Iterable[TrackScores]) -> TrackScores:
        listed = list(parts)
        return cls(*(np.concatenate([getattr(part, spec.name) for part in listed]) for spec in fields(cls)))

    def weighted(self, weights: Floats) -> dict[str, Any]:
        """Each measure, for `weights` (..., identities)."""
        true, given, matched = (weights @ counts for counts in (self.true_boxes, self.track_boxes, self.matched))
        boxes, switches, share = np.maximum(true + given, 1), weights @ self.switches, self.matched / self.true_boxes
        hota = weights @ self.hota_association / np.maximum(boxes[..., None] - weights @ self.hota_matched, 1)
        return {
            "HOTA": np.sqrt(hota).mean(-1),
            "MOTA": (2 * matched - given - switches) / np.maximum(true, 1),
            "IDF1": 2 * weights @ self.identified / boxes,
            "IDSW": switches,
            "MT": weights @ (share > 0.8),
            "ML": weights @ (share < 0.2),
            "FP": given - matched,
            "FN": true - matched,
            "Frag": weights @ self.fragments,
        }

    def summary(self) -> dict[str, float]:
        """HOTA, MOTA and IDF1 as shares, and the rest as counts."""
        values = self.weighted(np.ones(len(self.matched)))
        return {name: float(value) if name in SHARES else round(float(value)) for name, value in values.items()}


SHARES = ("HOTA", "MOTA", "IDF1")


def score_tracks(tracks: Boxes, truth: Boxes) -> TrackScores:
    """If only every nth frame has ground truth, only those are scored."""
    frames = _frames(tracks[np.isin(tracks.frames, truth.frames)] if stride_of(truth) > 1 else tracks, truth)
    true_boxes = np.bincount(_joined(true_ids for true_ids, _, _ in frames))
    track_boxes = np.bincount(_joined(track_ids for _, track_ids, _ in frames))
    frames = [frame for frame in frames if frame[2].size]
    together = np.zeros((len(true_boxes), len(track_boxes)))
    for true_ids, track_ids, overlap in frames:
        together[np.ix_(true_ids, track_ids)] += overlap >= MATCH
    rows, columns = linear_sum_assignment(together, maximize=True)
    identified = np.bincount(rows, together[rows, columns], len(true_boxes)).astype(float)
    follows = together.any(0)
    given = np.bincount(together[:, follows].argmax(0), track_boxes[follows], len(true_boxes)) if follows.any() else 0
    given = given + track_boxes[~follows].sum() * true_boxes / (true_boxes.sum() or 1)
    matched, switches, fragments = _clear(frames, len(true_boxes))
    hota = _hota(frames, true_boxes[:, None] + track_boxes)
    return TrackScores(true_boxes.astype(float), given, matched, identified, switches, fragments, *hota)


def match(overlap: Floats, bonus: Floats | float = 0) -> tuple[Integers, Integers]:
    """The best pairs of rows and columns that overlap by half or more."""
    worth = np.where(overlap >= MATCH, overlap + bonus, 0)
    rows, columns = linear_sum_assignment(-worth)
    kept = worth[rows, columns] > 0
    return rows[kept], columns[kept]


def _frames(tracks: Boxes, truth: Boxes) -> list[FrameOverlaps]:
    """Without the tracks' boxes that lie on distractors, and with both kinds of id counted from 0."""
    numbers = np.union1d(np.union1d(tracks.frames, truth.frames), [np.iinfo(np.int64).max])
    counts = truth.counts
    has_mot17_classes = (truth.classes[counts] == PEDESTRIAN).all()  # with others, any ignored box excuses a track
    is_distractor = ~counts & (np.isin(truth.classes, DISTRACTORS) | ~has_mot17_classes)
    true_ids, track_ids = (
        np.searchsorted(np.unique(truth.ids[counts]), truth.ids),
        np.unique(tracks.ids, return_inverse=True)[1],
    )
    frames = []
    for true, given in zip(truth.spans(numbers), tracks.spans(numbers), strict=True):
        overlap = overlaps(truth.xywh[true], tracks.xywh[given])
        rows, columns = match(overlap)
        kept = np.delete(np.arange(overlap.shape[1]), columns[is_distractor[true][rows]])
        frames.append((true_ids[true][counts[true]], track_ids[given][kept], overlap[counts[true]][:, kept]))
    return frames


def _clear(frames: list[FrameOverlaps], identities: int) -> tuple[Floats, Floats, Floats]:
    matched, switches, starts = np.zeros((3, identities))
    latest, previous = np.full((2, identities), -1)  # each one's track: when last matched, and in the frame before
    for true_ids, track_ids, overlap in frames:
        still_holds = previous[true_ids, None] == track_ids  # such a match is kept
        rows, columns = match(overlap, 1000.0 * still_holds)
        true_ids, track_ids = true_ids[rows], track_ids[columns]
        matched[true_ids] += 1
        switches[true_ids] += (latest[true_ids] >= 0) & (latest[true_ids] != track_ids)
        starts[true_ids] += previous[true_ids] < 0
        previous[:] = -1
        latest[true_ids] = previous[true_ids] = track_ids
    return matched, switches, (starts - 1).clip(min=0)


def _hota(frames: list[FrameOverlaps], lengths: Integers) -> tuple[Floats, Floats]:
    """`lengths` (identities, tracks) is the sum of the boxes of both."""
    alignment = np.zeros(lengths.shape)
    for true_ids, track_ids, overlap in frames:
        union = overlap.sum(0) + overlap.sum(1, keepdims=True) - overlap
        alignment[np.ix_(true_ids, track_ids)] += overlap / union.clip(min=ROUNDING)
    alignment /= lengths - alignment
    pairs, closeness = [], [np.empty(0)]
    for true_ids, track_ids, overlap in frames:
        rows, columns = linear_sum_assignment(-alignment[np.ix_(true_ids, track_ids)] * overlap)
        pairs.append(np.ravel_multi_index((true_ids[rows], track_ids[columns]), lengths.shape))
        closeness.append(overlap[rows, columns])
    distinct, which = np.unique(_joined(pairs), return_inverse=True)
    hits = np.zeros((len(distinct), len(HOTA_THRESHOLDS)))
    np.add.at(hits, which, np.concatenate(closeness)[:, None] >= HOTA_THRESHOLDS)
    matched, association = np.zeros((2, len(lengths), len(HOTA_THRESHOLDS)))
    true_ids = distinct // max(1, lengths.shape[1])
    np.add.at(matched, true_ids, hits)
    np.add.at(association, true_ids, hits**2 / (lengths.ravel()[distinct, None] - hits))
    return matched, association


def _joined(parts: Iterable[Integers]) -> Integers:
    return np.concatenate([np.empty(0, np.int64), *parts])


def identities_of(detections: Boxes, truth: Boxes) -> Integers:
    """For each detection, the row of the true box that it matches, or -1."""
    found = np.full(len(detections), -1)
    numbers = np.append(np.unique(detections.frames), np.iinfo(np.int64).max)
    for true, given in zip(truth.spans(numbers), detections.spans(numbers), strict=True):
        overlap = overlaps(truth.xywh[true], detections.xywh[given])
        rows, columns = match(overlap * (truth[true].frames[:, None] == detections[given].frames))
        found[given.start + columns] = true.start + rows
    return found
