"""The paper's decoders written equation by equation, a clip and a step at a time, on the tuned decoders' weights."""

import torch

from msf.decoders.models.stream_gate import temperature_at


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
    entropy = 0
    for t in range(len(streams[0])):
        x = [linear(model.project[k], member, stream[t]).relu() for k, stream in enumerate(streams)]  # Eq 1
        inputs = [torch.cat(x)] * states if config.decoder == "combined" else x
        each = [lstm(inputs[k], *each[k], model.cells, member, k) for k in range(states)]  # Eq 5
        if config.decoder in ("single", "separate"):
            h = torch.cat([state[0] for state in each])  # Eq 2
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
    return linear(model.classify, member, h), entropy  # Eq 3
