"""What a run remembers of its training footage, and telling that footage from new."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import compress
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError

from msf.decoders.data.examples import Examples
from msf.decoders.runs.folder import SEEN_FILE
from msf.decoders.runs.run import Run
from msf.decoders.scores.metrics import Positions
from msf.decoders.splits.copies import find_originals
from msf.decoders.splits.groups import find_groups, find_recordings, joined_by
from msf.decoders.splits.similarity import Similarity, numbered, rows_by_value
from msf.decoders.splits.summaries import Summaries, compared_stream, summarise_stored
from msf.pipeline.store.clip import fingerprint_in
from msf.pipeline.store.store import Store, StoredClip
from msf.pipeline.system.errors import MsfError, first_line
from msf.pipeline.system.files import read_json, write_json
from msf.pipeline.system.log import count, log
from msf.pipeline.system.tensors import read_tensors, write_tensors

SUMMARIES_FILE = "seen.safetensors"
REMEMBERED_CLIPS = 20_000  # at about 4 kB each
COPIED_SHARE = 0.25  # of a file's segments; from there on the whole file counts as a copy
MARGIN = 1.0  # of log-odds: a wrong merge within a run loses no clip, and here it would


class Seen(StrEnum):
    """Why a clip is not new to a run, the strongest reason first."""

    CLIP = "trained on"
    FILE = "from a file that was trained on"
    COPY = "copied from training footage"
    NAMED_GROUP = "in a group that was trained on"
    FOUND_GROUP = "like a recording that was trained on"


@dataclass(frozen=True)
class TrainingFootage:
    """Summaries of the clips that a run was trained on."""

    stream: str
    summaries: Summaries
    fingerprints: list[str]
    names: list[str | None]  # named groups
    groups: list[int]  # named or found

    @classmethod
    def of(
        cls, store: Store, streams: Sequence[str], clips: Sequence[StoredClip], groups: Positions
    ) -> TrainingFootage:
        """Past `REMEMBERED_CLIPS`, the groups take turns to give a clip."""
        turns = np.zeros(len(clips), int)
        for rows in rows_by_value(groups):
            turns[rows] = np.arange(len(rows))
        kept = np.sort(np.lexsort((np.random.default_rng(0).random(len(clips)), turns))[:REMEMBERED_CLIPS])
        clips, index = [clips[at] for at in kept], compared_stream(store, streams)
        fingerprints, names = [clip.fingerprint or "" for clip in clips], [clip.clip.named_group for clip in clips]
        return cls(index.recipe.name, summarise_stored(store, index, clips), fingerprints, names, groups[kept].tolist())

    def write(self, folder: Path) -> None:
        columns = self.summaries.columns()
        texts = {name: column.tolist() for name, column in columns.items() if column.dtype == object}
        tensors = {name: torch.from_numpy(column) for name, column in columns.items() if name not in texts}
        write_tensors(folder / SUMMARIES_FILE, tensors, vars(self) | {"summaries": texts})

    @classmethod
    def read(cls, folder: Path) -> TrainingFootage:
        try:
            tensors, facts = read_tensors(folder / SUMMARIES_FILE)
        except (OSError, SafetensorError) as error:
            raise MsfError(f"{folder / SUMMARIES_FILE} is damaged: {first_line(error)}") from error
        columns = {name: tensor.numpy() for name, tensor in tensors.items()}
        columns |= {name: np.array(texts, object) for name, texts in facts["summaries"].items()}
        return cls(**facts | {"summaries": Summaries(**columns)})

    def originals_of(self, summaries: Summaries, fingerprints: Sequence[str], *, by_means: bool = True) -> list[str]:
        """For each clip, the fingerprint of the trained file that it is a copy of, or ""."""
        both, known = self.summaries.followed_by(summaries), len(self.summaries)
        rows, files = np.arange(len(both)), numbered([*self.fingerprints, *fingerprints])
        originals = find_originals(Similarity(both), files, rows[:known], rows[known:], by_means=by_means)
        return [self.fingerprints[row] if row >= 0 else "" for row in originals]

    def shares_a_recording(self, summaries: Summaries, clips: Sequence[StoredClip]) -> list[bool]:
        """Whether each clip would be found in one group with a trained clip. Different names keep clips apart."""
        names = [clip.clip.named_group for clip in clips]
        files = [None if name else clip.fingerprint for clip, name in zip(clips, names, strict=True)]
        known = np.r_[numbered(self.groups), len(self.groups) + joined_by(names, files)]
        both = self.summaries.followed_by(summaries)
        groups = find_recordings(both, numbered(known), self.names + names, margin=MARGIN)[0]
        return list(np.isin(groups[len(self.groups) :], groups[: len(self.groups)]).tolist())


def write_seen(folder: Path, examples: Examples, streams: Sequence[str], groups: Positions, trained: Positions) -> None:
    """`groups` are those of all the examples, and `trained` the positions of those that the weights have seen."""
    clips = [examples.clips[at] for at in trained.tolist()]
    content = {
        "keys": [clip.key for clip in clips],
        "groups": sorted({group for clip in clips if (group := clip.clip.named_group)}),
        "key_of": {clip.id: clip.key for clip in examples.clips},
    }
    write_json(folder / SEEN_FILE, content, indent=None)
    TrainingFootage.of(examples.store, streams, clips, groups[trained]).write(folder)


class RunMemory:
    """Tells which clips a run has seen, in any store."""

    def __init__(self, run: Run) -> None:
        self.run, content = run, read_json(run.path / SEEN_FILE)
        self.keys, self.names = set(content["keys"]), set(content["groups"])
        self.fingerprints = set(map(fingerprint_in, self.keys))
        tested = (name for split in read_json(run.path / "splits.json").values() for name in split["test"])
        self.tested_keys = {content["key_of"][name] for name in tested} - self.keys
        self.footage = TrainingFootage.read(run.path) if (run.path / SUMMARIES_FILE).exists() else self._from_store()

    @property
    def stream(self) -> str:
        """The one in which clips are compared with the training footage."""
        return self.footage.stream if self.footage else self.run.config.streams[0]

    def unseen(
        self,
        clips: Sequence[StoredClip],
        summarise: Callable[[Sequence[StoredClip]], Summaries],
        *,
        is_own_store: bool,
        is_test_list: bool = False,
        whole_files: bool = False,
    ) -> list[StoredClip]:
        """The clips that may be scored. It says what is left out, and fails if that is everything.

        The run's own test clips stay, and so do the related clips of a test list, both with a warning if they leak.
        `summarise` works in `stream`. With `whole_files`, a file stays or goes as one.
        """
        reasons = [self._by_identity(clip, is_own_store=is_own_store) for clip in clips]
        undecided = [at for at, clip in enumerate(clips) if not reasons[at] and clip.key not in self.tested_keys]
        if undecided and self.footage and self.keys:  # a run from words alone has seen no labels
            suspects = [clips[at] for at in undecided]
            for at, reason in zip(undecided, self._by_content(suspects, summarise(suspects)), strict=True):
                reasons[at] = reason
        reasons = _spread_over_groups(clips, reasons)

        excused = {None, *((Seen.NAMED_GROUP, Seen.FOUND_GROUP) if is_test_list else ())}
        excused |= {Seen.FILE, Seen.COPY} if is_test_list and is_own_store else set()
        stays = [
            reason in excused or (clip.key in self.tested_keys and not (whole_files and reason is Seen.FILE))
            for clip, reason in zip(clips, reasons, strict=True)
        ]
        if whole_files:
            gone = {clip.fingerprint for clip, stay in zip(clips, stays, strict=True) if not stay}
            stays = [clip.fingerprint not in gone for clip in clips]
        kept, noun = list(compress(clips, stays)), "segment" if whole_files else "clip"
        left_out = _listed([reason for reason, stay in zip(reasons, stays, strict=True) if not stay], noun)
        if not kept:
            advice = " If these are other recordings, name them with --test-list." * (Seen.FOUND_GROUP in reasons)
            raise MsfError(f"nothing is left to score: the run has seen all this footage ({left_out}).{advice}")
        if left_out:
            log.info(f"Left out what the run has seen ({left_out}).")
        if leaking := _listed(list(compress(reasons, stays)), noun):
            log.warning(f"the given split may flatter the score ({leaking}).")
        elif alike := sum(clip.clip.named_group in self.names for clip in kept):
            log.warning(f"the score may flatter: the group numbers of {count(alike, noun)} also occur in training.")
        return kept

    def _by_identity(self, clip: StoredClip, *, is_own_store: bool) -> Seen | None:
        if clip.key in self.keys:
            return Seen.CLIP
        if clip.fingerprint in self.fingerprints:
            return Seen.FILE
        # In another store, a group that is only a number may be another one. Its footage decides.
        name = clip.clip.named_group or ""
        return Seen.NAMED_GROUP if name in self.names and (is_own_store or not name.isdigit()) else None

    def _by_content(self, clips: Sequence[StoredClip], summaries: Summaries) -> list[Seen | None]:
        assert self.footage
        fingerprints = [clip.fingerprint or "" for clip in clips]
        copied = Counter(compress(fingerprints, self.footage.originals_of(summaries, fingerprints)))
        segments, related = Counter(fingerprints), self.footage.shares_a_recording(summaries, clips)
        return [
            Seen.COPY if copied[file] >= COPIED_SHARE * segments[file] else Seen.FOUND_GROUP if is_related else None
            for file, is_related in zip(fingerprints, related, strict=True)
        ]

    def _from_store(self) -> TrainingFootage | None:
        """A run of format 1 kept only keys, but its store may still have their features."""
        try:
            store = self.run.open_store()
            clips = list({clip.key: clip for clip in store.clips if clip.key in self.keys}.values())
        except MsfError:
            clips = []
        if not clips:
            log.warning(
                f"the run's training clips are no longer in {self.run.store_path}, so re-encoded copies and other "
                "clips of their recordings cannot be told from new footage."
            )
            return None
        return TrainingFootage.of(store, self.run.config.streams, clips, find_groups(Examples.of(store, clips)).groups)


def _spread_over_groups(clips: Sequence[StoredClip], reasons: Sequence[Seen | None]) -> list[Seen | None]:
    """A group that has some training footage in it was trained on, whatever it is called here."""
    groups = joined_by([clip.clip.named_group for clip in clips], [clip.fingerprint for clip in clips]).tolist()
    trained = {
        group for group, reason in zip(groups, reasons, strict=True) if reason in (Seen.CLIP, Seen.FILE, Seen.COPY)
    }
    return [
        reason or (Seen.NAMED_GROUP if group in trained else None)
        for group, reason in zip(groups, reasons, strict=True)
    ]


def _listed(reasons: Sequence[Seen | None], noun: str) -> str:
    """Such as "3 clips trained on, 1 clip from a file that was trained on"."""
    counts = Counter(reasons)
    return ", ".join(f"{count(counts[reason], noun)} {reason}" for reason in Seen if counts[reason])
