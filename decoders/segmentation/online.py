"""Semi-Markov decoding that sees no later label, for causal decoders and live sources."""

import numpy as np

from msf.decoders.scores.metrics import Floats, Positions
from msf.decoders.segmentation.semi_markov import Priors, log_evidence

# Above the usual weight for a whole file: a change cannot be dated back, so any doubt about it makes it late.
ONLINE_WEIGHT = 2.0


class OnlineDecoder:
    """Viterbi's forward pass: each label gets the state in which the best path so far ends."""

    def __init__(self, priors: Priors, weight: float) -> None:
        """A `weight` of 0 takes the likeliest state alone."""
        self.priors, self.weight = priors, weight
        self.scores = np.zeros_like(priors.ending)  # (tracks, states, ages) of the next label, before its evidence

    def __call__(self, probabilities: Floats) -> Positions:
        """From the next labels' probabilities (labels, tracks, states) to their states (labels, tracks)."""
        if not self.weight:
            return np.asarray(probabilities.argmax(-1))
        return np.stack([self._step(self.weight * evidence) for evidence in log_evidence(probabilities)])

    def _step(self, evidence: Floats) -> Positions:
        scores = self.scores + evidence[..., None]
        scores -= scores.max((1, 2), keepdims=True)
        exits = (scores + self.priors.ending).max(-1, keepdims=True)
        entries, aged = (exits + self.priors.transitions).max(1), scores + self.priors.staying
        self.scores = np.concatenate([entries[..., None], aged[..., :-2], aged[..., -2:].max(-1, keepdims=True)], -1)
        return np.asarray(scores.max(-1).argmax(-1))
