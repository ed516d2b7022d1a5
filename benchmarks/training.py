"""`stochastic` at the paper's sizes against the plain loop, in alternation."""

import json
import statistics
import sys
from pathlib import Path

from common import arguments, msf, scratch, show, timed
from generated import generated_store


def main() -> None:
    options = arguments(__doc__, rounds=3, epochs=10)
    shapes = dict.fromkeys(("rgb", "flow_x", "flow_y"), (28, 2048))
    store = generated_store(options.work / "paper-sizes", 876, 12, shapes, "paper")
    ratios = []
    show("plain clips/s", "msf clips/s", "ratio", "whole command, s")
    for _ in range(options.rounds):
        plain = float(timed(sys.executable, options.baselines / "plain_train.py").output)
        with scratch(options) as run:
            whole = msf("train-decoder", store, "-o", run, "--decoder", "stochastic", "--epochs", options.epochs)
            ours = json.loads(Path(run, "metrics.json").read_text())["train_clips_per_second"]
        ratios.append(ours / plain)
        show(plain, ours, ratios[-1], whole.seconds)
    print(f"median ratio: {statistics.median(ratios):.2f}")


if __name__ == "__main__":
    main()
