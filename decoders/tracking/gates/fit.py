"""Training gates of one configuration on the shared trainer, several at once, each on its own identities."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from msf.decoders.data.standardise import Moments
from msf.decoders.learning.calibration import calibrate
from msf.decoders.learning.loop import Schedule, train
from msf.decoders.members import Members, member_state
from msf.decoders.task import SingleLabel
from msf.decoders.tracking.gates.episodes import DROP_RATES, RIVALS, Episodes, Material, Side
from msf.decoders.tracking.gates.model import Gate, GateConfig
from msf.pipeline.system.devices import training_dtype
from msf.pipeline.system.errors import MsfError

FOCUS = 2  # the focal loss's gamma
HELD_OUT_BATCHES, HELD_OUT_N_MAX = 12, 40  # the same episodes for every configuration
HELD_OUT_SHARE = 0.15


@dataclass(frozen=True)
class Sides:
    """No identity is on two sides. Training meets the others not even as rivals, or it would learn to reject them."""

    train: Side
    val: Side
    test: Side

    @classmethod
    def of(cls, material: Material, test_sequences: Sequence[int] = ()) -> "Sides":
        """Without `test_sequences`, some identities are set aside for the test too."""
        is_test, everyone = np.isin(material.sequence, test_sequences), np.ones(len(material.sequence), bool)
        people = np.random.default_rng(0).permutation(material.people(material.side(~is_test, everyone)))
        share = max(1, round(HELD_OUT_SHARE * len(people)))
        is_val = np.isin(material.identity, people[:share])
        is_test = is_test if len(test_sequences) else np.isin(material.identity, people[share : 2 * share])
        is_train = ~is_val & ~is_test
        if not len((train := material.side(is_train, is_train)).ends):
            raise MsfError(f"too few identities share their frames ({len(people)}) to train a gate and set some aside.")
        return cls(train, material.side(is_val, everyone), material.side(is_test, everyone))


@dataclass(frozen=True)
class FittedGate:
    gate: Gate
    temperature: float
    facts: dict[str, Any]


@dataclass(frozen=True)
class Batch:
    """For each cue, with a leading axis of members."""

    past: dict[str, Tensor]  # (steps, episodes, inputs)
    shown: dict[str, Tensor]  # (steps, episodes)
    lengths: dict[str, Tensor]  # (episodes,)
    candidates: dict[str, Tensor]  # (1 + RIVALS, episodes, inputs)


def fit_gates(
    material: Material,
    config: GateConfig,
    sides: Sequence[Sides],
    seed: int,
    device: torch.device,
    *,
    checkpoint: Path | None = None,
    on_epoch: Callable[[int], None] = lambda epochs: None,
) -> list[FittedGate]:
    """Validation identities choose each gate's epoch and temperature."""
    problem = _Problem(material, config, sides, seed, device)
    schedule = Schedule(epochs=config.epochs, batches=config.batches, learning_rate=config.learning_rate, cosine=True)
    model = problem.model
    history = train(
        model,
        model.members,
        problem.batches,
        problem.loss,
        problem.metric,
        schedule,
        checkpoint=checkpoint,
        on_epoch=on_epoch,
    )
    if any(map(history.diverged, range(len(sides)))):
        raise MsfError(f"the loss of the {config.cell} {config.cue} gate turned NaN; try a lower learning_rate.")
    with torch.no_grad():
        tested = problem.held_out([own.test if len(own.test.ends) else own.val for own in sides])
    fitted = []
    for member, best in enumerate(history.best_epochs):
        gate = Gate(Members([0]), config, model.dim)
        gate.load_state_dict(member_state(model, member))
        facts = {
            "accuracy": _accuracy(tested[member]) if len(sides[member].test.ends) else None,
            "best_epoch": best,
            "parameters": sum(parameter.numel() for parameter in gate.parameters()),
            "train_identities": len(material.people(sides[member].train)),
            "test_identities": len(material.people(sides[member].test)),
            "train_episodes_per_second": len(sides)
            * config.epochs
            * config.batches
            * config.batch_size
            / history.seconds,
            "losses": [epoch[member] for epoch in history.losses],
            "val_scores": [epoch[member][1] for epoch in history.scores],
        }
        fitted.append(FittedGate(gate.eval().requires_grad_(False), history.scores[best - 1][member][2], facts))
    return fitted


