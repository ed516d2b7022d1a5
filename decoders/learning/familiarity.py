"""Telling clips that are unlike every training clip, by the distance to the nearest one in the first stream."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor

from msf.decoders.data.alignment import Aligned
from msf.decoders.data.cache import Cache
from msf.decoders.scaling import floored_scale, unit
from msf.decoders.scores.metrics import Floats, Positions

REFERENCE_CLIPS, KEPT_SUMMARIES = 2000, 20_000
# The limit lies this far beyond the distance within which this share of the training clips find another group.
MARGIN, USUAL_SHARE = 1.05, 0.95
FALLOFF = 8  # past the limit, the familiarity is half of (limit / distance) to this power


class ClipSummaries:
    """The vector by which each clip of a cache is compared. Folds share their clips, so the latest are kept."""

    def __init__(self, cache: Cache) -> None:
        self.by_cosine = cache.views[0][0].recipe.network is not None
        self.of = lru_cache(KEPT_SUMMARIES)(lambda position: _summary(cache.clip(position), self.by_cosine))


@dataclass(frozen=True)
class Familiarity:
    """A network's features are compared by their cosine. Others, such as a spectrum, are standardised by `scale`."""

    references: Floats  # (training clips, dim)
    scale: Floats | None
    limit: float
    without_stream: float  # the familiarity of a clip that lacks the stream: low, unless training had such clips

    @classmethod
    def fit(cls, clips: ClipSummaries, positions: Positions, groups: Positions) -> Familiarity | None:
        summaries = [clips.of(at) for at in positions.tolist()]
        return cls.fit_summaries(summaries, groups[positions], by_cosine=clips.by_cosine)

    @classmethod
    def fit_summaries(cls, given: Sequence[Floats | None], groups: Positions, *, by_cosine: bool) -> Familiarity | None:
        """None if fewer than two of the clips have the stream."""
        found = {at: summary for at, summary in enumerate(given) if summary is not None}
        if len(found) < 2:
            return None
        summaries, of_clip = np.array(list(found.values())), groups[list(found)]
        scale = None if by_cosine else floored_scale(summaries.std(0))
        references = unit(summaries).astype(np.float16) if scale is None else summaries * scale
        fitted = cls(references, scale, 1.0, 1.0 if len(found) < len(given) else 0.25)
        distances = fitted._distances(summaries)
        is_related = of_clip[:, None] == of_clip if len(set(of_clip.tolist())) > 1 else np.eye(len(found), dtype=bool)
        nearest = np.where(is_related, np.inf, distances).min(1)
        return replace(fitted, limit=MARGIN * float(np.quantile(nearest, USUAL_SHARE)) + 1e-3)

    def __call__(self, clips: Iterable[Aligned]) -> Floats:
        """1 for a clip within the limit, and under a half for one beyond it."""
        return self.of_summaries([_summary(clip, self.scale is None) for clip in clips])

    def of_summaries(self, summaries: Sequence[Floats | None]) -> Floats:
        familiarity = np.full(len(summaries), self.without_stream, np.float32)
        for rows in np.array_split(np.flatnonzero([s is not None for s in summaries]), len(summaries) // 4096 + 1):
            if len(rows):
                excess = self._distances(np.array([summaries[row] for row in rows.tolist()])).min(1) / self.limit
                familiarity[rows] = np.where(excess > 1, 0.5 * excess.clip(min=1) ** -FALLOFF, 1)
        return familiarity

    def _distances(self, summaries: Floats) -> Floats:
        """(clips, references)."""
        queries = unit(summaries) if self.scale is None else summaries * self.scale
        centre, references, squares = self._centred
        x = torch.from_numpy(queries).float() - centre
        return torch.addmm(squares, x, references.T, alpha=-2).add_(x.square().sum(1, True)).clamp_(0).sqrt_().numpy()

    @cached_property
    def _centred(self) -> tuple[Tensor, Tensor, Tensor]:
        """The references' mean, their offsets from it, and those squared. `torch.cdist` would copy them each time."""
        references = torch.from_numpy(self.references).float()
        offsets = references - (centre := references.mean(0))
        return centre, offsets, offsets.square().sum(1)

    def tensors(self) -> dict[str, Tensor]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: torch.from_numpy(np.asarray(value)) for name, value in values.items() if value is not None}

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> Familiarity:
        scale = tensors["scale"].numpy() if "scale" in tensors else None
        return cls(tensors["references"].numpy(), scale, float(tensors["limit"]), float(tensors["without_stream"]))


def _summary(clip: Aligned, by_cosine: bool) -> Floats | None:
    return None if clip.values[0] is None else summarise(clip.values[0], by_cosine)


def summarise(steps: Tensor, by_cosine: bool) -> Floats:
    """A stream's mean over the steps; for other features than a network's, also their spread and change."""
    x = steps.float().numpy()
    if by_cosine:
        return np.asarray(x.mean(0))
    return np.concatenate([x.mean(0), x.std(0), np.abs(x[1:] - x[:-1]).sum(0) / len(x)])
