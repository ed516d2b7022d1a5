"""Parting a window where the scene changes. Training clips show one scene; with two, one class drowns the other."""

from itertools import pairwise

import numpy as np
import torch

from msf.decoders.data.alignment import Aligned
from msf.decoders.decoder import Decoder

SAME_SCENE = 0.4  # the cosine of two steps' standardised features, below which they may show different scenes
OUTSTANDING = 2  # a cut is also this many times the window's usual change, so that restless footage stays whole


def split_at_cuts(clip: Aligned, decoder: Decoder) -> list[Aligned]:
    """Cuts are found in the first stream, which is rgb if the decoder has that."""
    if clip.values[0] is None or len(clip.times_s) < 3:
        return [clip]
    x = decoder.standardise[0](clip.values[0].float()[None])[0]
    change = 1 - torch.cosine_similarity(x[1:], x[:-1]).numpy()
    is_cut = (change > 1 - SAME_SCENE) & (change > OUTSTANDING * np.quantile(change, 1 / 3))
    bounds = [0, *(np.flatnonzero(is_cut) + 1).tolist(), len(x)]
    return [
        Aligned([None if values is None else values[start:stop] for values in clip.values], clip.times_s[start:stop])
        for start, stop in pairwise(bounds)
    ]
