"""The clips that a run was trained and tested on, found again in a store."""

from collections.abc import Sequence

import numpy as np

from msf.decoders.runs.folder import SEEN_FILE
from msf.decoders.runs.run import Run
from msf.decoders.xnn.hidden import Hidden
from msf.decoders.xnn.subjects import Subject
from msf.pipeline.store.store import Store, StoredClip
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.files import PathLike, read_json
from msf.pipeline.system.log import count, log
from msf.pipeline.system.spreadsheets import read_table

MAX_CLIPS = 10_000  # a side; of more, a random sample


class Side:
    def __init__(self, run: Run, store: Store, clips: Sequence[StoredClip], source: PathLike | None) -> None:
        self.run, self.store, self.clips, self.source = run, store, clips, source
        self.truths = {clip.id: ";".join(clip.clip.labels) for clip in clips}
        self.hidden = Hidden.of(run.classifier, (run.align(self.subject(at).streams) for at in range(len(clips))))
        self.labels: list[int] = self.hidden.logits.argmax(1).tolist()
        self.belongs = self.hidden.members(run.classifier.task)

    def subject(self, position: int) -> Subject:
        clip = self.clips[position]
        indexes = {name: self.store.index(name) for name in self.run.config.streams}
        streams = {name: index.read(clip.key or "") for name, index in indexes.items() if clip.key in index}
        return Subject(clip.id, clip.path_under(self.source), clip.clip.segment, streams, self.truths[clip.id])

    def spread(self, limit: int, labels: Sequence[int]) -> list[int]:
        """Some clips of these classes, which take turns."""
        own = [np.random.default_rng(0).permutation(np.flatnonzero(np.equal(self.labels, label))) for label in labels]
        turns = sorted((turn, at, int(row)) for at, rows in enumerate(own) for turn, row in enumerate(rows[:limit]))
        return [row for _, _, row in turns[:limit]]


def sides_of(run: Run, store: Store, source: PathLike | None) -> dict[str, Side]:
    """Of several folds, the first. The explanation is fitted on "train", which includes the validation clips."""
    store.refuse_damaged(run.config.streams)
    split = next(iter(read_json(run.path / "splits.json").values()))
    indexes = [store.index(name) for name in run.config.streams]
    usable = [clip for clip in store.clips if any(index.steps(clip.key) for index in indexes)]
    by_key, by_id = {clip.key: clip for clip in usable}, {clip.id: clip for clip in usable}
    # A clip that was renamed since is found by its content.
    key_of = read_json(run.path / SEEN_FILE).get("key_of", {})
    stored = {name: by_key[key] for name, key in key_of.items() if key in by_key} | by_id
    sides = {}
    for name, ids in (("train", split["train"] + split["val"]), ("test", split["test"])):
        if not (clips := [stored[own] for own in ids if own in stored]):
            raise MsfError(f"{store.path} has none of the run's {name} clips; name the run's own store with --store.")
        if len(clips) < len(ids):
            log.warning(f"{store.path} lacks {count(len(ids) - len(clips), f'{name} clip')} of the run.")
        kept = np.sort(np.random.default_rng(0).permutation(len(clips))[:MAX_CLIPS])
        sides[name] = Side(run, store, [clips[at] for at in kept], source)
    # The labels that the run was scored against, which a manifest may have corrected.
    scored = read_table(run.path / "predictions.csv", key_columns=("true_label",), aliases={})
    sides["test"].truths |= {
        stored[row["path"]].id: row["true_label"] for _, row in scored.rows if row["path"] in stored
    }
    return sides
