"""Reviewing a store of recordings."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Literal

from msf.decoders.labelling.holdout import TEST
from msf.decoders.labelling.moments import MomentPool
from msf.decoders.labelling.recording_learner import RecordingLearner, Stretch
from msf.decoders.reviewing.labels.bout_rows import BoutRows
from msf.decoders.reviewing.labels.file import LabelsFile
from msf.decoders.reviewing.labels.marks import ConflictError, Edit, Mark
from msf.decoders.reviewing.media import Media
from msf.decoders.reviewing.session import FRESH_WITHIN_S, Findings, Json, Session, Setup
from msf.pipeline.recordings.bouts import TimeSpan, without
from msf.pipeline.recordings.listed import ListedRecording
from msf.pipeline.recordings.stored import StoredRecording, stored_recordings, with_labels
from msf.pipeline.store.store import Store
from msf.pipeline.system.errors import UsageError

STRETCHES = 5  # that a query gives
DIGITS = 6  # of times, as manifests are read


@dataclass(frozen=True)
class Moment:
    item: str
    start_s: float
    end_s: float


@dataclass(frozen=True)
class MomentQuery:
    view: Literal["suggested", "doubted", "search"]
    skip: tuple[Moment, ...] = ()  # those that have been shown
    text: str = ""
    like: Moment | None = None


class RecordingSession(Session[BoutRows, RecordingLearner]):
    mode = "recordings"

    def __init__(self, store: Store, setup: Setup) -> None:
        self.pool = pool = MomentPool(store)
        self.recordings = recordings = {recording.id: recording for recording in pool.recordings}
        self._open = pool.recordings[0].id  # its guesses are made first
        self._guesses = lru_cache(2)(self._guess)
        items = {item: recording.clip for item, recording in recordings.items()}
        media = Media(store, items, recordings, setup.source, setup.readers)
        rows_of = partial(BoutRows, durations_s={item: each.duration_s for item, each in recordings.items()})

        def label_first(rows: BoutRows) -> None:
            for recording in stored_recordings(store, setup.manifest, quiet=True):
                if recording.id in items and recording.scored:
                    rows.set_split(recording.id, recording.split or "")
                    rows.apply(Edit((), _marks_of(recording)))

        file = LabelsFile(setup.labels, setup.folder, items, rows_of, label_first, of_recordings=True)
        super().__init__(setup, file, media, knows_words=pool.knows_words)

    def listing(self) -> Json:
        with self.file.lock:
            marks = dict(self.file.rows.marks)
        return {
            "recordings": [
                {
                    "item": item,
                    "seen_s": _covered_s(self._seen(item)),
                    "scored_s": self._scored_s(item, marks.get(item, ())),
                }
                for item, recording in self.recordings.items()
            ]
        }

    def marks(self, item: str) -> Json:
        """Each is [label, start_s, end_s], where a scored stretch has no label."""
        with self.file.lock:
            marks, split = self.file.rows.marks.get(item, ()), self.file.rows.split_of(item)
            about = {"is_test": split == TEST, "labels_version": self.file.version, "seen": self._seen(item)}
        return self.media.describe(item) | about | {"marks": [["".join(mark.labels), *mark.span] for mark in marks]}

    def guesses(self, item: str) -> Json:
        """Each is [label, start_s, end_s, confidence]."""
        self._open = item
        assert self.model.value
        return {"guesses": self._guesses(self.model.value, item)}

    def moments(self, query: MomentQuery) -> Json:
        learner, places = self.model.wait(FRESH_WITHIN_S if query.view == "suggested" else 0), self.pool.positions
        assert learner
        skipped = [Stretch(places[each.item], each.start_s, each.end_s) for each in query.skip if each.item in places]
        if query.view == "suggested":
            stretches = learner.suggest(STRETCHES, skipped)
        elif query.view == "doubted":
            doubts = self.findings.value.flagged["doubted"] if self.findings.value else []
            stretches = [doubt for doubt in doubts if not any(_overlap(doubt, other) for other in skipped)]
        else:
            if query.like and query.like.item in places:
                like = query.like
                hits = self.pool.search_like(places[like.item], like.start_s, like.end_s, len(skipped) + STRETCHES)
            else:
                self.await_words()
                hits = self.pool.search(query.text, len(skipped) + STRETCHES)
            stretches = [Stretch(hit.recording, hit.start_s, hit.end_s) for hit in hits[len(skipped) :]]
        return {
            "moments": [
                {"item": self.pool.recordings[each.recording].id, "reason": each.reason}
                | {"start_s": each.start_s, "end_s": each.end_s}
                for each in stretches[:STRETCHES]
            ]
        }

    def _seen(self, item: str) -> list[TimeSpan]:
        """When its individual is in the picture."""
        return self.recordings[item].segment.seen(self.recordings[item].duration_s)

    def _scored_s(self, item: str, marks: Iterable[Mark]) -> float:
        unscored = without(self._seen(item), [mark.span for mark in marks])
        return round(_covered_s(self._seen(item)) - _covered_s(unscored), DIGITS)

    def _guess(self, learner: RecordingLearner, item: str) -> list[tuple[str, float, float, float]]:
        return [
            (learner.classes[label], round(start_s, 4), round(end_s, 4), round(confidence, 2))
            for label, start_s, end_s, confidence in learner.bouts(self.pool.positions[item]).rows()
        ]

    def _checked(self, edit: Edit) -> Edit:
        rows, added = self.file.rows, tuple(map(self._fitted, edit.add))
        present = {mark for item in edit.items for mark in rows.marks.get(item, ())}
        removed = tuple(mark if mark in present else self._fitted(mark) for mark in edit.remove)
        change = Edit.between(removed, added)
        if missing := [mark for mark in change.remove if mark not in present]:
            if len(missing) == len(change.remove) and present.issuperset(change.add):
                return Edit()
            raise ConflictError(missing[0].item)
        learner = self.model.value
        for item, first in {mark.item: mark for mark in change.add}.items():
            if learner and not rows.marks.get(item) and not rows.split_of(item):
                split = self.pool.split_for(self.pool.positions[item], *first.span, learner.recordings)
                rows.set_split(item, TEST if split == TEST else "")
        return replace(change, add=tuple(mark for mark in change.add if mark not in present))

    def _fitted(self, mark: Mark) -> Mark:
        """The mark with the times that it has once it is written and read again."""
        duration_s, (start_s, end_s) = self.recordings[mark.item].duration_s, mark.span
        if len(mark.labels) > 1 or not math.isfinite(start_s + end_s):
            raise UsageError("a bout has one label, a start and an end.")
        fitted = _mark(mark.item, mark.labels, start_s, end_s, duration_s)
        if fitted.span[0] >= fitted.span[1]:
            raise UsageError("a bout must end after it starts, and lie in its recording.")
        return fitted

    def _learn(self) -> RecordingLearner:
        with self.file.lock:
            rows = self.file.rows.clips()
            splits = {item: self.file.rows.split_of(item) or None for item in rows}
        listed = []
        for item, recording in ((item, self.recordings[item]) for item in rows):
            clip = replace(recording.clip, clip=replace(recording.clip.clip, split=splits[item]))
            listed.append(ListedRecording(clip, rows[item], recording.duration_s, [], True, ""))
        labelled = with_labels(self.pool.store, listed, quiet=True)
        learner = RecordingLearner(self.pool, labelled, self.descriptions(), pause=self.give_way)
        self._guesses(learner, self._open)
        self.pool.holdout, self.pool.window_vectors  # noqa: B018 (computed once, and kept)
        return learner

    def _examine(self, learner: RecordingLearner) -> Findings:
        return Findings(learner.curve, {"doubted": learner.doubts})

    def _load_words(self) -> bool:
        return self.pool.search("a word", 1) is not None

    def _sizes(self) -> dict[str, float]:
        return {"all": len(self.recordings)}


def _mark(item: str, labels: tuple[str, ...], start_s: float, end_s: float, duration_s: float) -> Mark:
    return Mark(item, labels, round(max(0.0, start_s), DIGITS), min(round(end_s, DIGITS), duration_s))


def _marks_of(recording: StoredRecording) -> tuple[Mark, ...]:
    stretches = [((), *span) for span in recording.scored]
    bouts = [((bout.label,), bout.start_s, bout.end_s) for bout in recording.bouts]
    return tuple(_mark(recording.id, *parts, recording.duration_s) for parts in (*stretches, *bouts))


def _covered_s(spans: Iterable[TimeSpan]) -> float:
    return sum(end_s - start_s for start_s, end_s in spans)


def _overlap(one: Stretch, other: Stretch) -> bool:
    return one.recording == other.recording and one.start_s < other.end_s and other.start_s < one.end_s
