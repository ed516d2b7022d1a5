"""The clips that are explained: a run's training and test clips, found again in a store, and new ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from msf.decoders.runs.folder import SEEN_FILE
from msf.decoders.runs.inference import requests_for
from msf.decoders.runs.run import Run
from msf.decoders.xnn.hidden import Hidden
from msf.pipeline.cluster.compute import Compute
from msf.pipeline.encoder.pictures import pictures_of
from msf.pipeline.encoder.schedule import compute_features
from msf.pipeline.features import Features, why_empty
from msf.pipeline.media.footage import Pixels
from msf.pipeline.media.segment import Segment
from msf.pipeline.recipes import Recipe
from msf.pipeline.store.store import Store, StoredClip
from msf.pipeline.system.errors import MsfError, UnreadableError, UsageError
from msf.pipeline.system.files import PathLike, read_json
from msf.pipeline.system.log import count, log
from msf.pipeline.system.spreadsheets import read_table

MAX_NEW_CLIPS = 200
MAX_CLIPS = 10_000  # of a split; a larger one is sampled


@dataclass(frozen=True)
class ExplainedClip:
    name: str
    path: Path
    segment: Segment
    streams: Mapping[str, Features]
    truth: str = ""

    def pictures(self, recipes: Sequence[Recipe]) -> dict[str, list[Pixels]]:
        """Nothing if the file is gone, or is no longer the one that the features came from."""
        recipes = [r for r in recipes if r.encoding and r.name in self.streams and len(self.streams[r.name].values)]
        try:
            found = pictures_of(self.path, self.segment, recipes) if recipes and self.path.exists() else {}
        except UnreadableError:
            return {}
        is_same = all(times_s.tolist() == self.streams[name].times_s.tolist() for name, (times_s, _) in found.items())
        return {name: pictures for name, (_, pictures) in found.items() if is_same}


class ExplainedSplit:
    def __init__(self, run: Run, store: Store, clips: Sequence[StoredClip], source: PathLike | None) -> None:
        self.run, self.store, self.clips, self.source = run, store, clips, source
        self.truths = {clip.id: ";".join(clip.clip.labels) for clip in clips}
        self.hidden = Hidden.of(run.classifier, (run.align(self.explained(at).streams) for at in range(len(clips))))
        self.labels: list[int] = self.hidden.logits.argmax(1).tolist()
        self.belongs = self.hidden.members(run.classifier.task)

    def explained(self, position: int) -> ExplainedClip:
        clip = self.clips[position]
        indexes = {name: self.store.index(name) for name in self.run.config.streams}
        streams = {name: index.read(clip.key or "") for name, index in indexes.items() if clip.key in index}
        return ExplainedClip(clip.id, clip.path_under(self.source), clip.clip.segment, streams, self.truths[clip.id])

    def spread(self, limit: int, labels: Sequence[int]) -> list[int]:
        """Up to `limit` clips, taken from these predicted classes in turn."""
        by_class = [
            np.random.default_rng(0).permutation(np.flatnonzero(np.equal(self.labels, label))) for label in labels
        ]
        turns = sorted(
            (turn, at, int(row)) for at, rows in enumerate(by_class) for turn, row in enumerate(rows[:limit])
        )
        return [row for _, _, row in turns[:limit]]


def explained_splits(run: Run, store: Store, source: PathLike | None) -> dict[str, ExplainedSplit]:
    """Of several folds, the first. The explanation is fitted on "train", which includes the validation clips."""
    store.refuse_damaged(run.config.streams)
    fold = next(iter(read_json(run.path / "splits.json").values()))
    indexes = [store.index(name) for name in run.config.streams]
    usable = [clip for clip in store.clips if any(index.steps(clip.key) for index in indexes)]
    by_key, by_id = {clip.key: clip for clip in usable}, {clip.id: clip for clip in usable}
    # A clip that was renamed since is found by its content.
    key_of = read_json(run.path / SEEN_FILE)["key_of"]
    stored = {name: by_key[key] for name, key in key_of.items() if key in by_key} | by_id
    splits = {}
    for name, ids in (("train", fold["train"] + fold["val"]), ("test", fold["test"])):
        if not (clips := [stored[clip_id] for clip_id in ids if clip_id in stored]):
            raise MsfError(f"{store.path} has none of the run's {name} clips; name the run's own store with --store.")
        if len(clips) < len(ids):
            log.warning(f"{store.path} lacks {count(len(ids) - len(clips), f'{name} clip')} of the run.")
        kept = np.sort(np.random.default_rng(0).permutation(len(clips))[:MAX_CLIPS])
        splits[name] = ExplainedSplit(run, store, [clips[at] for at in kept], source)
    # The labels that the run was scored against, which a manifest may have corrected.
    scored = read_table(run.path / "predictions.csv", key_columns=("true_label",), aliases={})
    splits["test"].truths |= {
        stored[row["path"]].id: row["true_label"] for _, row in scored.rows if row["path"] in stored
    }
    return splits


def new_clips(run: Run, sources: Sequence[PathLike]) -> list[ExplainedClip]:
    names = {
        request: name + request.segment.suffix for source in sources for name, request in requests_for(run, source)
    }
    if len(names) > MAX_NEW_CLIPS:
        raise UsageError(f"{len(names):,} new clips are past the limit of {MAX_NEW_CLIPS} a report.")
    with compute_features(list(names), Compute()) as results:
        outcomes = dict(pair for finished in results for pair in finished)
    clips = []
    for request, name in names.items():
        if isinstance(outcome := outcomes[request], str) or why_empty(outcome):
            raise MsfError(f"cannot explain {name}: {outcome if isinstance(outcome, str) else why_empty(outcome)}.")
        clips.append(ExplainedClip(name, request.path, request.segment, outcome))
    return clips
