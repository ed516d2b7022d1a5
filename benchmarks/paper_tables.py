"""The paper's Tables I and II with `--preset paper`: on the official splits, and on a random split of clips."""

import random

from accuracy import write_manifest
from common import arguments, msf, store_of

from msf.pipeline import Store


def main() -> None:
    options = arguments(__doc__)
    store, chance = store_of(options, "ucf12", "paper"), random.Random(0)
    rows = [(clip.path, clip.id, "test" if chance.random() < 0.25 else "train") for clip in Store(store).clips]
    manifest = write_manifest(options.work / "random-split.csv", rows, "path", "group", "split")
    for name, split in (
        ("official", ("--test-list", options.data / "ucf-lists")),
        ("random", ("--manifest", manifest)),
    ):
        folder = options.work / f"paper-{name}"
        result = msf("ablate", store, "-o", folder, "--decoder", "single,separate,combined,stochastic,linear", *split)
        print(f"\n## {name}\n{result.output}\n{(folder / 'tables' / 'stream-use.md').read_text()}", flush=True)


if __name__ == "__main__":
    main()
