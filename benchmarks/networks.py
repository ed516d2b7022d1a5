"""The accuracy of `--preset accurate`, beside the default streams and X-CLIP's embedding with a probe."""

import json
from pathlib import Path

import numpy as np
from common import arguments, msf, scratch, show, store_of
from sklearn.linear_model import RidgeClassifier
from sklearn.preprocessing import StandardScaler

from msf.pipeline import Store

EMBEDDING_DIM, PENALTY = 512, 0.5
DEFAULT_STREAMS = {"esc10": "spectrogram"}


def probe_accuracy(store: Store, run: Path) -> float:
    """Ridge regression on X-CLIP's standardised video embedding, on the run's splits."""
    index, clips = store.index("video"), {clip.id: clip for clip in store.clips}

    def examples(names: list[str]) -> tuple[np.ndarray, list[str]]:
        rows = [index.read(clips[name].key or "").values[:, :EMBEDDING_DIM].mean(0, np.float32) for name in names]
        return np.stack(rows), [clips[name].clip.labels[0] for name in names]

    hits: list[bool] = []
    for split in json.loads((run / "splits.json").read_text()).values():
        (train, labels), (test, truth) = examples(split["train"] + split["val"]), examples(split["test"])
        scaler = StandardScaler().fit(train)
        probe = RidgeClassifier(PENALTY * EMBEDDING_DIM).fit(scaler.transform(train), labels)
        hits.extend(probe.predict(scaler.transform(test)) == np.array(truth))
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
