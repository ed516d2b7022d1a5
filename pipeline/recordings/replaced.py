"""What to tell the user when several sources label one recording."""

import shlex
from collections import defaultdict
from pathlib import Path

from msf.pipeline.recordings.listed import ListedRecording, gives_labels, recordings_by_content
from msf.pipeline.store.listings import Listing
from msf.pipeline.store.store import Store
from msf.pipeline.system.errors import preview
from msf.pipeline.system.log import count, log


def report_replaced_labels(store: Store, listing: Listing) -> None:
    """After an extraction: say whose labels this source has just replaced, and who has replaced this source's."""
    location = listing.source.location
    lost: defaultdict[Path, dict[str, int]] = defaultdict(dict)  # for each other source, by recording
    overridden: defaultdict[Path, list[str]] = defaultdict(list)
    for recordings in recordings_by_content(store).values():
        labelled = {recording.source: recording for recording in recordings if gives_labels(recording)}
        if not (ours := labelled.pop(location, None)) or not labelled:
            continue
        theirs = max(labelled.values(), key=lambda recording: recording.changed_at)
        if theirs.changed_at > ours.changed_at:
            overridden[theirs.source].append(ours.clip.id)
        elif ours.changed_at == listing.listed_at and (dropped := _labels(theirs) - _labels(ours)):
            lost[theirs.source][theirs.clip.id] = len(dropped)
    undo = shlex.join(["msf", "remove-source", str(store.path), str(location)])
    for source, counts in lost.items():
        log.warning(
            f"{location.name} replaces all the labels of the recordings that it labels, so these no longer count: "
            f"{count(sum(counts.values()), 'label')} of {count(len(counts), 'recording')} ({preview(counts, limit=3)}) "
            f"from {source}. To undo that, run `{undo}`."
        )
    for source, names in overridden.items():
        log.info(f"{source} has relabelled {count(len(names), 'recording')} since, and that stays.")


def _labels(recording: ListedRecording) -> set[tuple[str, float, float]]:
    """Its labels with times to the millisecond, since annotation tools round times."""
    return {
        (label, round(row.segment.start_s or 0, 3), round(row.segment.end_s or 0, 3))
        for row in recording.rows
        for label in row.labels
    }
