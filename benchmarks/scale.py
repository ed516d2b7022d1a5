"""How cost grows: training on generated stores of 25,000 and 250,000 clips, and a rerun over 13,320 stored files."""

import shutil
from pathlib import Path

import numpy as np
from common import arguments, msf, scratch, show
from generated import generated_store

from msf.pipeline.cluster.compute import Compute
from msf.pipeline.datasets.sources import list_source
from msf.pipeline.features import Features
from msf.pipeline.media.signature import Signature
from msf.pipeline.presets import PRESETS
from msf.pipeline.store.registration import register_source
from msf.pipeline.store.signatures import write_signatures
from msf.pipeline.store.writer import StoreWriter

SHAPES = {"rgb": (5, 1024), "flow_x": (5, 768), "flow_y": (5, 768)}  # the default decoder's input


def finished_store(folder: Path, clips: int) -> tuple[Path, Path]:
    """Distinct small files, and a default store of full size that has generated features for all of them."""
    for number in range(clips):
        path = folder / "videos" / str(number % 101) / f"{number}.mp4"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(number))
    recipes = [PRESETS["default"][name] for name in SHAPES]
    features = {
        recipe.name: Features(
            np.ones((recipe.sampling.steps, dim), np.float16), np.arange(float(recipe.sampling.steps)), 5
        )
        for recipe, (_, dim) in zip(recipes, SHAPES.values(), strict=True)
    }
    with StoreWriter(folder / "store", recipes, {}, overwrite=False) as writer:
        listing = register_source(list_source(folder / "videos"), list(SHAPES), writer, Compute().owns)
        for number, clip in enumerate(writer.store.clips_of(listing), 1):
            writer.add(clip.key, features)
            if number % 150 == 0:  # what two cores extract between two shards
                writer.flush()
        write_signatures(folder / "store", {clip.fingerprint: Signature() for clip in writer.store.clips_of(listing)})
    return folder / "videos", folder / "store"


def main() -> None:
    options = arguments(__doc__, sizes="25000,250000", classes=50)
    with scratch(options) as folder:
        videos, store = finished_store(Path(folder), 13_320)
        print(f"a rerun with nothing to do, 13,320 clips: {msf('extract', videos, '-o', store).seconds:.1f} s")
        show("clips", "store, GB", "inspect, s", "train-decoder for one epoch, s", "peak GB")
        for clips in map(int, options.sizes.split(",")):
            store = generated_store(Path(folder, "generated"), clips, options.classes, SHAPES, "default")
            size = sum(path.stat().st_size for path in store.rglob("*.h5")) / 1e9
            run = msf("train-decoder", store, "-o", Path(folder, str(clips)), "--epochs", 1, "--set", "retrain=false")
            show(clips, size, msf("inspect", store).seconds, run.seconds, run.peak_gb)
            shutil.rmtree(store)


if __name__ == "__main__":
    main()
