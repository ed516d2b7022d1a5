"""What `msf inspect` says about a store's recordings."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from msf.pipeline.datasets.labels import merge_spellings
from msf.pipeline.recordings.listed import listed_recordings, tally_recordings
from msf.pipeline.recordings.stored import with_labels
from msf.pipeline.store.status import Tally
from msf.pipeline.store.store import Store
from msf.pipeline.system.log import count


@dataclass(frozen=True)
class RecordingsSummary:
    counts: Tally
    bouts: dict[str, int]  # by class
    with_stream: Counter[str]  # how many recordings have each stream
    facts: dict[str, dict[str, Any]]  # by recording


def summarise_recordings(store: Store) -> RecordingsSummary:
    listed = listed_recordings(store)
    recordings = with_labels(store, [recording for recording in listed if recording.is_stored])
    labels = [bout.label for recording in recordings for bout in recording.bouts]
    return RecordingsSummary(
        tally_recordings(listed),
        dict(sorted(Counter(map(merge_spellings(labels).__getitem__, labels)).items())),
        Counter(name for recording in recordings for name in store.recipes if recording.stream(name).steps),
        {
            recording.id: {
                "duration_s": recording.duration_s,
                "scored": [list(span) for span in recording.scored],
                "bouts": len(recording.bouts),
            }
            for recording in recordings
        },
    )


def describe_time(facts: dict[str, dict[str, Any]]) -> str:
    total_s = sum(recording["duration_s"] for recording in facts.values())
    scored_s = sum(end_s - start_s for recording in facts.values() for start_s, end_s in recording["scored"])
    unlabelled = sum(not recording["scored"] for recording in facts.values())
    time = f"Time: {total_s / 60:,.1f} minutes, of which {scored_s / 60:,.1f} are scored"
    return f"{time}; {count(unlabelled, 'file')} without labels" if unlabelled else time
