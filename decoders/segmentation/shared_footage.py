"""Finding excerpts of recordings, and files that contain them, among a store's and those that a run was trained on."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError

from msf.decoders.segmentation.inputs import step_rate_hz
from msf.decoders.splits.overlaps import MOMENT, PHASES, Sources, sketch_of, sketch_step_s
from msf.pipeline.recordings.features import rate_of
from msf.pipeline.recordings.stored import StoredRecording
from msf.pipeline.store.clip import fingerprint_in
from msf.pipeline.store.store import Store
from msf.pipeline.system.errors import MsfError, first_line
from msf.pipeline.system.tensors import read_tensors, write_tensors

SKETCHES_FILE = "sketches.safetensors"

# By a file's fingerprint, the files that it shares footage with. Its time plus the offset in seconds is theirs.
SharedFootage = dict[str, list[tuple[str, float]]]


def shared_among(recordings: Sequence[StoredRecording]) -> SharedFootage:
    distinct, store = _distinct(recordings), recordings[0].store
    files = [recording.fingerprint for recording in distinct]
    shared: SharedFootage = {file: [] for file in files}
    if len(shared) > 1:
        streams, step_s = _sketched_streams(store, store.filled())
        sketches = [sketch_of([*map(recording.stream, streams)]) for recording in distinct]
        sources = Sources([sketch[::PHASES] for sketch in sketches], step_s)
        for number, (file, sketch) in enumerate(zip(files, sketches, strict=True)):
            for overlap in sources.overlaps(sketch, but=number):
                if (other := files[overlap.source]) != file:  # and not another individual of this one
                    shared[file].append((other, overlap.offset_s))
                    shared[other].append((file, -overlap.offset_s))
    return shared


def write_sketches(folder: Path, recordings: Sequence[StoredRecording], streams: Sequence[str]) -> None:
    """Keep in a run's folder what `shared_with_run` needs."""
    streams, step_s = _sketched_streams(recordings[0].store, streams)
    tensors = {
        recording.key: torch.from_numpy(sketch_of([*map(recording.stream, streams)])[::PHASES].copy().view(np.uint8))
        for recording in _distinct(recordings)
    }
    write_tensors(folder / SKETCHES_FILE, tensors, {"streams": streams, "step_s": step_s})


def shared_with_run(folder: Path, recordings: Sequence[StoredRecording]) -> SharedFootage:
    """The footage that these recordings share with other files that the run in `folder` was trained on."""
    try:
        tensors, facts = read_tensors(folder / SKETCHES_FILE)
    except (OSError, SafetensorError) as error:
        raise MsfError(f"{folder} cannot tell seen footage; train it with --overwrite: {first_line(error)}") from error
    trained, numbers = [fingerprint_in(key) for key in tensors], {key: number for number, key in enumerate(tensors)}
    sources = Sources([tensor.numpy().view(MOMENT) for tensor in tensors.values()], facts["step_s"])
    shared: SharedFootage = {recording.fingerprint: [] for recording in recordings}
    for recording in _distinct(recordings):
        file, sketch = recording.fingerprint, sketch_of([*map(recording.stream, facts["streams"])])
        overlaps = sources.overlaps(sketch, but=numbers.get(recording.key, -1))
        shared[file] += [(trained[each.source], each.offset_s) for each in overlaps if trained[each.source] != file]
    return shared


def _distinct(recordings: Sequence[StoredRecording]) -> list[StoredRecording]:
    return list({recording.key: recording for recording in recordings}.values())


def _sketched_streams(store: Store, streams: Sequence[str]) -> tuple[list[str], float]:
    """The streams that set a decoder's steps, and the length of a sketch's step."""
    rate_hz = step_rate_hz([store.recipes[name] for name in streams])
    return [name for name in streams if rate_of(store.recipes[name]) == rate_hz], sketch_step_s(rate_hz)
