"""The clips that are explained: a run's training and test clips, found again in a store, and new ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msf.decoders.runs.folder import SEEN_FILE
from msf.decoders.runs.inference import requests_for
from msf.decoders.runs.run import Run
from msf.decoders.xnn.hidden import Hidden
from msf.decoders.xnn.parts import PARTS_NAME, read_parts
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

FRAME_SIZE: dict[str, Any] = {"width_px": 224, "height_px": 168}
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
        """What the backbone saw. Nothing if the file is gone, or is no longer the one that the features came from."""
        recipes = [r for r in recipes if r.encoding and r.name in self.streams and len(self.streams[r.name].values)]
        found = self._read(recipes)
        is_same = all(times_s.tolist() == self.streams[name].times_s.tolist() for name, (times_s, _) in found.items())
        return {name: pictures for name, (_, pictures) in found.items() if is_same}

    def backdrops(self, recipes: Sequence[Recipe], pictures: Mapping[str, list[Pixels]]) -> dict[str, list[Pixels]]:
        """What heat is drawn on: the `pictures` or, in place of flow, which few can read, the video's frames."""
        plain = {
            recipe.name: replace(
                recipe, stream="rgb", kind="frames", flow=None, encoding=replace(encoding, **FRAME_SIZE)
            )
            for recipe in recipes
            if recipe.flow and recipe.name in pictures and (encoding := recipe.encoding)
        }
        frames = {recipe: self._read([recipe]).get(recipe.name) for recipe in set(plain.values())}
        shown = dict(pictures)
        for name, recipe in plain.items():
            if found := frames[recipe]:
                shown[name] = [found[1][np.abs(found[0] - time_s).argmin()] for time_s in self.streams[name].times_s]
        return shown

    def _read(self, recipes: Sequence[Recipe]) -> dict[str, tuple[NDArray[np.float64], list[Pixels]]]:
        try:
            return pictures_of(self.path, self.segment, recipes) if recipes and self.path.exists() else {}
        except UnreadableError:
            return {}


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

    def has_media(self) -> bool:
        return any(clip.path_under(self.source).exists() for clip in self.clips[:: len(self.clips) // 20 + 1])

    def spread(self, limit: int, labels: Sequence[int]) -> list[int]:
        """Up to `limit` clips, taken from these predicted classes in turn."""
        by_class = [
            np.random.default_rng(0).permutation(np.flatnonzero(np.equal(self.labels, label))) for label in labels
        ]
        turns = sorted(
            (turn, at, int(row)) for at, rows in enumerate(by_class) for turn, row in enumerate(rows[:limit])
        )
        return [row for _, _, row in turns[:limit]]


def explained_splits(
    run: Run, store: Store, source: PathLike | None, predictions: Path | None = None
) -> dict[str, ExplainedSplit]:
    """Under "train", what the weights were trained on; under "test", if any, the first fold's other test clips.

    `predictions` has the labels that the run was scored against, which a manifest may have corrected.
    """
    store.refuse_damaged(run.config.streams)
    record, folds = read_json(run.path / SEEN_FILE), list(read_json(run.path / "splits.json").values())
    key_of, trained_on = record["key_of"], set(record["keys"])
    ids = {
        "train": [name for name, key in key_of.items() if key in trained_on],
        "test": [name for fold in folds[:1] for name in fold["test"] if key_of[name] not in trained_on],
    }
    indexes = [store.index(name) for name in run.config.streams]
    usable = [clip for clip in store.clips if any(index.steps(clip.key) for index in indexes)]
    by_key, by_id = {clip.key: clip for clip in usable}, {clip.id: clip for clip in usable}
    # By content, since clips may have been renamed: a test clip's name may now be a training clip's.
    stored = {name: by_key[key] for name, key in key_of.items() if key in by_key}
    stored |= {name: clip for name, clip in by_id.items() if clip.key == key_of.get(name)}
    splits = {}
    for split, names in ((split, names) for split, names in ids.items() if names):
        if not (clips := [stored[name] for name in names if name in stored]):
            raise MsfError(f"{store.path} has none of the run's {split} clips; name the run's own store with --store.")
        if len(clips) < len(names):
            log.warning(f"{store.path} lacks {count(len(names) - len(clips), f'{split} clip')} of the run.")
        kept = np.sort(np.random.default_rng(0).permutation(len(clips))[:MAX_CLIPS])
        splits[split] = ExplainedSplit(run, store, [clips[at] for at in kept], source)
    if "test" in splits and predictions and predictions.is_file():
        scored = [row for _, row in read_table(predictions, key_columns=("true_label",), aliases={}).rows]
        splits["test"].truths |= {stored[row["path"]].id: row["true_label"] for row in scored if row["path"] in stored}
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


def part_locations(
    splits: Mapping[str, ExplainedSplit], given: PathLike | None, source: PathLike | None
) -> dict[Path, NDArray[np.float64]]:
    clips = [clip for split in splits.values() for clip in split.clips]
    path = Path(given) if given else Path(source or clips[0].listing.source.root, PARTS_NAME)
    return read_parts(path, {clip.path: clip.clip.file for clip in clips}) if given or path.is_file() else {}
