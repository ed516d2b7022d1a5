"""`msf inspect`: what a store holds, with every shard verified."""

import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

from msf.pipeline.datasets.labels import merge_spellings
from msf.pipeline.recordings.stored import has_recordings
from msf.pipeline.recordings.summary import describe_time, summarise_recordings
from msf.pipeline.sequences.cached import CachedSequence, stored_sequences
from msf.pipeline.store.listings import MERGED_COLUMNS, Listing
from msf.pipeline.store.status import Tally, tally
from msf.pipeline.store.store import Store
from msf.pipeline.system.arguments import command
from msf.pipeline.system.errors import preview
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import count


@dataclass(frozen=True)
class SourceSummary:
    location: str
    files: int
    rows: int
    columns: list[str]  # those that it gives values for
    recordings: bool
    extracted_at: str
    absent: bool

    def describe(self) -> str:
        files = count(self.files, "recording" if self.recordings else "file")
        columns = f" with {', '.join(self.columns)}" if self.columns else ""
        absent = "; not there now" if self.absent else ""
        return f"{self.location} ({files}, {count(self.rows, 'row')}{columns}; {self.extracted_at}{absent})"


@dataclass(kw_only=True)
class StoreSummary(Tally):
    """In a store of recordings, the tally counts those, and `classes` counts bouts."""

    classes: dict[str, int]
    recordings: dict[str, dict[str, Any]]
    streams: dict[str, dict[str, Any]]
    sources: list[str]
    source_tables: list[SourceSummary]
    sequences: dict[str, dict[str, Any]]
    damaged_shards: list[str]
    bytes: int
    format_version: int

    def describe(self) -> str:
        states = f"{len(self.partial):,} partial, {len(self.failed):,} failed, {self.pending:,} pending"
        classes = preview((f"{name} ({clips})" for name, clips in self.classes.items()), limit=101)
        held = f"{count(self.clips, 'usable recording' if self.recordings else 'usable clip')} ({states})"
        if self.sequences and not self.sources:
            held = count(len(self.sequences), "sequence")
        lines = [
            f"{held}, {self.bytes / 1e6:,.1f} MB",
            *([describe_time(self.recordings)] if self.recordings else []),
            *(f"Source: {table.describe()}" for table in self.source_tables),
            *(f"Sequence {name}: {facts['summary']}" for name, facts in self.sequences.items()),
            *(
                f"Stream {name}: {stream['summary']}"
                + f"; {stream['dim']} values a step" * bool(stream["dim"])
                + "".join(f"; in {precision}" for precision in stream["precisions"])
                for name, stream in self.streams.items()
            ),
            *([f"{count(len(self.classes), 'class')}: {classes}"] if self.classes else []),
            *(f"Partial: {fault.path}: {fault.reason}" for fault in self.partial),
            *(f"Failed: {fault.path}: {fault.reason}" for fault in self.failed),
            *(f"Damaged shard: {path}" for path in self.damaged_shards),
        ]
        return "\n".join(lines)


@command
def inspect(store: PathLike) -> StoreSummary:
    """Summarise a store and verify its shards."""
    opened = Store(store)
    indexes = {name: opened.index(name) for name in opened.recipes}
    labels = [label for clip in opened.clips if opened.is_stored(clip) for label in clip.clip.labels]
    recordings = summarise_recordings(opened)
    return StoreSummary(
        **vars(recordings.counts if has_recordings(opened) else tally(opened, opened.clips)),
        recordings=recordings.facts,
        classes=recordings.bouts or dict(sorted(Counter(map(merge_spellings(labels).__getitem__, labels)).items())),
        streams={
            name: {
                "dim": index.dim,
                "clips": sum(index.steps(clip.key) > 0 for clip in opened.clips) + recordings.with_stream[name],
                "shards": len(index.shards),
                "precisions": index.precisions(),
                "summary": index.recipe.describe(),
                "recipe": index.recipe.to_dict(),
            }
            for name, index in indexes.items()
        },
        sequences={name: _facts_of(cached) for name, cached in stored_sequences(opened).items()},
        sources=[str(listing.source.location) for listing in opened.listings],
        format_version=opened.format_version,
        source_tables=[_summary_of(listing) for listing in opened.listings],
        damaged_shards=[str(path) for index in indexes.values() for path in index.damaged],
        bytes=sum(shard.path.stat().st_size for index in indexes.values() for shard in index.shards),
    )


def _summary_of(listing: Listing) -> SourceSummary:
    clips = listing.source.clips
    return SourceSummary(
        str(listing.source.location),
        len(listing.stamps),
        len(clips),
        [column for column in MERGED_COLUMNS if any(getattr(clip, column) for clip in clips)],
        listing.recordings,
        time.strftime("%Y-%m-%d %H:%M", time.localtime(listing.listed_at)),
        listing.is_absent,
    )


def _facts_of(cached: CachedSequence) -> dict[str, Any]:
    frames, boxes = cached.sequence.frames, {name: len(cached.boxes(name)) for name in ("detections", "truth")}
    is_whole = all(cached.has(name) for name, number in boxes.items() if number)
    state = "boxes only" if not cached.fingerprint else "extracted" if is_whole else "pending"
    summary = f"{count(frames, 'frame')}, {boxes['detections']:,} detected and {boxes['truth']:,} true boxes; {state}"
    return {"frames": frames, **boxes, "state": state, "summary": summary}
