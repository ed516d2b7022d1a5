"""Reviewing a store of clips."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from msf.decoders.data.examples import relabel
from msf.decoders.labelling.holdout import TRAIN, Label
from msf.decoders.labelling.learner import ClipLearner
from msf.decoders.labelling.pool import ClipPool
from msf.decoders.reviewing.labels.clip_rows import ClipRows
from msf.decoders.reviewing.labels.file import LabelsFile
from msf.decoders.reviewing.labels.marks import ConflictError, Edit, Mark
from msf.decoders.reviewing.media import Media
from msf.decoders.reviewing.session import FRESH_WITHIN_S, Findings, Json, Session, Setup
from msf.decoders.scores.metrics import Positions
from msf.pipeline.store.store import Store
from msf.pipeline.system.errors import check_range

MOST_CARDS = 200


@dataclass(frozen=True)
class Query:
    view: Literal["suggested", "unlabelled", "labelled", "doubted", "mistaken", "all"]
    number: int
    skip: tuple[str, ...] = ()  # the clips of earlier pages
    label: str | None = None  # only clips with this label or, lacking one, this guess
    text: str = ""  # the best matches of these words first
    like: str | None = None  # or of this clip


class ClipSession(Session[ClipRows, ClipLearner]):
    mode = "clips"

    def __init__(self, store: Store, setup: Setup) -> None:
        self.pool = pool = ClipPool(store)
        self.labels: dict[int, Label] = {}
        self._search = lru_cache(8)(pool.search)
        items = {clip.id: clip for clip in pool.clips}
        media = Media(store, items, {}, setup.source, setup.readers)

        def label_first(rows: ClipRows) -> None:
            clips = pool.clips if setup.manifest is None else relabel(store, setup.manifest)
            marks = (Mark(clip.id, clip.clip.labels, split=clip.clip.split or "") for clip in clips)
            rows.apply(Edit((), tuple(mark for mark in marks if mark.labels and mark.item in items)))

        file = LabelsFile(setup.labels, setup.folder, items, ClipRows, label_first, of_recordings=False)
        super().__init__(setup, file, media, knows_words=pool.knows_words)

    def start(self) -> None:
        super().start()
        self.page(Query("suggested", 1))  # the first suggestions need much that later ones keep

    def page(self, query: Query) -> Json:
        """The next clips of a view, and how many come after them."""
        check_range("the number of clips", query.number, 1, MOST_CARDS)
        learner = self.model.wait(FRESH_WITHIN_S if query.view == "suggested" else 0)
        assert learner
        with self.file.lock:
            labels = dict(self.labels)
        skipped = self._positions(query.skip)
        if query.view == "suggested":
            passed = {*skipped, *(labels.keys() - learner.labels.keys())}
            reasons = {each.position: each.reason for each in learner.suggest(query.number, sorted(passed))}
            shown, left = list(reasons), len(self.pool) - len(labels.keys() | passed)
        else:
            order = self._order(query, learner, labels)
            order = order[~np.isin(order, skipped)]
            shown, left, reasons = order[: query.number].tolist(), len(order), {}
        cards = [self._card(at, learner) | self.media.describe(self.pool.clips[at].id) for at in shown]
        return {
            "cards": [card | {"reason": reasons.get(at)} for at, card in zip(shown, cards, strict=True)],
            "more": left - len(shown),
        }

    def cards(self, items: Sequence[str]) -> Json:
        assert self.model.value
        with self.file.lock:
            return {"cards": [self._card(at, self.model.value) for at in self._positions(items[:MOST_CARDS])]}

    def _positions(self, items: Iterable[str]) -> list[int]:
        return [self.pool.positions[item] for item in items if item in self.pool.positions]

    def _order(self, query: Query, learner: ClipLearner, labels: dict[int, Label]) -> Positions:
        is_labelled = np.zeros(len(self.pool), bool)
        is_labelled[list(labels)] = True
        if query.view in ("doubted", "mistaken"):
            findings = self.findings.wait(FRESH_WITHIN_S)
            order = np.array(
                [at for at in (findings.flagged[query.view] if findings else ()) if at in labels], np.int64
            )
        elif query.view == "labelled":
            order = np.array(list(labels)[::-1], np.int64)
        else:
            order = np.flatnonzero(~is_labelled) if query.view == "unlabelled" else np.arange(len(self.pool))
        scores = None
        if query.label is not None:
            is_kept = np.zeros(len(self.pool), bool)
            if query.label in learner.classes and learner.probabilities.size:
                column = learner.classes.index(query.label)
                is_kept = learner.task.decide(learner.probabilities)[:, column] & ~is_labelled
                scores = learner.probabilities[:, column] if query.view == "unlabelled" else None
            is_kept[[at for at, label in labels.items() if query.label in label.classes]] = True
            order = order[is_kept[order]]
        if query.text:
            self.await_words()
            scores = self._search(query.text)
        for position in self._positions([query.like] if query.like else []):
            scores = self.pool.search_like(position)
        return order if scores is None else order[np.argsort(-scores[order], kind="stable")]

    def _card(self, position: int, learner: ClipLearner) -> Json:
        """A labelled clip has a guess only where a model that has not seen its label disagrees."""
        card: Json = {"item": self.pool.clips[position].id, "labels": (), "guess": (), "confidence": None}
        if label := self.labels.get(position):
            flagged = self.findings.value.flagged.values() if self.findings.value else ()
            guess = next((view[position] for view in flagged if position in view), ())
            return card | {"labels": label.classes, "guess": () if set(guess) == set(label.classes) else guess}
        if position in learner.labels or not learner.probabilities.size:
            return card
        return card | {"guess": learner.guess(position), "confidence": float(learner.probabilities[position].max())}

    def _checked(self, edit: Edit) -> Edit:
        seen, wanted = ({mark.item: mark.labels for mark in marks} for marks in (edit.remove, edit.add))
        marks, after = self.file.rows.marks, {}
        for item in edit.items:
            now = marks[item][0] if item in marks else Mark(item, (), split=self.file.rows.stated_split(item))
            labels = tuple(dict.fromkeys(wanted.get(item, ())))
            if set(now.labels) not in (set(seen.get(item, ())), set(labels)):
                raise ConflictError(item)
            after[item] = now._replace(labels=labels)
        # A new label is for training or for the test, and it may complete a random sample of earlier ones.
        new = {item: mark for item, mark in after.items() if mark.labels and item not in marks and not mark.split}
        given = {self.pool.positions[item]: mark.labels for item, mark in new.items()}
        for position, label in self.pool.holdout.edit(self.labels, given).items() if given else ():
            item = self.pool.clips[position].id
            after[item] = (after.get(item) or marks[item][0])._replace(split=label.split)
        before = (mark for item in after for mark in marks.get(item, ()))
        return Edit.between(before, (mark for mark in after.values() if mark.labels))

    def _follow(self, edit: Edit | None) -> None:
        marks = self.file.rows.marks
        labels = {} if edit is None else self.labels
        for item in marks if edit is None else edit.items:
            if item in marks:
                labels[self.pool.positions[item]] = Label(marks[item][0].labels, marks[item][0].split or TRAIN)
            else:
                labels.pop(self.pool.positions[item], None)
        self.labels = labels
        super()._follow(edit)

    def _learn(self) -> ClipLearner:
        with self.file.lock:
            labels = dict(self.labels)
        learner = ClipLearner(self.pool, labels, self.descriptions())
        learner.probabilities  # noqa: B018 (computed here, and kept)
        return learner

    def _examine(self, learner: ClipLearner) -> Findings:
        doubted = {doubt.position: doubt.instead for doubt in learner.doubts if doubt.is_likely}
        return Findings(learner.curve, {"mistaken": learner.mistakes, "doubted": doubted})

    def _load_words(self) -> bool:
        return bool(len(self.pool.search("a word")))

    def _sizes(self) -> dict[str, float]:
        return {"all": len(self.pool), "labelled": len(self.labels), "unlabelled": len(self.pool) - len(self.labels)}
