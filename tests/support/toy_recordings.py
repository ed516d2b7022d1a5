"""Stores of recordings with generated features, in which the labelled bouts show."""

import numpy as np

from msf.pipeline.datasets.clips import Clip, Source
from msf.pipeline.features import Features
from msf.pipeline.media.chunks import Chunk, chunk_key, count_chunks, step_times_s
from msf.pipeline.media.sampling import Sampling
from msf.pipeline.media.segment import Segment
from msf.pipeline.recipes import Recipe
from msf.pipeline.store.fingerprints import Stamp
from msf.pipeline.store.listings import Listing
from msf.pipeline.store.writer import StoreWriter

RATES_HZ, DIM = {"rgb": 2.0, "motion": 10.0}, 12
QUICK = {
    "epochs": 5,
    "crop": 32,
    "embed": 16,
    "hidden": 8,
    "depth": 2,
    "learning_rate": 0.02,
    "noise": 0.2,
    "dropout": 0.1,
}


def random_bouts(duration_s, seed, labels=("groom", "rear")):
    """(label, start_s, end_s): a second or two each, as are the gaps."""
    random = np.random.default_rng(seed)
    edges_s = np.cumsum(random.uniform(1, 2, int(duration_s)))
    spans = zip(edges_s[::2].tolist(), edges_s[1::2].tolist(), strict=False)
    return [(labels[random.integers(len(labels))], *span) for span in spans if span[1] < duration_s - 0.5]


def write_recordings(path, bouts_by_file, duration_s, *, columns=None, scene=0.0, seed=0, hidden=None):
    """`columns` gives fields of a file's rows, `scene` an offset to each file, and `hidden` bouts that have no row."""
    random = np.random.default_rng(seed)
    labels = sorted({label for bouts in bouts_by_file.values() for label, *_ in bouts})
    patterns = dict(zip(labels, 3 * np.eye(DIM), strict=False))
    recipes = [Recipe(name, "frames", Sampling("rate", None, rate_hz)) for name, rate_hz in RATES_HZ.items()]
    stamps = {file: Stamp(f"{seed:08x}{number:024x}", 0) for number, file in enumerate(bouts_by_file)}
    rows = [
        Clip(file, Segment(start_s, end_s), (label,), **(columns or {}).get(file, {}))
        for file, bouts in bouts_by_file.items()
        for label, start_s, end_s in bouts
    ]
    with StoreWriter(path, recipes, {}, overwrite=False) as writer:
        writer.add_fingerprints({stamp.token: stamp.token for stamp in stamps.values()})
        writer.add_listing(Listing(Source(path / "generated", path, rows), stamps, list(RATES_HZ), recordings=True))
        for file, bouts in bouts_by_file.items():
            offset = scene * random.standard_normal(DIM)
            for number in range(count_chunks(duration_s)):
                streams = {}
                for name, rate_hz in RATES_HZ.items():
                    times_s = step_times_s(Chunk.of(number, duration_s).steps(rate_hz), rate_hz)
                    values = offset + 0.3 * random.standard_normal((len(times_s), DIM))
                    for label, start_s, end_s in [*bouts, *(hidden or {}).get(file, ())]:
                        inside_s = np.minimum(end_s, times_s + 0.5 / rate_hz) - np.maximum(
                            start_s, times_s - 0.5 / rate_hz
                        )
                        values += (rate_hz * inside_s).clip(min=0)[:, None] * patterns[label]
                    streams[name] = Features(values.astype(np.float16), times_s, duration_s)
                writer.add(chunk_key(stamps[file].token, number), streams)
    return path


def toy_recordings(path, files=12, duration_s=25.0, *, seed=0, **options):
    bouts = {f"{seed}-{number}.mp4": random_bouts(duration_s, [seed, number]) for number in range(files)}
    return write_recordings(path, bouts, duration_s, seed=seed, **options)
