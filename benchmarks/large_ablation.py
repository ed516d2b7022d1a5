"""The default `msf ablate` at 2,000 clips and at UCF101's size, against the time to extract as many clips.

The stores are ucf12's real features, widened by `widened_store`. The extraction is timed on ucf12, and scaled.
With `--whole 1`, each is also run with the settings of a small store, to compare the accuracy.
"""

import csv
import shutil
from collections import defaultdict
from pathlib import Path
from statistics import mean

from common import arguments, msf, scratch, show
from generated import widened_store

from msf.pipeline import Store


def accuracies(folder):
    by_row = defaultdict(list)
    with Path(folder, "results.csv").open() as file:
        for row in csv.DictReader(file):
            by_row[f"{row['decoder']} {row['streams']}"].append(100 * float(row["accuracy"]))
    return {name: mean(scores) for name, scores in by_row.items()}


def main() -> None:
    options = arguments(__doc__, sizes="2000x24,13320x101", whole=0)
    with scratch(options) as folder:
        shutil.rmtree(path := options.work / "ucf12-default", ignore_errors=True)
        msf("extract", next((options.data / "ucf12").glob("*/*")), "-o", Path(folder, "one"))  # prepares the networks
        extraction, real = msf("extract", options.data / "ucf12", "-o", path), Store(path)
        print(f"extracting {len(real.clips)} clips: {extraction.seconds:.0f} s")
        for size in options.sizes.split(","):
            clips, classes = map(int, size.split("x"))
            store = widened_store(options.work / f"widened-{size}", real, clips, classes)
            ablation = msf("ablate", store, "-o", Path(folder, size))
            extraction_s = extraction.seconds * clips / len(real.clips)
            show("clips", "ablate, s", "peak GB", "extraction, s", "ratio")
            show(clips, ablation.seconds, ablation.peak_gb, extraction_s, extraction_s / ablation.seconds)
            columns = [accuracies(Path(folder, size))]
            if options.whole:
                msf(
                    "ablate", store, "-o", Path(folder, "whole"), "--overwrite", "--set=reduce=0", "--set=batch_size=32"
                )
                columns.append(accuracies(Path(folder, "whole")))
            for name in columns[0]:
                show(name, *(column[name] for column in columns))


if __name__ == "__main__":
    main()
