"""The accuracy of `--preset accurate`, beside the default streams and X-CLIP's embedding with a probe."""

import csv
from pathlib import Path

import numpy as np
from common import arguments, msf, scratch, show, store_of
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from msf.pipeline import Store

EMBEDDING_DIM, PENALTY = 512, 0.5
DEFAULT_STREAMS = {"esc10": "spectrogram"}


def probe_accuracy(store: Store, ablation: Path) -> float:
    """Ridge regression on X-CLIP's standardised video embedding, pooled over the ablation's test sets."""
    index, ids = store.index("video"), [clip.id for clip in store.clips]
    x = np.stack([index.read(clip.key).values[:, :EMBEDDING_DIM].mean(0, np.float32) for clip in store.clips])
    labels, hits = np.array([clip.clip.labels[0] for clip in store.clips]), []
    rows = list(csv.DictReader((ablation / "predictions.csv").read_text().splitlines()))
    for fold in {row["fold"] for row in rows}:
        test = np.isin(ids, [row["path"] for row in rows if row["fold"] == fold])
        probe = make_pipeline(StandardScaler(), RidgeClassifier(PENALTY * EMBEDDING_DIM)).fit(x[~test], labels[~test])
        hits.extend(probe.predict(x[test]) == labels[test])
    return float(np.mean(hits))


def main() -> None:
    options = arguments(__doc__, sets="ucf12,ut-interaction,dark,esc10", decoders="ridge,anchored")
    for name in options.sets.split(","):
        store = store_of(options, name, "accurate")
        lists = ("--test-list", options.data / "ucf-lists") * (name == "ucf12")
        with scratch(options) as folder:
            for streams in (DEFAULT_STREAMS.get(name, "rgb,flow_x,flow_y"), ",".join(Store(store).streams)):
                output = Path(folder, streams)
                words = ("--streams", streams, "--decoder", options.decoders, *lists)
                print(f"\n## {name}: {streams}\n{msf('ablate', store, '-o', output, *words).output}", flush=True)
            if "video" in Store(store).streams:
                show(name, "X-CLIP with a probe", 100 * probe_accuracy(Store(store), output))


if __name__ == "__main__":
    main()
