"""Smoothing over similar clips. Clips of one scene, and scenes that look alike, mostly share their class."""

from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array

from msf.decoders.scaling import unit
from msf.decoders.scores.metrics import Floats, Positions

ANCHORS, NEIGHBOURS = 2000, 7
POWER = 3  # of the cosine, which gives a neighbour's weight: one that is merely the nearest counts for nothing
OWN_WEIGHT = 0.2
ROUNDS = 12
CLIPS_AT_ONCE = 1024


class Neighbours:
    """Every clip is linked to the most similar of some `anchors`, which are a sample of the `allowed` clips."""

    def __init__(self, vectors: Floats, allowed: Positions) -> None:
        self.vectors, self.anchors = vectors, np.sort(np.random.default_rng(0).permutation(allowed)[:ANCHORS])
        directions, count = unit(vectors[self.anchors]), min(NEIGHBOURS, len(self.anchors))
        chunks = (unit(vectors[start : start + CLIPS_AT_ONCE]) for start in range(0, len(vectors), CLIPS_AT_ONCE))
        nearest = [torch.from_numpy(chunk @ directions.T).topk(count) for chunk in chunks]
        cosines, columns = (torch.cat(part).numpy() for part in zip(*nearest, strict=True))
        weights = cosines.clip(min=0) ** POWER * (self.anchors[columns] != np.arange(len(vectors))[:, None])
        totals = weights.sum(1, keepdims=True) + OWN_WEIGHT
        self.own_shares = OWN_WEIGHT / totals
        starts = count * np.arange(len(vectors) + 1)
        self.shares = csr_array(
            ((weights / totals).ravel(), columns.ravel(), starts), (len(vectors), len(self.anchors))
        )

    def smoothed(self, values: Floats) -> Floats:
        """`values` has a row for each clip."""
        return np.asarray(self.own_shares * values + self.shares @ self._at_anchors(values))

    def smoothed_vectors(self, positions: Positions) -> Floats:
        """These clips' vectors averaged with their neighbours', of about unit length."""
        own = self.own_shares[positions] * self.vectors[positions]
        return np.asarray((own + self.shares[positions] @ self._anchor_vectors) / self._length)

    def _at_anchors(self, values: Floats) -> Floats:
        smoothed, shares = values[self.anchors], self.shares[self.anchors]
        own = self.own_shares[self.anchors] * smoothed
        for _ in range(ROUNDS):
            smoothed = own + shares @ smoothed
        return np.asarray(smoothed)

    @cached_property
    def _anchor_vectors(self) -> Floats:
        return self._at_anchors(self.vectors)

    @cached_property
    def _length(self) -> float:
        return max(1e-6, float(np.square(self._anchor_vectors).sum() / max(1, len(self.anchors))) ** 0.5)
