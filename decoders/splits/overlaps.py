"""Recordings that share footage: an excerpt and its source, or two cuts that overlap, also after re-encoding.

A sketch says for each moment how much the features change, and whether each of 64 random mixtures of them rises (after
Haitsma and Kalker's audio fingerprints). What stays the same, such as the scene, leaves no trace in it. Shared footage
correlates for long at one offset. So do two takes of a practised movement, but less, and other takes come close.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from msf.decoders.scores.metrics import Floats, Positions
from msf.pipeline.recordings.features import RecordingStream

MOMENT = np.dtype([("code", np.uint64), ("weight", np.float16)])  # no weight where nothing changes, as in silence
Sketch = NDArray[np.void]  # of moments

BITS, SHORTEST_STEP_S = 64, 0.1
PHASES = 4  # moments in a step, since an excerpt may start between two steps
REACH = 2  # a code compares this many steps after its moment with as many before it
BLOCK_STEPS = 300
TABLES, BUCKET = 4, 8  # a code is looked up by each quarter of its bits, and meets at most this many others there
SEED_STEPS, SEEDS = 8, 64  # the best matches of this length in each block are followed up
FEWEST_STEPS, MOST_STEPS = 8, 200  # over which a match is judged
CERTAIN = 0.8  # the correlation from which a match needs nothing else
LIKELY, LEAD = 0.4, 2.5  # from which it is enough to last throughout, and to be this many times the rival's
RIVAL = 2  # the rank, from 0, among a block's uncertain matches; the one before it may be a second copy
MOST_OFFSETS = 2  # at which a block may match one source; more is a rhythm, such as a fan's


@dataclass(frozen=True)
class Overlap:
    source: int
    offset_s: float  # what a recording shows at time t, the source shows at t + offset_s
    correlation: float
    is_throughout: bool  # over all of the shorter recording, or `MOST_STEPS`


def sketch_step_s(rate_hz: float) -> float:
    return max(SHORTEST_STEP_S, 1 / rate_hz)


def sketch_of(streams: Sequence[RecordingStream]) -> Sketch:
    """`PHASES` moments for each step, of streams with one rate. Empty if the recording lacks one of them."""
    if not all(stream.steps for stream in streams):
        return np.empty(0, MOMENT)
    rate_hz, reach = streams[0].rate_hz, REACH * PHASES
    spacing = sketch_step_s(rate_hz) * rate_hz / PHASES  # in the streams' steps
    width = sum(stream.index.dim for stream in streams)
    mixtures = np.random.RandomState(0).standard_normal((width, BITS)).astype(np.float32)  # the same in every numpy
    sketch = np.zeros(int(streams[0].steps / spacing), MOMENT)
    for start in range(reach, len(sketch) - reach, BLOCK_STEPS * PHASES):
        stop = min(start + BLOCK_STEPS * PHASES, len(sketch) - reach)
        places = np.arange(start - reach, stop + reach) * spacing
        first = int(places[0])
        values = np.hstack([s.read_steps(first, int(places[-1]) + 1).values for s in streams], dtype=np.float32)
        if streams[0].index.recipe.kind == "spectrogram":  # or loudness, which all bands share, would decide most bits
            values = np.diff(values, axis=1, prepend=values[:, :1])
        sums = _sums_until((values - values[0]) @ mixtures, places - first)
        rises = sums[2 * reach :] - 2 * sums[reach:-reach] + sums[: -2 * reach]
        sketch["code"][start:stop] = np.packbits(rises > 0, axis=1).view("<u8")[:, 0]
        sketch["weight"][start:stop] = np.sqrt(np.abs(rises).mean(1).round(3))
    return sketch


def _sums_until(rows: Floats, places: Floats) -> Floats:
    """The sum of the rows before each of the fractional `places`."""
    whole = places.astype(int)
    return np.asarray(rows.cumsum(0, dtype=np.float64)[whole] - rows[whole] * (whole + 1 - places)[:, None])


class Sources:
    """Sketches in which to look for footage, with one moment for each step. A search is linear in its sketch."""

    def __init__(self, sketches: Sequence[Sketch], step_s: float) -> None:
        self.step_s, self.moments = step_s, np.concatenate([*sketches, np.zeros(1, MOMENT)])
        self.starts = np.cumsum([0, *map(len, sketches)])
        filled = np.flatnonzero(self.moments["weight"]).astype(np.int32)
        self.key_bits = int(np.clip(len(filled).bit_length() - 2, 1, BITS // TABLES))
        self.tables = []
        for table in range(TABLES):
            keys = self._keys(self.moments[filled], table)
            order = np.argsort(keys, kind="stable")
            self.tables.append((np.searchsorted(keys[order], np.arange(2**self.key_bits + 1)), filled[order]))

    def overlaps(self, sketch: Sketch, *, but: int = -1) -> list[Overlap]:
        """The footage that the sketch shares with any source but the one numbered `but`."""
        found: list[Overlap] = []
        for start in range(0, len(sketch), BLOCK_STEPS * PHASES):
            moments = start + np.flatnonzero(sketch["weight"][start : start + BLOCK_STEPS * PHASES])
            matches = _distinct(self._followed(sketch, *seed) for seed in self._seeds(sketch, moments, but))
            uncertain = [match.correlation for match in matches if match.correlation < CERTAIN]
            likely = max(LIKELY, LEAD * uncertain[RIVAL] if len(uncertain) > RIVAL else 0)
            matches = [m for m in matches if m.correlation >= CERTAIN or (m.is_throughout and m.correlation >= likely)]
            offsets = Counter(match.source for match in matches)
            found += [match for match in matches if offsets[match.source] <= MOST_OFFSETS]
        return _distinct(found)

    def _keys(self, moments: Sketch, table: int) -> Positions:
        return np.asarray((moments["code"] >> table * BITS // TABLES) % 2**self.key_bits, np.int64)

    def _seeds(self, sketch: Sketch, moments: Positions, but: int) -> Iterator[tuple[int, int]]:
        """Moments of the sketch, each with a place among the sources' that is like it, at different offsets."""
        pairs = []
        for table, (firsts, listed) in enumerate(self.tables):
            keys = self._keys(sketch[moments], table)
            sizes = firsts[keys + 1] - firsts[keys]
            rows, turns = np.nonzero(np.arange(BUCKET) < sizes[:, None])
            # Moments take turns in a bucket that is too full.
            pairs.append((moments[rows], listed[firsts[keys[rows]] + (turns + BUCKET * rows) % sizes[rows]]))
        moments, places = np.concatenate(pairs, axis=1)
        if but >= 0:
            is_other = (places < self.starts[but]) | (places >= self.starts[but + 1])
            moments, places = moments[is_other], places[is_other]
        around = np.arange(SEED_STEPS) - SEED_STEPS // 2
        ours = sketch.take(moments[:, None] + PHASES * around, mode="clip")
        order = np.argsort(-_correlation(ours, self.moments.take(places[:, None] + around, mode="clip")))
        best = order[np.sort(np.unique((PHASES * places - moments)[order], return_index=True)[1])[:SEEDS]]
        return zip(moments[best].tolist(), places[best].tolist(), strict=True)

    def _followed(self, sketch: Sketch, moment: int, place: int) -> Overlap:
        """Judged on all that both have at this offset, or on a long stretch of it, so a shared title is not enough."""
        source = int(np.searchsorted(self.starts, place, "right")) - 1
        theirs, ours = self.moments[self.starts[source] : self.starts[source + 1]], sketch[moment % PHASES :: PHASES]
        step, shift = moment // PHASES, place - int(self.starts[source]) - moment // PHASES
        first, stop = max(0, -shift), min(len(ours), len(theirs) - shift)
        first = max(first, min(step - MOST_STEPS // 2, stop - MOST_STEPS))
        stop = min(stop, first + MOST_STEPS)
        is_throughout = stop - first >= min(len(ours), len(theirs), MOST_STEPS) - 1
        ours, theirs = ours[first:stop], theirs[first + shift : stop + shift]
        shared = ours["weight"].astype(np.float32) * theirs["weight"]
        is_sustained = shared.sum() ** 2 > FEWEST_STEPS * np.square(shared).sum()  # one click or cut is not
        correlation = float(_correlation(ours, theirs)) if is_sustained else 0.0
        return Overlap(source, (shift - moment % PHASES / PHASES) * self.step_s, correlation, is_throughout)


def _correlation(ours: Sketch, theirs: Sketch) -> Floats:
    """Along the last axis. The share of bits in which two codes differ is the angle between their changes."""
    our_weights, their_weights = ours["weight"].astype(np.float32), theirs["weight"].astype(np.float32)
    cosines = np.cos(np.bitwise_count(ours["code"] ^ theirs["code"]) * np.float32(np.pi / BITS))
    lengths = np.linalg.norm(our_weights, axis=-1) * np.linalg.norm(their_weights, axis=-1)
    return np.asarray((our_weights * their_weights * cosines).sum(-1) / lengths.clip(min=1e-6))


def _distinct(matches: Iterable[Overlap]) -> list[Overlap]:
    """The best first, and without those that are within a second of a better one."""
    kept, taken = [], set()
    for match in sorted(matches, key=lambda match: -match.correlation):
        if (match.source, second := round(match.offset_s)) not in taken:
            kept.append(match)
            taken |= {(match.source, second + change) for change in (-1, 0, 1)}
    return kept
