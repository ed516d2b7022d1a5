"""Shards: immutable HDF5 files with some clips of one stream, each named by the checksum of its bytes."""

import io
import json
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from msf.pipeline.features import Features
from msf.pipeline.recipes import Recipe
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.files import check_format_version, write_bytes
from msf.pipeline.system.hashing import digest_bytes, digest_files, digest_json

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Shard:
    path: Path
    recipe: Recipe
    written_at: float
    dim: int
    features_at: int  # byte offset of the contiguous features, which are read without HDF5 in between
    keys: list[str]
    offsets: list[int]
    times_at: int  # likewise; in memory, the times of ten hours of sound would take 100 MB
    durations_s: list[float]
    damage: list[str]
    precisions: list[str]  # of all its clips; none if no network made them, or an earlier msf did


class StreamIndex:
    """All that is stored for one stream. Every shard is verified here, so nothing reads a damaged one."""

    def __init__(self, folder: Path, recipe: Recipe) -> None:
        self.recipe = recipe
        paths = sorted(folder.glob("[!.]*.h5"))
        with ThreadPoolExecutor(4) as threads:
            intact = list(threads.map(_checksum_matches, paths))
        self.damaged = [path for path, is_intact in zip(paths, intact, strict=True) if is_intact is False]
        self.shards: list[Shard] = []
        self.places: dict[str, tuple[Shard, int]] = {}
        self.dim = 0
        self.add([path for path, is_intact in zip(paths, intact, strict=True) if is_intact])

    def add(self, paths: Sequence[Path]) -> None:
        """Index shards whose checksums match. If two hold the same clip, the one written later is used."""
        for shard in sorted(map(_open_shard, paths), key=lambda shard: shard.written_at):
            if shard.recipe == self.recipe:
                self.shards.append(shard)
                self.places |= {key: (shard, row) for row, key in enumerate(shard.keys)}
                self.dim = max(self.dim, shard.dim)

    def __contains__(self, key: str | None) -> bool:
        return key in self.places

    def steps(self, key: str | None) -> int:
        """0 if the clip lacks this stream, or is not stored."""
        if key is None or key not in self.places:
            return 0
        shard, row = self.places[key]
        return shard.offsets[row + 1] - shard.offsets[row]

    def content_digest(self, keys: Sequence[str]) -> str:
        """Changes when any of these clips' features do. Only imported features can change under one key."""
        shards = [self.places[key][0].path.name for key in keys if key in self] if self.recipe.is_imported else []
        return digest_json([keys, [key in self for key in keys], shards])

    def precisions(self) -> list[str]:
        """The precisions that the network ran in. A stream that several machines made may have several."""
        return sorted({precision for shard in self.shards for precision in shard.precisions})

    def duration_s(self, key: str) -> float:
        shard, row = self.places[key]
        return shard.durations_s[row]

    def damage(self, key: str) -> str:
        shard, row = self.places[key]
        return shard.damage[row]

    def read(self, key: str) -> Features:
        shard, row = self.places[key]
        start, stop = shard.offsets[row : row + 2]
        values = np.empty((stop - start, self.dim), np.float16)
        times_s = np.empty(stop - start, np.float64)
        with shard.path.open("rb", buffering=0) as file:
            for array, at in ((values, shard.features_at), (times_s, shard.times_at)) if stop > start else ():
                file.seek(at + start * array[0].nbytes)
                if file.readinto(array.data) != array.nbytes:
                    raise MsfError(f"{shard.path} was cut short while it was in use.")
        return Features(values, times_s, shard.durations_s[row], shard.damage[row])


def write_shard(folder: Path, recipe: Recipe, clips: Mapping[str, Features]) -> Path:
    filled = [clip.values for clip in clips.values() if len(clip.values)]
    content = io.BytesIO()  # HDF5 never touches the disk, so it takes no locks and cannot half-write
    with h5py.File(content, "w") as file:
        file.attrs.update(format_version=FORMAT_VERSION, recipe=json.dumps(recipe.to_dict()), written_at=time.time())
        file.attrs["precisions"] = json.dumps(sorted({clip.precision for clip in clips.values()} - {""}))
        file["features"] = np.concatenate(filled, dtype="<f2") if filled else np.empty((0, 0), "<f2")
        file["times_s"] = np.concatenate([clip.times_s for clip in clips.values()], dtype="<f8")
        file["offsets"] = np.cumsum([0, *(len(clip.values) for clip in clips.values())])
        file["keys"] = np.array([key.encode() for key in clips])
        file["durations_s"] = [clip.duration_s for clip in clips.values()]
        file["damage"] = np.array([clip.damage.encode(errors="replace") for clip in clips.values()])
    path = folder / f"{digest_bytes(content.getvalue())}.h5"
    write_bytes(path, content.getvalue())
    return path


def _checksum_matches(path: Path) -> bool | None:
    try:
        return digest_files(path) == path.stem
    except FileNotFoundError:  # another job has just set it aside
        return None


def _open_shard(path: Path) -> Shard:
    with path.open("rb") as raw, h5py.File(raw, "r") as file:  # given a path, HDF5 would lock it
        check_format_version(path, int(file.attrs["format_version"]), FORMAT_VERSION)
        return Shard(
            path,
            Recipe.from_dict(json.loads(file.attrs["recipe"])),
            float(file.attrs["written_at"]),
            file["features"].shape[1],
            file["features"].id.get_offset() or 0,
            [key.decode() for key in file["keys"][:].tolist()],
            file["offsets"][:].tolist(),
            file["times_s"].id.get_offset() or 0,
            file["durations_s"][:].tolist(),
            [text.decode() for text in file["damage"][:].tolist()],
            json.loads(file.attrs.get("precisions", "[]")),
        )
