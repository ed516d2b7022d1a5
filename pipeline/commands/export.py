"""`msf export`: a store's features as one .npz file for each clip, recording and sequence."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msf.pipeline.recordings.export import write_npz
from msf.pipeline.recordings.stored import StoredRecording, stored_recordings
from msf.pipeline.sequences.cached import CachedSequence, stored_sequences
from msf.pipeline.store.store import Store, StoredClip
from msf.pipeline.system.arguments import command
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.files import PathLike, write_bytes
from msf.pipeline.system.outputs import refuse_to_replace
from msf.pipeline.system.threads import in_threads


@command
def export(store: PathLike, output: PathLike, *, overwrite: bool = False) -> list[Path]:
    """Write `output/<id>.npz` with a float32 (steps, dim) array for each stream that the clip has."""
    opened = Store(store)
    opened.refuse_damaged(opened.recipes)
    folder = Path(output).resolve()
    items: dict[str, StoredClip | CachedSequence | StoredRecording] = {
        clip.id: clip for clip in opened.clips if opened.is_stored(clip)
    }
    items |= {
        f"sequences/{name}": cached for name, cached in stored_sequences(opened).items() if cached.has("detections")
    }
    items |= {recording.id: recording for recording in stored_recordings(opened, quiet=True)}
    paths = {name: folder / f"{name}.npz" for name in items}
    for name, path in paths.items():
        if not path.parent.resolve().is_relative_to(folder):
            raise MsfError(f'the clip "{name}" would be written outside {output}.')
        refuse_to_replace(path, overwrite=overwrite)

    def write(name: str) -> None:
        item, content = items[name], io.BytesIO()
        if isinstance(item, StoredRecording):
            write_npz(paths[name], item)
            return
        arrays = _of_clip(opened, item) if isinstance(item, StoredClip) else _of_sequence(item)
        np.savez(content, allow_pickle=False, **{key: values.astype(np.float32) for key, values in arrays.items()})
        write_bytes(paths[name], content.getvalue())

    in_threads(write, list(items), "Exporting", "clips")
    return list(paths.values())


def _of_clip(store: Store, clip: StoredClip) -> dict[str, NDArray[Any]]:
    return {
        name: store.index(name).read(clip.key or "").values
        for name in store.recipes
        if store.index(name).steps(clip.key)
    }


def _of_sequence(cached: CachedSequence) -> dict[str, NDArray[Any]]:
    arrays: dict[str, NDArray[Any]] = {"camera": cached.camera()}
    for name in ("detections", "truth"):
        if cached.has(name):
            arrays |= {name: np.concatenate(list(cached.features(name))), f"{name}_boxes": cached.boxes(name).rows}
    return arrays
