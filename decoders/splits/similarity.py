"""The log-odds that two clips come from one recording: a weighted sum of cues. docs/groups.md describes each."""

from collections.abc import Hashable, Iterable
from functools import cached_property

import numpy as np

from msf.decoders.scaling import floored_scale, unit
from msf.decoders.scores.metrics import Floats, Positions
from msf.decoders.splits.summaries import Summaries
from msf.pipeline.media.footage import Pixels

# Logistic regressions, by what both clips have. `benchmarks/small_data/fit_similarity.py` prints this table.
WEIGHTS: dict[str, dict[str, float]] = {
    "motion and background": {
        "bias": -4.9,
        "residual": 2.1,
        "features": 0.5,
        "same_class": 1.9,
        "closeness": 1.2,
        "colours": 1.4,
        "layout": 0.3,
    },
    "motion": {"bias": -2.9, "residual": 3.2, "features": 1.8, "same_class": 1.1, "closeness": 1.9},
    "background": {"bias": -6.9, "residual": 3.0, "features": 1.4, "same_class": 2.3, "colours": 2.0, "layout": 0.3},
    "features": {"bias": -5.1, "residual": 4.9, "features": 4.2, "same_class": 1.4},
    # At the fitted bias, the sounds of one class merged so freely that scores fell by 6 points.
    "sound": {"bias": -5.1 - 0.5, "residual": 0.9, "features": 2.1, "same_class": 4.0, "closeness": 0.5},
}
# Nothing is known of the scale of imported vectors, so a tight class may just be an easy one. Their odds are even
# at a residual cosine of 0.35.
RESIDUAL_ONLY = {"bias": -3.5, "residual": 10.0}

SAMPLED_CLIPS, BASELINE_CLIPS = 2000, 400
PRIOR_CLIPS = 3  # a class's mean is shrunk as if it had this many more clips at zero; two clips would cancel out
USUAL_CLOSENESS = -0.7  # clips of two classes are no closer than this, unless one camera shows them all
COLOUR_BINS = 12
NEVER = -1000.0


