"""The usual measures of behaviour, as rows of tables."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from msf.decoders.bouts.ethogram import Ethogram
from msf.pipeline.recordings.bouts import Bout, union

# Each table begins with the path, and with the columns that name an individual.
MEASURES = ("count", "total_s", "mean_s", "latency_s", "share")
SUMMARY_COLUMNS = ("label", *MEASURES, "recording_s")
BIN_COLUMNS = ("bin_start_s", "bin_end_s", "label", *MEASURES)
TRANSITION_COLUMNS = ("from", "to", "count", "probability")

Row = dict[str, object]


def summary_rows(ethogram: Ethogram, classes: Sequence[str]) -> Iterator[Row]:
    """A row for each class, also for one that never occurs."""
    seen_s = round(_seen_s(ethogram, 0, math.inf)[0], 4)
    return (row | {"recording_s": seen_s} for row in bin_rows(ethogram, classes, math.inf))


def bin_rows(ethogram: Ethogram, classes: Sequence[str], bin_s: float) -> Iterator[Row]:
    """A bout's time is divided among the bins that it covers. In all else it belongs to the bin where it starts.

    For a track, shares are of the time in which it is seen, and latencies from when that begins.
    """
    bin_s = float(min(bin_s, ethogram.duration_s) or 1)
    bins = max(1, math.ceil(round(ethogram.duration_s / bin_s, 6)))

    def bin_of(time_s: float) -> int:
        return min(bins - 1, math.floor(round(time_s / bin_s, 9)))

    started: defaultdict[tuple[int, str], list[Bout]] = defaultdict(list)
    for bout in ethogram.bouts:
        started[bin_of(bout.start_s), bout.label].append(bout)
    totals_s: defaultdict[tuple[int, str], float] = defaultdict(float)
    for label in classes:
        for start_s, end_s in union((bout.start_s, bout.end_s) for bout in ethogram.bouts if bout.label == label):
            for number in range(bin_of(start_s), bin_of(end_s) + 1):
                until_s = min(end_s, (number + 1) * bin_s, ethogram.duration_s)
                totals_s[number, label] += max(0.0, until_s - max(start_s, number * bin_s))
    for number in range(bins):
        start_s, end_s = number * bin_s, min((number + 1) * bin_s, ethogram.duration_s)
        seen_s, first_seen_s = _seen_s(ethogram, start_s, end_s)
        for label in classes if seen_s or not ethogram.segment.individual else ():
            bouts, total_s = started.get((number, label), []), totals_s.get((number, label), 0.0)
            yield ethogram.cells | {
                "bin_start_s": round(start_s, 4),
                "bin_end_s": round(end_s, 4),
                "label": label,
                "count": len(bouts),
                "total_s": round(total_s, 4),
                "mean_s": round(sum(bout.duration_s for bout in bouts) / len(bouts), 4) if bouts else None,
                "latency_s": round(max(0.0, bouts[0].start_s - first_seen_s), 4) if bouts else None,
                "share": round(min(1.0, total_s / seen_s), 6) if total_s else 0.0,
            }


def _seen_s(ethogram: Ethogram, start_s: float, end_s: float) -> tuple[float, float]:
    """For how long it is in the picture between these times, and from when."""
    spans = [(max(a, start_s), min(b, end_s)) for a, b in ethogram.seen if a < end_s and b > start_s]
    return sum(b - a for a, b in spans), spans[0][0] if spans else start_s


def transition_rows(ethogram: Ethogram) -> Iterator[Row]:
    """From each bout to the next that starts, whatever background lies between them, but not over unseen time."""
    returns_s = [start_s for start_s, _ in ethogram.seen[1:]]
    pairs = [
        (before.label, after.label)
        for before, after in pairwise(ethogram.bouts)
        if bisect_left(returns_s, before.end_s) == bisect_left(returns_s, after.end_s)
    ]
    counts, leaving = Counter(pairs), Counter(before for before, _ in pairs)
    for (before, after), count in sorted(counts.items()):
        probability = round(count / leaving[before], 6)
        yield ethogram.cells | {"from": before, "to": after, "count": count, "probability": probability}
