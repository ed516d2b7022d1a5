"""Runs in the peers' environment: TrackEval's scores of pairs of files, given as BENCHMARK FRAMES TRUTH TRACKS."""

import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

from trackeval import datasets, metrics


def score(benchmark, frames, truth, tracks):
    with tempfile.TemporaryDirectory() as folder:
        for file, place in ((truth, "s/gt/gt.txt"), (tracks, "t/data/s.txt")):
            Path(folder, place).parent.mkdir(parents=True)
            shutil.copy(file, Path(folder, place))
        config = {"GT_FOLDER": folder, "TRACKERS_FOLDER": folder, "TRACKERS_TO_EVAL": ["t"], "SKIP_SPLIT_FOL": True}
        dataset = datasets.MotChallenge2DBox(config | {"BENCHMARK": benchmark, "SEQ_INFO": {"s": int(frames)}})
        data = dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data("t", "s"), "pedestrian")
    found = metrics.HOTA().eval_sequence(data) | metrics.CLEAR().eval_sequence(data)
    found |= metrics.Identity().eval_sequence(data)
    found |= {"HOTA": found["HOTA"].mean(), "FP": found["CLR_FP"], "FN": found["CLR_FN"]}
    return {name: float(found[name]) for name in ("HOTA", "MOTA", "IDF1", "IDSW", "MT", "ML", "FP", "FN", "Frag")}


with contextlib.redirect_stdout(sys.stderr):
    scores = [score(*sys.argv[at : at + 4]) for at in range(1, len(sys.argv), 4)]
print(json.dumps(scores))
