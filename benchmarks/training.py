"""`stochastic` at the paper's sizes against the plain loop, in alternation; then training beside busy processes."""

import json
import statistics
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
from common import arguments, msf, scratch, show, timed
from generated import generated_store

STREAMS = ("rgb", "flow_x", "flow_y")


def clips_per_second(options, store, epochs):
    with scratch(options) as run:
        msf("train-decoder", store, "-o", run, "--decoder", "stochastic", "--epochs", epochs)
        return json.loads(Path(run, "metrics.json").read_text())["train_clips_per_second"]


def main() -> None:
    options = arguments(__doc__, rounds=3, epochs=10, busy=4)
    paper = generated_store(options.work / "paper-sizes", 876, 12, dict.fromkeys(STREAMS, (28, 2048)), "paper")
    usual = generated_store(options.work / "usual-sizes", 700, 12, dict.fromkeys(STREAMS, (5, 850)), "default")
    rounds = []
    show("plain clips/s", "msf clips/s", "ratio")
    for _ in range(options.rounds):
        plain = float(timed(sys.executable, options.baselines / "plain_train.py").output)
        rounds.append((ours := clips_per_second(options, paper, options.epochs), ours / plain))
        show(plain, *rounds[-1])
    print(f"median ratio: {statistics.median(ratio for _, ratio in rounds):.2f}")

    cores = psutil.cpu_count()
    alone = {paper: statistics.median(ours for ours, _ in rounds), usual: clips_per_second(options, usual, 15)}
    show("sizes", "alone, clips/s", f"beside {options.busy} busy processes", "share kept", "one process's share")
    with ExitStack() as stack:
        for _ in range(options.busy):
            stack.callback(subprocess.Popen([sys.executable, "-c", "while True: pass"]).kill)
        for store, epochs, threads in ((paper, 1, cores), (usual, 15, 1)):
            shared = clips_per_second(options, store, epochs)
            show(store.name, alone[store], shared, shared / alone[store], min(1, cores / (1 + options.busy) / threads))


if __name__ == "__main__":
    main()
