"""From a file's rows to its bouts, and what to tell the user about rows that will not work as meant."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import filterfalse

from msf.pipeline.datasets.clips import Clip
from msf.pipeline.datasets.labels import is_background, plain_spelling
from msf.pipeline.media.track import Track
from msf.pipeline.recordings.bouts import Bout, TimeSpan, overlapping, union
from msf.pipeline.recordings.scored import ScoredTime, span_of
from msf.pipeline.system.errors import preview
from msf.pipeline.system.log import count

OVERHANG_S = 0.1  # annotation tools and FFmpeg differ by a frame or two on where a file ends


def bouts_of(rows: Sequence[Clip], scored: Sequence[TimeSpan]) -> tuple[Bout, ...]:
    """Cut to the scored time. Rows of one class that overlap become one bout; rows that only touch stay two."""
    by_label: defaultdict[str, list[TimeSpan]] = defaultdict(list)
    for row in rows:
        if scored and (span := span_of(row, scored[-1][1])):
            for label in row.labels:
                by_label[label].append(span)
    bouts = [
        Bout(label, max(start_s, from_s), min(end_s, to_s))
        for label, spans in by_label.items()
        for start_s, end_s in union(spans, join_touching=False)
        for from_s, to_s in overlapping(scored, start_s, end_s)
    ]
    return tuple(sorted(bouts, key=lambda bout: (bout.start_s, bout.end_s, bout.label)))


def events_of(rows: Iterable[Clip]) -> list[Clip]:
    """The rows that have a class. One that is labelled as background only shows that somebody looked."""
    classed = ((row, tuple(filterfalse(is_background, row.labels))) for row in rows)
    return [row if labels == row.labels else replace(row, labels=labels) for row, labels in classed if labels]


def label_warnings(
    rows: Mapping[str, Sequence[Clip]], durations_s: Mapping[str, float], scored: ScoredTime, rate_hz: float
) -> list[str]:
    """`rate_hz` is that of the densest stream."""
    events = [(file, row) for file in rows for row in events_of(rows[file])]
    warnings = [
        _past_the_end(events, durations_s),
        _outside_scored_time(events, durations_s, scored),
        _shorter_than_a_step(events, rate_hz),
        _classes_of_one_recording(events),
        scored.describe_left_out() if scored.left_out else "",
    ]
    return [warning for warning in warnings if warning]


def _past_the_end(events: Sequence[tuple[str, Clip]], durations_s: Mapping[str, float]) -> str:
    past = [
        f"{row.id} (the file ends at {durations_s[file]:.2f} s)"
        for file, row in events
        if (row.segment.end_s or 0) > durations_s[file] + OVERHANG_S or not span_of(row, durations_s[file])
    ]
    if not past:
        return ""
    return (
        f"what lies past the end of its file is cut from {count(len(past), 'row')}: {preview(past, limit=3)}. "
        "Times must be seconds from the start of the file, not frames or the time of day."
    )


def _outside_scored_time(
    events: Sequence[tuple[str, Clip]], durations_s: Mapping[str, float], scored: ScoredTime
) -> str:
    outside = [
        row.id for file, row in events if span_of(row, durations_s[file]) and not bouts_of([row], scored.spans[file])
    ]
    if not outside:
        return ""
    has_tracks = any(isinstance(row.segment.individual, Track) for _, row in events)
    where = "outside scored_from_s and scored_to_s" + ", or while its track is out of the picture" * has_tracks
    return f"left out {count(len(outside), 'row')} {where}: {preview(outside, limit=3)}."


def _shorter_than_a_step(events: Sequence[tuple[str, Clip]], rate_hz: float) -> str:
    short = Counter(
        label
        for _, row in events
        if row.segment.end_s and row.segment.end_s - (row.segment.start_s or 0) < 0.99 / rate_hz  # times are rounded
        for label in row.labels
    )
    if not short:
        return ""
    classes = preview(f"{label} ({number})" for label, number in short.most_common())
    return (
        f"events that are shorter than a step ({1 / rate_hz:.3g} s) may be missed, and the labels have "
        f"{short.total():,}: {classes}. To see them, extract into a new store with a higher --rate than {rate_hz:g}."
    )


def _classes_of_one_recording(events: Sequence[tuple[str, Clip]]) -> str:
    files: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for file, row in events:
        for label in row.labels:
            files[plain_spelling(label)][file] = label
    lone = [f'"{label}" ({file})' for found in files.values() if len(found) == 1 for file, label in found.items()]
    if not lone or len({file for file, _ in events}) == 1:  # a lone recording is split into blocks of time
        return ""
    return f"a class that only one recording has cannot be both learned and tested: {preview(sorted(lone))}."