class Similarity:
    """Compares some of the clips, against the mean, the deviation and the class means of all of them."""

    def __init__(self, summaries: Summaries, rows: Positions | None = None) -> None:
        """With `rows`, only those clips set the standard, and only they may be compared."""
        self.summaries = summaries
        self.classes = numbered(summaries.labels)
        rows = np.arange(len(summaries)) if rows is None else rows
        rows = rows[summaries.has_features[rows]]
        self.sample = np.random.default_rng(0).permutation(rows)[:SAMPLED_CLIPS]
        means = summaries.means[self.sample if len(rows) else [0]].astype(np.float32)
        self.mean, self.scale = means.mean(0), floored_scale(means.std(0))
        self.class_means = np.zeros((self.classes.max() + 1, len(self.mean)), np.float32)
        for members in (rows[part] for part in rows_by_value(self.classes[rows])):
            total = (summaries.means[members].sum(0, np.float64) - len(members) * self.mean) * self.scale
            self.class_means[self.classes[members[0]]] = total / (len(members) + PRIOR_CLIPS)

    def standardised(self, rows: Positions) -> Floats:
        """Mean features with a deviation of about 1. A clip without features is at zero."""
        features = (self.summaries.means[rows].astype(np.float32) - self.mean) * self.scale
        return np.asarray(features * self.summaries.has_features[rows, None])

    def residuals(self, rows: Positions) -> Floats:
        """Standardised features less their class's mean. What is left is the scene and the people."""
        class_means = self.class_means[self.classes[rows]] * self.summaries.has_features[rows, None]
        return np.asarray(self.standardised(rows) - class_means)

    def log_odds(self, rows: Positions) -> Floats:
        """(rows, rows)"""
        cues, odds = self.cues(rows), np.full((len(rows), len(rows)), NEVER, np.float32)
        for case, pairs in self.cases(rows).items():
            if pairs.any():
                weights = WEIGHTS.get(case, RESIDUAL_ONLY)
                odds = np.where(pairs, sum(weight * cues[name] for name, weight in weights.items()), odds)
        return odds

    def residual_log_odds(self, rows: Positions) -> Floats:
        return np.asarray(RESIDUAL_ONLY["bias"] + RESIDUAL_ONLY["residual"] * _cosines(self.residuals(rows)))

    def cases(self, rows: Positions) -> dict[str, np.ndarray]:
        """For each row of `WEIGHTS`, the pairs that it applies to. Later ones take precedence."""
        clips = self.summaries[rows]
        video, moves = clips.kinds == "video", np.isfinite(clips.spreads)
        flags = {
            "vectors": clips.has_features,
            "sound": (clips.kinds == "sound") & moves,
            "features": video,
            "background": video & clips.has_background,
            "motion": video & moves,
            "motion and background": video & moves & clips.has_background,
        }
        return {case: np.outer(flag & clips.has_features, flag & clips.has_features) for case, flag in flags.items()}

    def cues(self, rows: Positions) -> dict[str, Floats]:
        """Each (rows, rows). What clips of different classes share anyway, such as one camera's view, is taken off."""
        absolute = {name: cue - self._baselines.get(name, 0) for name, cue in self._absolute_cues(rows).items()}
        return absolute | {
            "bias": np.ones((1, 1), np.float32),
            "residual": _cosines(self.residuals(rows)),
            "features": _cosines(self.standardised(rows)),
            "same_class": np.equal.outer(self.classes[rows], self.classes[rows]).astype(np.float32),
        }

    def _absolute_cues(self, rows: Positions) -> dict[str, Floats]:
        clips = self.summaries[rows]
        spreads = np.add.outer(clips.spreads, clips.spreads) + 1e-6
        distances = squared_distances(*[clips.means.astype(np.float32) - self.mean] * 2)
        cues = {"closeness": -np.log((distances / spreads).clip(0.2, 10))}
        if clips.has_background.any():
            pictures = clips.backgrounds.astype(np.float32)
            layouts = (pictures - pictures.mean((1, 2), keepdims=True)).reshape(len(rows), -1)
            cues["layout"] = -np.log((1 - _cosines(layouts)).clip(min=0.02))
            cues["colours"] = -np.log((1 - _cosines(np.sqrt(_colour_histograms(clips.backgrounds)))).clip(min=0.005))
        return cues

    @cached_property
    def _baselines(self) -> dict[str, float]:
        """Each absolute cue's lower quartile over pairs of different classes."""
        rows = self.sample[:BASELINE_CLIPS]
        has_background = self.summaries[rows].has_background
        unrelated = np.not_equal.outer(self.classes[rows], self.classes[rows])
        baselines = {}
        for name, cue in self._absolute_cues(rows).items():
            valid = np.isfinite(cue) if name == "closeness" else np.outer(has_background, has_background)
            if (pairs := unrelated & valid).any():
                quartile = float(np.percentile(cue[pairs], 25))
                baselines[name] = max(0, quartile - USUAL_CLOSENESS) if name == "closeness" else quartile
        return baselines


def numbered(values: Iterable[Hashable]) -> Positions:
    """Equal values get one number, from 0 in order of appearance."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], np.int64)


def rows_by_value(values: Positions) -> list[Positions]:
    order = np.argsort(values, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(values[order])) + 1) if len(values) else []


def squared_distances(first: Floats, second: Floats) -> Floats:
    lengths = np.add.outer(np.square(first).sum(1), np.square(second).sum(1))
    return np.asarray((lengths - 2 * (first @ second.T)).clip(min=0))


def _cosines(vectors: Floats) -> Floats:
    """Short vectors reach high cosines by accident, so theirs are marked down."""
    chance = min(0.9, max(0, 4 / vectors.shape[1] ** 0.5 - 0.35))
    directions = unit(vectors)
    return np.asarray((directions @ directions.T - chance) / (1 - chance))


def _colour_histograms(pictures: Pixels) -> Floats:
    """(pictures, COLOUR_BINS ** 3) over brightness and two colour differences. A pixel also counts in nearby bins."""
    red, green, blue = np.sqrt(pictures.reshape(len(pictures), -1, 3) / np.float32(255)).transpose(2, 0, 1)
    shares = np.stack([(red + green + blue) / 3, 0.5 + 2.5 * (red - green), 0.5 + 2.5 * (blue - green)])
    places = (COLOUR_BINS * shares - 0.5).clip(0, COLOUR_BINS - 1)[..., None]
    offsets = np.abs(places - np.arange(COLOUR_BINS, dtype=np.float32))
    first, second, third = (1.5 - offsets).clip(0, 1)  # each (pictures, pixels, bins)
    joint = (first[..., None] * second[..., None, :]).reshape(*red.shape, -1)
    return np.asarray(joint.transpose(0, 2, 1) @ third).reshape(len(pictures), -1)
