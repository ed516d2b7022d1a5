"""The scored stretches of a store's recordings, which are the examples that are trained and tested on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from msf.decoders.scores.segmentation import Segmentation
from msf.pipeline.datasets.labels import merge_spellings
from msf.pipeline.recordings.stored import StoredRecording
from msf.pipeline.store.store import Store


@dataclass(frozen=True)
class Excerpt:
    """Models read no features outside it, so neither unscored time nor a held-out block reaches training."""

    recording: StoredRecording
    truth: Segmentation

    @classmethod
    def whole(cls, recording: StoredRecording) -> Excerpt:
        """The whole recording without labels, to predict on."""
        return cls(recording, Segmentation.of([], 0, recording.duration_s))

    @classmethod
    def seen(cls, recording: StoredRecording) -> list[Excerpt]:
        """Without labels: a whole file, or each stretch in which an individual is in the picture."""
        return [cls.whole(recording).within(*span) for span in recording.segment.seen(recording.duration_s)]

    @property
    def name(self) -> str:
        is_whole = self.truth.start_s == 0 and self.truth.end_s >= self.recording.duration_s
        return self.recording.id + ("" if is_whole else f"@{self.truth.start_s:.2f}-{self.truth.end_s:.2f}")

    def in_store(self, store: Store) -> Excerpt:
        """The same excerpt, with the features that another store has of its file."""
        return replace(self, recording=replace(self.recording, store=store))

    def within(self, start_s: float, end_s: float) -> Excerpt:
        return Excerpt(self.recording, self.truth.within(start_s, end_s))


def name_classes(recordings: Sequence[StoredRecording], *, keep_case: bool) -> tuple[list[str], dict[str, int]]:
    """The classes, and the class of each label as it is typed."""
    spellings = [bout.label for recording in recordings for bout in recording.bouts]
    names = {label: label for label in spellings} if keep_case else merge_spellings(spellings)
    classes = sorted(set(names.values()))
    return classes, {label: classes.index(name) for label, name in names.items()}


def scored_excerpts(recordings: Iterable[StoredRecording], numbers: Mapping[str, int]) -> list[Excerpt]:
    """Bouts whose label is not in `numbers` become background."""
    excerpts = []
    for recording in recordings:
        rows = ((numbers[b.label], b.start_s, b.end_s, 1.0) for b in recording.bouts if b.label in numbers)
        whole = Excerpt(recording, Segmentation.of(rows, 0, recording.duration_s))
        excerpts += [whole.within(*span) for span in recording.scored]
    return excerpts
