"""`msf export`: a store's features as one .npz file a clip."""

import io
from pathlib import Path

import numpy as np

from msf.pipeline.errors import MsfError
from msf.pipeline.files import PathLike, refuse_to_replace, write_bytes
from msf.pipeline.store.store import Store
from msf.pipeline.threads import in_threads


def export(store: PathLike, output: PathLike, *, overwrite: bool = False) -> list[Path]:
    """Write `output/<id>.npz` with a float32 (steps, dim) array for each stream that the clip has."""
    opened = Store(store)
    opened.refuse_damaged(opened.recipes)
    folder = Path(output).resolve()
    targets = {folder / f"{clip.id}.npz": clip for clip in opened.clips if opened.is_stored(clip)}
    for path, clip in targets.items():
        if not path.parent.resolve().is_relative_to(folder):
            raise MsfError(f'the clip "{clip.id}" would be written outside {output}.')
        refuse_to_replace(path, overwrite=overwrite)
    indexes = {name: opened.index(name) for name in opened.recipes}

    def write(path: Path) -> None:
        key, content = targets[path].key or "", io.BytesIO()
        arrays = {
            name: index.read(key).values.astype(np.float32) for name, index in indexes.items() if index.steps(key)
        }
        np.savez(content, allow_pickle=False, **arrays)
        write_bytes(path, content.getvalue())

    in_threads(write, list(targets), "Exporting", "clips")
    return list(targets)
