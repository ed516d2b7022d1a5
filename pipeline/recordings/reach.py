"""How far a recording's steps read into the future, which is how long a live label has to wait for them."""

import math

from msf.pipeline.media.sampling import ROUNDING_S
from msf.pipeline.recipes import Recipe, SoundEncoding
from msf.pipeline.recordings.features import rate_of

LONGEST_WAIT_S = 0.08  # after the end of a step, for the frames that its label rests on


def reach_s(recipe: Recipe) -> float:
    """How far to either side of its middle a step reads."""
    if sound := recipe.sound:
        return (sound.hop if isinstance(sound, SoundEncoding) else sound.window) / sound.rate_hz / 2
    flow = recipe.flow
    return ((flow.context_s or 0) + (flow.gap_s or 0) / 2 + 2 * ROUNDING_S) if flow else 0


def late_steps(recipe: Recipe) -> int:
    """How many of the latest steps still lack frames when the longest wait is over."""
    return max(0, math.ceil((reach_s(recipe) - LONGEST_WAIT_S) * rate_of(recipe) - 0.5))
