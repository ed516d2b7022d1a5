"""The default `msf ablate` against the same trials in a plain loop, and against the extraction of its store.

The plain loop is what a researcher would write: `nn.LSTMCell` a step at a time, float32, one model after another, on
features that are already aligned in memory. It trains each trial as msf does: on each inner fold, then on all training
clips. It is spared `ridge`, alone and as a path of `anchored`, so it does less than the command.
Its scores show whether packing undertrains any other trial.
"""

import csv
import math
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from common import arguments, msf, scratch, show
from torch import nn
from torch.nn import functional as F

from msf.decoders.ablation.grid import Grid
from msf.decoders.data.cache import open_cache
from msf.decoders.data.examples import Examples, labelled_clips
from msf.decoders.models.least_squares import ridge
from msf.decoders.models.probe import LOGIT_SCALE, RIDGE, with_intercept
from msf.decoders.models.stream_gate import temperature_at
from msf.decoders.selection.calibration import calibrate
from msf.decoders.splits.plan import EvaluationPlan
from msf.decoders.task import SingleLabel
from msf.pipeline import Store


def standardiser(x):
    mean, deviation = x.flatten(0, -2).mean(0), x.flatten(0, -2).std(0)
    return lambda y: (y - mean) / (deviation + 0.1 * deviation.mean())


class PlainProbe(nn.Module):
    def __init__(self, streams, labels, classes):
        super().__init__()
        self.scalers = [standardiser(x.mean(1)) for x in streams]
        rows = with_intercept(self.inputs(streams)), F.one_hot(labels, classes).float()
        solution = LOGIT_SCALE * ridge([rows], RIDGE)
        self.linear = nn.Linear(len(solution) - 1, classes)
        self.linear.load_state_dict({"weight": solution[:-1].T, "bias": solution[-1]})

    def inputs(self, streams):
        blocks = zip(self.scalers, streams, strict=True)
        return torch.cat([scale(x.mean(1)) / (len(streams) * x.shape[2]) ** 0.5 for scale, x in blocks], 1)

    def forward(self, streams, epoch=0):
        logits = self.linear(self.inputs(streams))
        return logits, [(logits, 0)], 0


class PlainRecurrent(nn.Module):
    def __init__(self, config, streams, labels, classes):
        super().__init__()
        count, self.config = len(streams), config
        self.gated = config.decoder not in ("single", "separate")
        inputs = config.embed * (count if config.decoder == "combined" else 1)
        self.project = nn.ModuleList(nn.Linear(x.shape[2], config.embed) for x in streams)
        self.cells = nn.ModuleList(nn.LSTMCell(inputs, config.hidden) for _ in streams)
        self.gate = nn.Linear(config.hidden + count * config.embed, count)
        self.classify = nn.Linear(config.hidden * (1 if self.gated else count), classes)

    def forward(self, streams, epoch):
        config, zeros = self.config, torch.zeros(len(streams[0]), self.config.hidden)
        masks = [F.dropout(torch.ones_like(x[:, 0]), config.dropout, self.training) for x in streams]
        states, outputs, entropy = [(zeros, zeros)] * len(streams), [], 0
        for t in range(streams[0].shape[1]):
            x = [project(s[:, t] * mask).relu() for project, s, mask in zip(self.project, streams, masks, strict=True)]
            logits = self.gate(torch.cat([states[0][0], *x], 1)) if self.gated else None
            inputs = [torch.cat(x, 1)] * len(x) if config.decoder == "combined" else x
            states = [cell(each, state) for cell, each, state in zip(self.cells, inputs, states, strict=True)]
            if self.gated:
                entropy += -(logits.softmax(1) * logits.log_softmax(1)).sum(1).mean()
                z = logits.softmax(1) if config.test_gate == "probabilities" else F.one_hot(logits.argmax(1), len(x))
                z = F.gumbel_softmax(logits, temperature_at(epoch, config)) if self.training else z
                fused = tuple(sum(z[:, k, None] * states[k][part] for k in range(len(x))) for part in (0, 1))
                states = [fused] * len(x)
            outputs.append(states[0][0] if self.gated else torch.cat([h for h, _ in states], 1))
        logits = self.classify(torch.stack(outputs).mean(0) if config.pooling == "mean" else outputs[-1])
        return logits, [(logits, config.label_smoothing)], -config.entropy_weight * entropy


