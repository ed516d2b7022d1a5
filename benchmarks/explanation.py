"""SRAE beside its baselines and Grad-CAM on test clips, as means over three seeds of the decoder and of the fit."""

import json
from pathlib import Path

import numpy as np
from common import arguments, msf, scratch, show, store_of

KEYS = ("f_reg", "f_cls", "lead", "o1", "o2", "locality")


def cell(values, key):
    scale, digits = (100, 1) if key == "f_cls" else (1, 2)
    return f"{scale * np.mean(values):.{digits}f} ± {scale * np.std(values, ddof=1):.{digits}f}" if values else ""


options = arguments(__doc__)
for name, measured, more in (
    ("cub10", 6, []),
    ("ucf12", 12, ["--test-list", options.data / "ucf-lists/testlist01.txt"]),
):
    store, results = store_of(options, name), []
    for seed in range(3):
        with scratch(options) as folder:
            msf("train-decoder", store, "-o", run := Path(folder, "run"), "--seed", seed, *more)
            settings = [word for pair in (f"measured={measured}", "examples=0", "shown=0") for word in ("--set", pair)]
            msf("explain", run, "-o", Path(folder, "all"), "--baselines", "--seed", seed, *settings)
            results.append(json.loads(Path(folder, "all/metrics.json").read_text()))
    show(name, *KEYS)
    for method in results[0]["table"]["test"]:
        rows = [result["table"]["test"][method] for result in results]
        show(method, *(cell([row[key] for row in rows if key in row], key) for key in KEYS))
    for key in ("f_cls", "drop_hottest", "drop_random", "fit_seconds"):
        show(key, *(f"{result[key]:.3f}" for result in results))
