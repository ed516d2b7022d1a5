"""Which time somebody looked at. Only there is the time between the labels background."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from msf.pipeline.datasets.clips import Clip
from msf.pipeline.recordings.bouts import TimeSpan, union, without
from msf.pipeline.system.errors import preview
from msf.pipeline.system.log import count

USUAL_GAP_QUANTILE = 0.95
LONGEST_EDGE_GAPS = 3  # between events that come at random, one gap in 8,000 is longer than this many usual ones
ALWAYS_SCORED_EDGE_S = 5.0
FEWEST_GAPS = 3


@dataclass(frozen=True)
class ScoredTime:
    spans: dict[str, list[TimeSpan]]  # by file; none for an unlabelled one
    left_out: list[tuple[str, TimeSpan]]  # heads and tails that look unscored

    def describe_left_out(self) -> str:
        places = preview(f"{file} from {start_s:.1f} to {end_s:.1f} s" for file, (start_s, end_s) in self.left_out)
        total_s = sum(end_s - start_s for _, (start_s, end_s) in self.left_out)
        files = count(len({file for file, _ in self.left_out}), "file")
        return (
            f"left out {total_s:,.0f} s of {files} as unscored, since it lies before the first label or after the last "
            f"and is far longer than the usual gaps: {places}. If it was scored, give scored_from_s and scored_to_s."
        )


def scored_time(rows: Mapping[str, Sequence[Clip]], durations_s: Mapping[str, float]) -> ScoredTime:
    """From each file's rows and its length. What the rows declare holds; the other ends of a file are judged.

    A track is scored only while it is in the picture.
    """
    labelled = {
        file: spans
        for file in rows
        if (spans := union(span for row in rows[file] if row.labels and (span := span_of(row, durations_s[file]))))
    }
    seen = {file: rows[file][0].segment.seen(durations_s[file]) for file in rows}
    edges = {(file, "head"): (min(seen[file][0][0], spans[0][0]), spans[0][0]) for file, spans in labelled.items()}
    edges |= {(file, "tail"): (spans[-1][1], max(seen[file][-1][1], spans[-1][1])) for file, spans in labelled.items()}
    for file in labelled:
        if any(row.scored_from_s is not None for row in rows[file]):
            del edges[file, "head"]
        if any(row.scored_to_s is not None for row in rows[file]):
            del edges[file, "tail"]
    gaps_s = [gap_s for file in labelled for gap_s in _gaps_s(rows[file], labelled[file])]
    too_long = _too_long([end_s - start_s for start_s, end_s in edges.values()], gaps_s, len(labelled))
    left_out = sorted((file, span) for ((file, _), span), is_out in zip(edges.items(), too_long, strict=True) if is_out)
    holes: dict[str, list[TimeSpan]] = {file: [] for file in rows}
    for file, span in left_out:
        holes[file].append(span)
    scored = {}
    for file in rows:
        duration_s = durations_s[file]
        # A row with times and no label is an event that still waits for one.
        waiting = (span_of(row, duration_s) for row in rows[file] if row.segment.has_times and not row.labels)
        holes[file] += without(filter(None, waiting), labelled.get(file, ()))
        holes[file] += without([(0.0, duration_s)], seen[file])
        looked_at = declared_spans(rows[file], duration_s) or ([(0.0, duration_s)] if file in labelled else [])
        scored[file] = without(looked_at, holes[file])
    return ScoredTime(scored, left_out)


def span_of(row: Clip, duration_s: float) -> TimeSpan | None:
    """The part of a row that lies in its file."""
    start_s, end_s = row.segment.start_s or 0.0, min(row.segment.end_s or duration_s, duration_s)
    return (start_s, end_s) if start_s < end_s else None


def declared_spans(rows: Sequence[Clip], duration_s: float) -> list[TimeSpan]:
    """Rows may declare several spans. One that gives a single bound takes the other from the rows that give that."""
    bounds = {(row.scored_from_s, row.scored_to_s) for row in rows} - {(None, None)}
    first_s = min((from_s for from_s, _ in bounds if from_s is not None), default=0.0)
    last_s = max((to_s for _, to_s in bounds if to_s is not None), default=duration_s)
    return [
        (first_s if from_s is None else from_s, min(duration_s, last_s if to_s is None else to_s))
        for from_s, to_s in bounds
    ]


def _gaps_s(rows: Sequence[Clip], labelled: Sequence[TimeSpan]) -> list[float]:
    """Between a file's labels. Where a class comes back, a row that follows another at once counts as a gap of 0.

    So a sheet that labels every moment has gaps of 0, while the phases of a single action tell nothing about gaps.
    """
    gaps_s = [after[0] - before[1] for before, after in pairwise(labelled)]
    labels = [row.labels for row in rows if row.labels]
    return gaps_s + [0.0] * (0 if gaps_s else len(labels) - len(set(labels)))


def _too_long(edges_s: Sequence[float], gaps_s: Sequence[float], files: int) -> list[bool]:
    """For each head or tail. Where files hold about one event each, the other heads and tails are the usual gaps."""
    if len(gaps_s) >= max(FEWEST_GAPS, files):
        usual_s = float(np.quantile(gaps_s, USUAL_GAP_QUANTILE))
        return [edge_s > max(ALWAYS_SCORED_EDGE_S, LONGEST_EDGE_GAPS * usual_s) for edge_s in edges_s]
    # Going up from the median, so that a few half-scored files do not vouch for each other.
    ordered_s = sorted([*edges_s, *gaps_s])
    upper_s = ordered_s[(len(ordered_s) - 1) // 2 :]
    jumps_s = (
        after for before, after in pairwise(upper_s) if after > max(ALWAYS_SCORED_EDGE_S, LONGEST_EDGE_GAPS * before)
    )
    limit_s = next(jumps_s, np.inf)
    return [edge_s >= limit_s for edge_s in edges_s]
