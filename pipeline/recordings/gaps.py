"""The scored time that no row covers, from which `--background` takes its clips."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from msf.pipeline.datasets.clips import Source
from msf.pipeline.recordings.bouts import TimeSpan, without
from msf.pipeline.recordings.listed import rows_by_recording
from msf.pipeline.recordings.scored import scored_time, span_of
from msf.pipeline.system.errors import UnreadableError
from msf.pipeline.system.log import log


def scored_gaps(source: Source, duration_of: Callable[[Path], float]) -> dict[str, list[TimeSpan]]:
    """Each recording's gaps. It warns of the heads and tails that it takes to be unscored."""
    rows, durations_s, duration_of = rows_by_recording(source.clips), {}, cache(duration_of)
    for file in rows:
        if any(row.segment.has_times or row.scored_from_s is not None or row.scored_to_s for row in rows[file]):
            with suppress(UnreadableError):  # its segments fail with the same reason
                durations_s[file] = duration_of(source.root / rows[file][0].file)
    scored = scored_time({file: rows[file] for file in durations_s}, durations_s)
    if scored.left_out:
        log.warning(scored.describe_left_out())
    return {
        file: without(spans, filter(None, (span_of(row, durations_s[file]) for row in rows[file] if row.labels)))
        for file, spans in scored.spans.items()
    }
