"""Accuracy with the defaults: ucf12's official splits, ut-interaction by group, and ucf12 with scrambled names."""

import csv
import json
import random
from pathlib import Path

from common import arguments, msf, scratch, store_of

from msf.pipeline import Store


def ablation(title: str, store: Path, output: Path, *words: object) -> None:
    print(f"\n## {title}\n{msf('ablate', store, '-o', output, *words).output}", flush=True)
    print(json.loads((output / "best" / "metrics.json").read_text())["split"])


def write_manifest(path: Path, rows: list[tuple[object, ...]], *columns: str) -> Path:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([columns, *rows])
    return path


def main() -> None:
    options = arguments(__doc__, parts="official,ut,fast,scrambled,shuffled")
    parts, seeds = options.parts.split(","), [word for seed in range(2) for word in ("--seed", seed)]
    ucf, lists = store_of(options, "ucf12"), ("--test-list", options.data / "ucf-lists")
    clips, chance = Store(ucf).clips, random.Random(0)
    with scratch(options) as name:
        folder = Path(name).resolve()
        if "official" in parts:
            ablation("ucf12, official splits", ucf, folder / "official", *lists, *seeds)
        if "ut" in parts:
            ablation("ut-interaction, by group", store_of(options, "ut-interaction"), folder / "ut", *seeds)
        if "fast" in parts:
            fast = store_of(options, "ucf12", "fast")
            ablation("ucf12, fast preset", fast, folder / "fast", *lists, *seeds, "--decoder", "anchored")
        if "scrambled" in parts:
            for clip in clips:
                link = folder / "videos" / clip.clip.labels[0] / f"{chance.getrandbits(64):x}.mp4"
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(clip.path)
            for part in ("store.json", "streams"):  # the features are found by content, so nothing is extracted
                (folder / "store").mkdir(exist_ok=True)
                (folder / "store" / part).symlink_to(ucf.resolve() / part)
            msf("extract", folder / "videos", "-o", folder / "store")
            loose = write_manifest(folder / "loose.csv", [(clip.path, clip.id) for clip in clips], "path", "group")
            ablation("true groups", ucf, folder / "true", "--decoder", "anchored")
            ablation("scrambled names", folder / "store", folder / "found", "--decoder", "anchored")
            ablation("a random split of clips", ucf, folder / "random", "--decoder", "anchored", "--manifest", loose)
        if "shuffled" in parts:
            labels = chance.sample([clip.clip.labels[0] for clip in clips], len(clips))
            rows = [(clip.path, label) for clip, label in zip(clips, labels, strict=True)]
            shuffled = write_manifest(folder / "shuffled.csv", rows, "path", "label")
            decoders = ("--decoder", "single,separate,combined,stochastic,bilinear,linear,anchored")
            ablation("shuffled labels", ucf, folder / "shuffled", "--manifest", shuffled, *decoders)


if __name__ == "__main__":
    main()
