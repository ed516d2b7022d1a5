"""A recording as an .npz file, written piece by piece, since hours of features need not fit in memory."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

from msf.pipeline.media.chunks import step_times_s
from msf.pipeline.recordings.stored import StoredRecording
from msf.pipeline.system.files import atomic

STEPS_PER_PIECE = 8192


def write_npz(path: Path, recording: StoredRecording) -> None:
    """For each stream that it has: NAME, float32 (steps, dim), and NAME_times_s, the middle of each step."""
    with atomic(path) as draft, ZipFile(draft, "w") as archive:
        for name in recording.store.recipes:
            stream = recording.stream(name)
            if steps := stream.steps:
                pieces = [range(at, min(steps, at + STEPS_PER_PIECE)) for at in range(0, steps, STEPS_PER_PIECE)]
                values = (stream.read_steps(piece.start, piece.stop).values for piece in pieces)
                _add(archive, name, "<f4", (steps, stream.index.dim), values)
                _add(archive, f"{name}_times_s", "<f8", (steps,), (step_times_s(p, stream.rate_hz) for p in pieces))


def _add(archive: ZipFile, name: str, dtype: str, shape: tuple[int, ...], pieces: Iterable[NDArray[Any]]) -> None:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
        np.lib.format.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": shape})
        for piece in pieces:
            file.write(piece.astype(dtype).tobytes())
