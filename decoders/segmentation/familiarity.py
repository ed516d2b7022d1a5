"""Telling bouts that are unlike every training bout. Each is compared as a clip would be."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import torch

from msf.decoders.learning.familiarity import REFERENCE_CLIPS, Familiarity, summarise
from msf.decoders.scores.metrics import Floats
from msf.decoders.scores.segmentation import Segmentation
from msf.decoders.segmentation.excerpts import Excerpt
from msf.decoders.segmentation.readable import Steps
from msf.decoders.splits.similarity import numbered, rows_by_value

MOST_STEPS = 512  # of a bout, from its middle
READ_STEPS, BATCH_BOUTS = 4096, 1024


def fit_familiarity(excerpts: Sequence[Excerpt], stream: str) -> Familiarity | None:
    """The classes take turns to give a bout. A single group's excerpts take the place of groups."""
    labels = np.concatenate([excerpt.truth.labels for excerpt in excerpts])
    turns, random = np.zeros(len(labels)), np.random.default_rng(0)
    for rows in rows_by_value(labels):
        turns[rows] = random.permutation(len(rows))
    is_kept = np.isin(np.arange(len(labels)), np.argsort(turns)[:REFERENCE_CLIPS])
    by_cosine = excerpts[0].recording.stream(stream).index.recipe.network is not None
    sizes = [len(excerpt.truth) for excerpt in excerpts]
    summaries = [
        summary
        for excerpt, kept in zip(excerpts, np.split(is_kept, np.cumsum(sizes)[:-1]), strict=True)
        for summary in _summaries(excerpt.recording.stream(stream), excerpt.truth.only(kept), by_cosine)
    ]
    groups = numbered([excerpt.recording.group or excerpt.recording.fingerprint for excerpt in excerpts])
    groups = np.repeat(groups if groups.any() else np.arange(len(excerpts)), sizes)[is_kept]
    return Familiarity.fit_summaries(summaries, groups, by_cosine=by_cosine)


def familiarity_of(bouts: Segmentation, stream: Steps, familiarity: Familiarity | None) -> Floats:
    """1 for each bout that is like some training bout, and under a half for the others."""
    values = np.ones(len(bouts), np.float32)
    if familiarity:
        summaries = _summaries(stream, bouts, familiarity.scale is None)
        for start in range(0, len(bouts), BATCH_BOUTS):
            values[start : start + BATCH_BOUTS] = familiarity.of_summaries(list(islice(summaries, BATCH_BOUTS)))
    return values


def _summaries(stream: Steps, bouts: Segmentation, by_cosine: bool) -> Iterator[Floats | None]:
    """None if the recording lacks the stream. Neighbouring bouts share one read."""
    steps, rate_hz, held, values = stream.steps, stream.rate_hz, range(0), torch.empty(0)
    for _, start_s, end_s, _ in bouts.rows():
        if not steps:
            yield None
            continue
        length = min(max(1, round((end_s - start_s) * rate_hz)), MOST_STEPS, steps)
        first = min(max(0, round(((start_s + end_s) * rate_hz - length) / 2)), steps - length)
        if first < held.start or first + length > held.stop:
            held = range(first, first + READ_STEPS)
            values = torch.from_numpy(stream.read_steps(held.start, held.stop).values)
        yield summarise(values[first - held.start :][:length], by_cosine)
