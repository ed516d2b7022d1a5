"""`stochastic` (Eq 4-8): cell k reads stream k, and a gate picks among the cells' states at every step.

In `combined` (Eq 4) every cell reads all the streams.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from msf.decoders.config import Config
from msf.decoders.data.batch import Batch, is_surely_full
from msf.decoders.decoder import Output
from msf.decoders.members import Members
from msf.decoders.models.lstm import Cells, fuse
from msf.decoders.models.recurrent import Recurrent, side_by_side
from msf.decoders.models.stream_gate import StreamGate, gumbel, select, temperature_at
from msf.pipeline.system.devices import to_device

SAMPLED_PATHS = 16


class Stochastic(Recurrent):
    gates_streams = True
    path = 0  # which seeded sample path a test takes

    def __init__(self, members: Members, config: Config, dims: Sequence[int], classes: int) -> None:
        super().__init__(members, config, dims, classes, width=config.hidden)
        streams = len(dims)
        states, inputs = (
            (streams, self.inputs) if self.gates_streams else (config.states or streams, streams * self.inputs)
        )
        self.cells = Cells(members, states, inputs, config.hidden)
        self.gate = StreamGate(members, config, streams, self.inputs, states)

    def run(self, x: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        config = self.config
        mode, temperature = config.train_gate if self.training else config.test_gate, temperature_at(self.epoch, config)
        cells = self.cells.start(
            x if self.gates_streams else side_by_side(x).unsqueeze(1), shared=config.state == "shared"
        )
        gate = self.gate.start(x, batch.present if self.gates_streams and not is_surely_full(batch.present) else None)
        fused = each = self.cells.zeros(x)
        states, all_logits = [], []
        # fmt: off
        for noise in to_device(self.noise(*x.shape[2:4]), x.device).unbind(1):
            logits = gate(fused)                                       # (members, clips, states)              Eq 8
            z = select(logits, noise, mode, temperature)               # (members, clips, states)              Eq 7
            each = cells(fused if config.state == "shared" else each)  # (members, states, clips, 2 * hidden)  Eq 5
            fused = fuse(z, each)                                      # (members, 1, clips, 2 * hidden)       Eq 4
            states.append(fused)
            all_logits.append(logits)
        # fmt: on
        return torch.cat(states, dim=1)[..., : config.hidden], torch.stack(all_logits, dim=1).log_softmax(-1)

    def noise(self, steps: int, clips: int) -> Tensor:
        """(members, steps, clips, states). At test all clips share a path, so no clip depends on its batch."""
        if self.training:
            return gumbel(self.members.uniform(steps, clips, self.cells.count))
        return gumbel(Members([self.path]).uniform(steps, 1, self.cells.count))

    def decode(self, batch: Batch) -> Output:
        if self.training or self.config.test_gate != "sampled":
            return super().decode(batch)
        outputs = []
        for self.path in range(SAMPLED_PATHS):
            output = super().decode(batch)
            assert output.gate is not None
            outputs.append([output.logits, output.gate, *output.alternatives])
        logits, gate, *alternatives = (torch.stack(of_paths).mean(0) for of_paths in zip(*outputs, strict=True))
        return Output(logits, gate, alternatives=alternatives)


class Combined(Stochastic):
    gates_streams = False