class _Problem:
    def __init__(
        self, material: Material, config: GateConfig, sides: Sequence[Sides], seed: int, device: torch.device
    ) -> None:
        self.material, self.config, self.sides, self.device = material, config, sides, device
        self.model = Gate(Members([seed] * len(sides)), config, material.crops.shape[-1]).to(device)
        # Neighbouring boxes differ in their third digit, which bfloat16 lacks.
        self.dtypes = {"appearance": training_dtype(device), "motion": torch.float32}
        for member, own in enumerate(sides):
            (moments := Moments()).add(torch.from_numpy(material.boxes[own.train.ends]))
            self.model.standardise.fit(member, moments)

    def batches(self) -> Iterator[Batch]:
        seed = self.model.members.generators[0].initial_seed()
        return self._draw([own.train for own in self.sides], self.config.batches, self.config.n_max, seed)

    def _draw(self, sides: Sequence[Side], batches: int, n_max: int, seed: int) -> Iterator[Batch]:
        """The episodes of a batch share their length and drop rate, so that little of it is padding."""
        shared, randoms = np.random.default_rng(seed), [np.random.default_rng([seed, 1]) for _ in sides]
        for _ in range(batches):
            length, drop_rate = int(shared.integers(2, n_max + 1)), shared.uniform(*DROP_RATES)
            batch = Batch({}, {}, {}, {})
            drawn = [
                (self.material.draw(own, self.config.batch_size, length, drop_rate, random), random)
                for own, random in zip(sides, randoms, strict=True)
            ]
            for cue in self.model.branches:
                past, shown, lengths, candidates = zip(*(self._inputs(cue, *pair) for pair in drawn), strict=True)
                batch.past[cue] = pad_sequence(list(past), batch_first=True).to(self.device, self.dtypes[cue])
                batch.shown[cue] = pad_sequence(list(shown), batch_first=True).to(self.device)
                batch.lengths[cue] = torch.stack(lengths).to(self.device)
                batch.candidates[cue] = torch.stack(candidates).to(self.device, self.dtypes[cue])
            yield batch

    def _inputs(self, cue: str, episodes: Episodes, random: np.random.Generator) -> tuple[Tensor, ...]:
        """Appearance skips a dropped frame. Motion takes a step for it, on a zero embedding."""
        stepped = episodes.shown if cue == "appearance" else episodes.shown.cumsum(0) > 0
        order = np.argsort(~stepped, axis=0, kind="stable")[: stepped.sum(0).max()]
        past, shown = np.take_along_axis(episodes.past, order, 0), np.take_along_axis(episodes.shown, order, 0)
        seen, offered = (self.material.values(cue, rows, random) for rows in (past, episodes.candidates))
        if cue == "motion":  # each box goes with the last one that was shown before it; the first, with itself
            latest = np.maximum.accumulate(shown * np.arange(len(shown))[:, None])
            last = seen[torch.from_numpy(latest), torch.arange(seen.shape[1])]
            seen = torch.cat([seen, torch.cat([seen[:1], last[:-1]])], dim=-1)
            offered = torch.cat([offered, last[-1].expand_as(offered)], dim=-1)
        return seen, torch.from_numpy(shown), torch.from_numpy(stepped.sum(0)), offered

    def logits(self, batch: Batch) -> list[Tensor]:
        """For each head (members, 1 + RIVALS, episodes, 2)."""
        model, states, candidates = self.model, {}, {}
        for cue, branch in model.branches.items():
            past, offered = batch.past[cue], batch.candidates[cue]
            if model.training and cue == "appearance" and (rate := self.config.dropout):
                kept = ((model.members.uniform(1, 1, model.dim) >= rate) / (1 - rate)).to(past)
                past, offered = past * kept, offered * kept
            state = branch.remember(model.embed(cue, past) * batch.shown[cue][..., None], batch.lengths[cue])
            states[cue], candidates[cue] = state.repeat(1, 1, 1 + RIVALS, 1), model.embed(cue, offered).flatten(1, 2)
        return [logits.unflatten(1, (1 + RIVALS, -1)) for logits in model.logits(states, candidates)]

    def loss(self, batch: Batch, epoch: int) -> Tensor:
        logits = torch.stack(self.logits(batch))
        log_right = torch.cat([logits[:, :, :1].log_softmax(-1)[..., 1], logits[:, :, 1:].log_softmax(-1)[..., 0]], 2)
        focal = -((1 - log_right.exp()) ** FOCUS) * log_right
        return (RIVALS * focal[:, :, 0] + focal[:, :, 1:].sum(2)).mean(-1).sum(0) / (2 * RIVALS)

    def held_out(self, sides: Sequence[Side]) -> Tensor:
        """(members, 2, episodes, 2): the logits for the right box, and for one rival."""
        batches = self._draw(sides, HELD_OUT_BATCHES, HELD_OUT_N_MAX, seed=0)
        return torch.cat([self.logits(batch)[-1][:, :2] for batch in batches], dim=2).cpu()

    def metric(self) -> Tensor:
        """For each member: minus the calibrated loss, the accuracy, and the temperature."""
        rows = []
        for logits in self.held_out([own.val for own in self.sides]):
            targets = F.one_hot(torch.tensor([1, 0])).repeat_interleave(logits.shape[1], 0).float()
            temperature, loss = calibrate(logits.flatten(0, 1), targets, SingleLabel())
            rows.append([-loss, _accuracy(logits), temperature])
        return torch.tensor(rows, dtype=torch.float64)


def _accuracy(logits: Tensor) -> float:
    return float((logits.argmax(-1) == torch.tensor([[1], [0]])).float().mean())
