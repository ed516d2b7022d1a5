"""The learned gates: from a track's past and one detection, the logits of no match and match."""

from dataclasses import dataclass, fields
from typing import Any

import torch
from torch import Tensor, nn

from msf.decoders.data.standardise import Standardise
from msf.decoders.decoder import last_step
from msf.decoders.members import Linear, Members
from msf.decoders.models.lstm import Cells, bilinear
from msf.decoders.settings import check_settings, setting
from msf.pipeline.system.errors import UsageError

CUES, CELLS = ("appearance", "motion", "joint"), ("bilinear", "concat", "plain")
TEMPLATES = 8  # the rows of the bilinear LSTM's memory
JOINT_HIDDEN = 32
OFFSET_GAIN = 4


@dataclass(frozen=True, kw_only=True)
class GateConfig:
    """The talk's appearance sizes are state 2048, embed 256 and head 512; these are a quarter of them."""

    cue: str = setting("appearance", among=CUES)
    cell: str = setting("bilinear", among=CELLS)
    state: int = setting(512, within=(TEMPLATES, 8192))
    embed: int = setting(64, within=(1, 8192))  # a bilinear cell's is its state over 8
    head: int = setting(128, within=(1, 8192))
    n_max: int = setting(40, within=(2, 1000))
    offsets: bool = setting(True)  # whether motion also sees a box against the track's last one

    epochs: int = setting(6, within=(1, 100_000))
    batches: int = setting(40, within=(1, 100_000))
    batch_size: int = setting(48, within=(1, 4096))
    learning_rate: float = setting(2e-3, within=(0, 10))
    dropout: float = setting(0.3, within=(0, 0.99))

    def __post_init__(self) -> None:
        check_settings(self)
        if self.cell == "bilinear" and self.state % TEMPLATES:
            raise UsageError(f"state is {self.state}, but a bilinear cell needs a multiple of {TEMPLATES}.")

    @classmethod
    def of(cls, cue: str = "appearance", **settings: Any) -> GateConfig:
        return cls(cue=cue, **(MOTION if cue == "motion" else {}) | settings)

    @property
    def branches(self) -> dict[str, GateConfig]:
        """A joint gate's sizes are those of its appearance branch; its motion branch is the default one."""
        return (
            {"appearance": self, "motion": self.of("motion", offsets=self.offsets)}
            if self.cue == "joint"
            else {self.cue: self}
        )


MOTION: dict[str, Any] = {
    "cell": "plain",
    "state": 64,
    "head": 8,
    "epochs": 8,
    "learning_rate": 1e-2,
    "dropout": 0.0,
}
GATE_SETTINGS = tuple(spec.name for spec in fields(GateConfig))


class Branch(nn.Module):
    """One cue's LSTM. A state is (members, 1, tracks, 2 * state), and an embedding (members, ..., tracks, embed)."""

    def __init__(self, members: Members, config: GateConfig, inputs: int) -> None:
        super().__init__()
        self.cell = config.cell
        embed = config.state // TEMPLATES if self.cell == "bilinear" else config.embed
        self.project = Linear(members, inputs, embed)
        self.cells = Cells(members, 1, embed, config.state)
        self.width = TEMPLATES if self.cell == "bilinear" else config.head
        if self.cell != "bilinear":
            self.head = Linear(members, config.state + embed * (self.cell == "concat"), config.head)
        self.classify = Linear(members, self.width, 2)

    def embed(self, x: Tensor) -> Tensor:
        return torch.relu(self.project(x))

    def step(self, state: Tensor, x: Tensor) -> Tensor:
        return self.cells.start(x[:, None, None])(state)

    def remember(self, x: Tensor, lengths: Tensor) -> Tensor:
        """The state after each track's first `lengths` (members, tracks) steps of `x`."""
        return last_step(self.cells.states(x[:, None])[:, 0], lengths)[:, None]

    def compare(self, state: Tensor, x: Tensor) -> Tensor:
        """The last hidden layer, (members, tracks, width)."""
        h = (self.step(state, x) if self.cell == "plain" else state)[:, 0, :, : self.cells.hidden]
        if self.cell == "bilinear":
            return bilinear(h, x)
        return torch.relu(self.head(torch.cat([h, x], dim=-1) if self.cell == "concat" else h))


class TrackGate(nn.Module):
    """Crops come standardised by their sequence; boxes, as shares of the picture, are standardised here."""

    def __init__(self, members: Members, config: GateConfig, dim: int) -> None:
        super().__init__()
        self.members, self.config, self.dim = members, config, dim
        self.branches = {
            name: Branch(members, sizes, dim if name == "appearance" else 8) for name, sizes in config.branches.items()
        }
        self.layers = nn.ModuleDict(self.branches)
        self.standardise = Standardise(members, 4)
        if config.cue == "joint":
            width = sum(branch.width for branch in self.branches.values())
            self.joint = nn.Sequential(
                Linear(members, width, JOINT_HIDDEN), nn.ReLU(), Linear(members, JOINT_HIDDEN, 2)
            )

    def embed(self, name: str, x: Tensor) -> Tensor:
        """For motion, `x` is a box (centre x, centre y, w, h) and beside it the track's last one."""
        if name == "motion":
            box, last = x.chunk(2, dim=-1)
            sides = last[..., 2:].clamp(min=1e-6).tile(2)
            offsets = torch.asinh(OFFSET_GAIN * (box - last) / sides) * self.config.offsets
            x = torch.cat([self.standardise(box), offsets], dim=-1)
        return self.branches[name].embed(x)

    def logits(self, states: dict[str, Tensor], candidates: dict[str, Tensor]) -> list[Tensor]:
        """(members, tracks, 2) from each branch and then, if there are two, from their joint head."""
        hidden = [branch.compare(states[name], candidates[name]).float() for name, branch in self.branches.items()]
        logits = [branch.classify(h) for branch, h in zip(self.branches.values(), hidden, strict=True)]
        return [*logits, self.joint(torch.cat(hidden, dim=-1))] if len(logits) > 1 else logits
