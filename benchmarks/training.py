"""`stochastic` at the paper's sizes against the plain loop, in alternation; then training beside busy processes."""

import json
import statistics
import subprocess
import sys
import timeit
from contextlib import ExitStack
from pathlib import Path

import psutil
import torch
from common import arguments, msf, scratch, show, timed
from generated import generated_store

from msf.pipeline.system.devices import CPU, training_dtype

STREAMS = ("rgb", "flow_x", "flow_y")
BATCH = 40
# The projections' products come twice, since features need no gradient, and the cells' three times.
PRODUCTS_A_CLIP = 28 * len(STREAMS) * (2 * 2048 * 512 + 3 * (512 + 256) * 1024)


def clips_per_second(options, store, epochs):
    with scratch(options) as run:
        msf("train-decoder", store, "-o", run, "--decoder", "stochastic", "--epochs", epochs)
        return json.loads(Path(run, "metrics.json").read_text())["train_clips_per_second"]


def products_alone() -> float:
    """The clips a second if a batch were only its multiplications, at the pace of its largest product."""
    rows, weights = (torch.randn(shape).to(training_dtype(CPU)) for shape in ((BATCH * 28, 2048), (2048, 512)))
    seconds = statistics.median(timeit.repeat(lambda: rows @ weights, number=5, repeat=11)) / 5
    return len(rows) * weights.numel() / seconds / PRODUCTS_A_CLIP


def spins_per_second() -> float:
    """The pace of a loop that needs only a core, and so keeps exactly its share of one."""
    return 1 / timeit.timeit("pass", number=200_000_000)


def main() -> None:
    options = arguments(__doc__, rounds=3, epochs=10, busy=4)
    paper = generated_store(options.work / "paper-sizes", 876, 12, dict.fromkeys(STREAMS, (28, 2048)), "paper")
    usual = generated_store(options.work / "usual-sizes", 700, 12, dict.fromkeys(STREAMS, (5, 850)), "default")
    rounds = []
    show("plain clips/s", "msf clips/s", "ratio", "ratio of the products alone")
    for _ in range(options.rounds):
        plain = float(timed(sys.executable, options.baselines / "plain_train.py").output)
        rounds.append((ours := clips_per_second(options, paper, options.epochs), ours / plain))
        show(plain, *rounds[-1], products_alone() / plain)
    print(f"median ratio: {statistics.median(ratio for _, ratio in rounds):.2f}")

    jobs = {
        "the paper's sizes": (lambda: clips_per_second(options, paper, 2), psutil.cpu_count()),
        "the defaults": (lambda: clips_per_second(options, usual, 15), 1),
        "an empty loop": (spins_per_second, 1),
    }
    show("job", "threads", "pace alone", f"beside {options.busy} busy processes", "share kept")
    for name, (pace, threads) in jobs.items():
        alone = pace()
        with ExitStack() as stack:
            for _ in range(options.busy):
                stack.callback(subprocess.Popen([sys.executable, "-c", "while True: pass"]).kill)
            shared = pace()
        alone = (alone + pace()) / 2  # before and after, since a shared host's speed drifts
        show(name, threads, alone, shared, shared / alone)


if __name__ == "__main__":
    main()
