"""What reviewing clips and reviewing recordings have in common: the labels, the classes, and learning from them."""

import math
import time
import uuid
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from msf.decoders.labelling.holdout import Score
from msf.decoders.labelling.tables import spelt_like
from msf.decoders.labelling.words import Descriptions
from msf.decoders.reviewing.background import Latest, in_child
from msf.decoders.reviewing.classes import ClassList
from msf.decoders.reviewing.labels.file import LabelsFile
from msf.decoders.reviewing.labels.marks import Edit, Mark
from msf.decoders.reviewing.labels.rows import Rows
from msf.decoders.reviewing.media import Media
from msf.pipeline.playback.readers import ReelReaders
from msf.pipeline.system.errors import MsfError, UsageError
from msf.pipeline.system.files import PathLike

Json = dict[str, Any]

FRESH_WITHIN_S = 2  # a request for suggestions waits this long for a model that knows the last label
WORDS_WITHIN_S = 10  # loading them would slow the page as it opens, but a download must not hold it up
QUIET_S, LONGEST_DELAY_S = 2, 10


@dataclass(frozen=True)
class Setup:
    labels: PathLike
    folder: Path  # for what the page remembers beside the labels
    readers: ReelReaders
    output: Path  # the first RUN; later ones are numbered
    train: Callable[[Path, Descriptions], Json]  # writes a RUN and returns its score, in another process
    manifest: PathLike | None = None  # the labels that a new file starts with, in place of the store's
    source: PathLike | None = None
    descriptions: Descriptions = field(default_factory=dict)


@dataclass(frozen=True)
class Findings:
    """What a model says about the labels themselves."""

    curve: Sequence[Score]
    flagged: Mapping[str, Any]  # by the name of a view: its clips or stretches


