"""The recurrent decoders written equation by equation, a clip and a step at a time, on the tuned decoders' weights."""

import torch

from msf.decoders.models.stream_gate import temperature_at


def slope(x):
    time = torch.linspace(-1, 1, len(x))
    return time @ (x - x.mean(0)) / (time @ time)


STATISTICS = {
    "mean": lambda x: x.mean(0),
    "spread": lambda x: (x.var(0, correction=0) + 1e-6).sqrt(),
    "trend": slope,
    "peak": lambda x: x.amax(0),
    "change": lambda x: x.diff(dim=0).abs().sum(0) / len(x),
}


def lstm(x, h, c, cells, member, k):
    gates = x @ cells.input_weight[member, k] + h @ cells.state_weight[member, k] + cells.bias[member, k, 0]
    i, f, o, g = gates.chunk(4)
    c = f.sigmoid() * c + i.sigmoid() * g.tanh()
    return o.sigmoid() * c.tanh(), c


def linear(layer, member, x):
    return x @ layer.weight[member] + layer.bias[member, 0]


def plain_forward(model, member, streams, noise):
    """`streams` holds (steps, dim) for each; `noise` is (steps, states). Gives the logits and the summed entropy."""
    config, states = model.config, model.cells.count
    h = torch.zeros(config.hidden, dtype=streams[0].dtype)
    each = [(h, h)] * states
    entropy, outputs = 0, []
    for t in range(len(streams[0])):
        x = [linear(model.project[k], member, stream[t]).relu() for k, stream in enumerate(streams)]  # Eq 1
        inputs = [torch.cat(x)] * states if config.decoder == "combined" else x
        each = [lstm(inputs[k], *each[k], model.cells, member, k) for k in range(states)]  # Eq 5
        if config.decoder in ("single", "separate"):
            h = torch.cat([state[0] for state in each])  # Eq 2
            outputs.append(h)
            continue
        gate = model.gate
        weight = torch.cat([gate.state_weight[member], *gate.input_weight[member]])
        logits = torch.cat([h, *x]) @ weight + gate.bias[member, 0, 0]
        if config.gate_hidden:
            logits = linear(gate.output, member, logits.sigmoid())  # Eq 8
        pi = logits.softmax(0)
        entropy -= (pi * pi.log()).sum()  # Eq 6
        z = ((pi.log() + noise[t]) / temperature_at(model.epoch, config)).softmax(0)  # Eq 7
        z = {
            "gumbel": z,
            "hard": torch.eye(states)[z.argmax()] + z - z.detach(),
            "argmax": torch.eye(states)[pi.argmax()],
        }.get(config.train_gate if model.training else config.test_gate, pi)
        h, c = (sum(z[k] * each[k][part] for k in range(states)) for part in (0, 1))  # Eq 4
        if config.state == "shared":
            each = [(h, c)] * states
        outputs.append(h)
    return classify(model, member, outputs, streams), entropy


def plain_bilinear(model, member, streams):
    """The state is a matrix H with a template in each row, and a step's output is ReLU(H q)."""
    h = c = torch.zeros(model.cells.hidden)
    outputs = []
    for t in range(len(streams[0])):
        x = torch.cat([linear(model.project[k], member, stream[t]).relu() for k, stream in enumerate(streams)])
        h, c = lstm(x, h, c, model.cells, member, 0)
        query = linear(model.query, member, x).exp().log1p()
        outputs.append((h.view(model.config.hidden, -1) @ query).relu())
    return classify(model, member, outputs, streams)


def classify(model, member, outputs, streams):
    """Eq 3, and for `anchored` the linear path on statistics of each stream over time."""
    config = model.config
    logits = linear(model.classify, member, sum(outputs) / len(outputs) if config.pooling == "mean" else outputs[-1])
    if not config.skip or (model.training and config.skip_path == "ridge"):
        return logits
    summaries = [STATISTICS[name](x) for name in model.skip.statistics for x in streams]
    scaled = [x * to.scale[member] + to.shift[member] for x, to in zip(summaries, model.skip.standardise, strict=True)]
    return (1 - config.skip) * logits + config.skip * linear(model.skip.classify, member, torch.cat(scaled))