def train_plainly(config, streams, labels, train, val, epochs):
    """Returns the best epoch, and a function from clips to the last model's logits."""
    streams, classes = [standardiser(x[train])(x) for x in streams], int(labels.max()) + 1
    training = ([x[train] for x in streams], labels[train], classes)
    model = PlainProbe(*training) if config.decoder == "linear" else PlainRecurrent(config, *training)
    optimizer, batches, losses = torch.optim.Adam(model.parameters()), math.ceil(len(train) / config.batch_size), []

    @torch.no_grad()
    def predict(clips):
        return model.eval()([x[clips] for x in streams], 0)[0]

    for epoch in range(epochs):
        for step, batch in enumerate(train[torch.randperm(len(train))].tensor_split(batches), epoch * batches):
            decay = (1 + math.cos(math.pi * step / (config.epochs * batches))) / 2
            optimizer.param_groups[0]["lr"] = config.learning_rate * min(1, (step + 1) / batches) * decay
            _, heads, penalty = model.train()([x[batch] for x in streams], epoch)
            optimizer.zero_grad()
            (penalty + sum(F.cross_entropy(logits, labels[batch], label_smoothing=s) for logits, s in heads)).backward()
            optimizer.step()
        losses.append(calibrate(predict(val), F.one_hot(labels[val], classes), SingleLabel()).loss)
    return int(np.argmin(losses)) + 1, predict


def main() -> None:
    options = arguments(__doc__, source="ucf12", store="")
    with scratch(options) as folder:
        path = Path(options.store or Path(folder, "store"))
        extraction = msf("extract", options.data / options.source, "-o", path)
        ours = msf("ablate", path, "-o", Path(folder, "ablation"))
        packed = defaultdict(list)
        with Path(folder, "ablation", "results.csv").open() as file:
            for row in csv.DictReader(file):
                packed[row["decoder"], row["streams"]].append(100 * float(row["accuracy"]))
        store = Store(path)
        plan = EvaluationPlan.of(Examples.of(store, labelled_clips(store, store.streams)))
        keys, labels = plan.examples.labels.keys, torch.tensor(plan.examples.labels.indices)[:, 0]
        plain_s = 0.0
        torch.manual_seed(0)
        show("decoder", "streams", "msf, %", "plain loop, %", "plain loop, s")
        configs = [variant.config for variant in Grid().variants([store], [[frozenset(store.streams)]])]
        for config in (config for config in configs if config.decoder != "ridge"):
            streams = [
                x[0].transpose(0, 1).contiguous()
                for x in open_cache(store, keys, config).batch(torch.arange(len(keys))[None]).features
            ]
            started, scores = time.perf_counter(), []
            for split in plan.splits:
                rest, test = torch.from_numpy(split.train_and_val), torch.from_numpy(split.test)
                for val in map(torch.from_numpy, split.inner_folds):
                    train_plainly(config, streams, labels, rest[~torch.isin(rest, val)], val, config.epochs)
                _, predict = train_plainly(config, streams, labels, rest, rest[:0], config.epochs)
                scores.append(100 * (predict(test).argmax(1) == labels[test]).float().mean().item())
            plain_s += (seconds := time.perf_counter() - started)
            name = (config.decoder, ",".join(config.streams))
            show(*name, float(np.mean(packed[name])), float(np.mean(scores)), seconds)
    print(f"whole commands: ablate {ours.seconds:.1f} s, {ours.peak_gb:.2f} GB; extract {extraction.seconds:.1f} s")
    print(f"plain loop, training alone: {plain_s:.1f} s; ratio {plain_s / ours.seconds:.2f}")


if __name__ == "__main__":
    main()
