"""Counting a store's clips by state: usable, partial, failed or pending."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from msf.pipeline.store.store import Store, StoredClip


@dataclass(frozen=True)
class Fault:
    path: str
    reason: str


@dataclass
class Tally:
    """Clips by state. `clips` counts the usable ones, those in `partial` included."""

    clips: int = 0
    pending: int = 0
    failed: list[Fault] = field(default_factory=list)
    partial: list[Fault] = field(default_factory=list)

    @property
    def is_all_failed(self) -> bool:
        return bool(self.failed) and not self.clips


def tally(store: Store, clips: Iterable[StoredClip], streams: Collection[str] | None = None) -> Tally:
    counts = Tally()
    for clip in clips:
        if store.is_stored(clip, streams):
            counts.clips += 1
            if damage := store.damage(clip, streams):
                counts.partial.append(Fault(clip.id, damage))
        elif reason := store.failures.get(clip.attempt):
            counts.failed.append(Fault(clip.id, reason))
        else:
            counts.pending += 1
    return counts