class Session[SomeRows: Rows, Learner](ABC):
    mode: str

    def __init__(self, setup: Setup, file: LabelsFile[SomeRows], media: Media, *, knows_words: bool) -> None:
        self.setup, self.file, self.media, self.knows_words = setup, file, media, knows_words
        self.classes = ClassList(setup.folder / "classes.json")
        self.findings = Latest(lambda: self._examine(self.model.value) if self.model.value else None)
        self.model = Latest(self._learn, then=self.findings.request)
        self.words = Latest(self._load_words, then=self._use_words)
        self.run = Latest(self._train)
        self._id = uuid.uuid4().hex  # versions count from 0 in each session
        self._closed, self._edited_at = False, -math.inf
        self._counts: Counter[str] = Counter()
        self._followed = -1  # the version of the labels that the counts and the model go by

    def start(self) -> None:
        """Returns when the first guesses are there."""
        self._catch_up()
        self.classes.include(self.descriptions())
        self.model.wait()
        if self.model.error:
            raise MsfError(self.model.error)
        if self.knows_words:
            self.words.request()
            self.words.wait(WORDS_WITHIN_S)

    def close(self) -> None:
        self._closed = True
        for work in (self.words, self.model, self.findings):  # a thread that is inside torch at exit aborts the process
            work.wait()

    @contextmanager
    def current(self) -> Iterator[None]:
        """Holds the labels still, as the file now has them. The model learns of any change."""
        with self.file.lock:
            self._catch_up()
            yield

    def edit(self, edit: Edit) -> Json:
        with self.current():
            if unknown := [item for item in edit.items if item not in self.file.rows.items]:
                raise UsageError(f"the store has no {unknown[0]}.")
            spelt = (mark._replace(labels=tuple(map(self.classes.add, mark.labels))) for mark in edit.add)
            self.file.write(change := self._checked(Edit(edit.remove, tuple(spelt))))
            self._follow(change)
            self._edited_at = time.monotonic()
            return {"labels_version": self.file.version}

    def change_classes(self, name: str, *, remove: bool = False) -> Json:
        with self.current():
            if remove:
                self.classes.remove(name)
                self.classes.include(self._counts)
            else:
                name = self.classes.add(name)
        self.model.request()
        return {"name": name}

    def answer_offer(self, *, restore: bool) -> None:
        with self.current():
            self.file.answer_offer(restore=restore)

    def state(self) -> Json:
        problem = ""
        try:
            self._catch_up()
        except (MsfError, OSError) as error:
            problem = str(error)
        findings = self.findings.value or Findings([], {})
        return {
            "session": self._id,
            "mode": self.mode,
            "store": self.media.store.path.name,
            "labels_file": self.file.path.name,
            "labels_version": self.file.version,
            "model_version": self.model.version,
            "findings_version": self.findings.version,
            "learning": self.model.is_busy,
            "examining": self.findings.is_busy,
            "knows_words": self.knows_words,
            "classes": [{"name": name, "count": self._counts[name]} for name in self.classes.names],
            "counts": {view: len(flagged) for view, flagged in findings.flagged.items()} | self._sizes(),
            "curve": [_point(score) for score in findings.curve],
            "run": {"busy": self.run.is_busy, "error": self.run.error, **(self.run.value or {})},
            "notice": self.file.notice and {"id": f"{self._id} {self.file.readings}", "text": self.file.notice},
            "problem": problem or self.model.error or self.findings.error,
            "offered": len(self.file.offered.items),
        }

    def descriptions(self) -> Descriptions:
        """While some class has no label, the classes' names stand in for the descriptions that are not given."""
        given = spelt_like(self.setup.descriptions, self.classes.names)
        if self.words.value and set(self.classes.names) - self._counts.keys() - given.keys():
            return {name: given.get(name, [name]) for name in self.classes.names}
        return given

    def await_words(self) -> None:
        """Raises what keeps the words from loading, such as a download that fails; the next call tries again."""
        if self.knows_words and not self.words.wait():
            self.words.request()
            raise MsfError(self.words.error)

    def give_way(self) -> None:
        """Waits for a pause in the edits. Scoring calls it between its trainings, so as not to slow the guesses."""
        latest = time.monotonic() + LONGEST_DELAY_S
        while time.monotonic() < min(latest, self._edited_at + QUIET_S) and not self._closed:
            time.sleep(0.1)
        self.model.wait()
        if self._closed:
            raise MsfError("the page is closed.")

    def _use_words(self) -> None:
        if any(not self._counts[name] for name in self.classes.names):
            self.model.request()

    def _catch_up(self) -> None:
        with self.file.lock:
            self.file.refresh()
            if self._followed != self.file.version:
                self._follow(None)

    def _follow(self, edit: Edit | None) -> None:
        """`edit` is what has just been written, or None if anything may have changed."""
        if edit is None:
            self._counts = _count_labels(mark for marks in self.file.rows.marks.values() for mark in marks)
            self.classes.include(self._counts)
        else:
            self._counts = self._counts + _count_labels(edit.add) - _count_labels(edit.remove)
        self._followed = self.file.version
        self.model.request()

    def _train(self) -> Json:
        first = self.setup.output
        names = (first.with_name(f"{first.name}-{number}") if number > 1 else first for number in count(1))
        path = next(path for path in names if not path.exists())
        return {"path": str(path), **in_child(partial(self.setup.train, path, self.descriptions()))}

    @abstractmethod
    def _checked(self, edit: Edit) -> Edit:
        """What to write for an edit from the page: nothing if it has been made, and an error if it cannot be."""

    @abstractmethod
    def _learn(self) -> Learner: ...

    @abstractmethod
    def _examine(self, learner: Learner) -> Findings: ...

    @abstractmethod
    def _load_words(self) -> bool: ...

    @abstractmethod
    def _sizes(self) -> dict[str, float]: ...


def _count_labels(marks: Iterable[Mark]) -> Counter[str]:
    return Counter(label for mark in marks for label in mark.labels)


def _point(score: Score) -> Json:
    return {
        "name": score.name,
        "value": score.interval.value,
        "bounds": score.interval.bounds,
        "trained": score.trained,
        "tested": score.tested,
        "groups": score.groups,
        "is_random": score.is_random,
    }
