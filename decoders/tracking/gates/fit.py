"""Training gates of one configuration on the shared trainer, several at once, each on one split of the identities."""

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
from msf.decoders.learning.loop import Schedule, train
from msf.decoders.members import Members, member_state
from msf.decoders.selection.calibration import calibrate
from msf.decoders.task import SingleLabel
from msf.decoders.tracking.gates.episodes import DROP_RATES, RIVALS, EpisodeRows, Episodes, TruthTable
from msf.decoders.tracking.gates.model import GateConfig, TrackGate
from msf.pipeline.system.devices import to_device, training_dtype
from msf.pipeline.system.errors import MsfError

FOCUS = 2  # the focal loss's gamma
HELD_OUT_BATCHES, HELD_OUT_N_MAX = 12, 40  # the same episodes for every configuration
HELD_OUT_SHARE = 0.15


@dataclass(frozen=True)
class GateSplit:
    """No identity is in two parts. Held-out ones are not even rivals in training, or it would learn to reject them."""

    train: EpisodeRows
    val: EpisodeRows
    test: EpisodeRows

    @classmethod
    def of(cls, truth_table: TruthTable, test_sequences: Sequence[int] = ()) -> GateSplit:
        """Without `test_sequences`, some identities are set aside for the test too."""
        is_test, everyone = np.isin(truth_table.sequence, test_sequences), np.ones(len(truth_table.sequence), bool)
        identities = np.random.default_rng(0).permutation(
            truth_table.identities(truth_table.episode_rows(~is_test, everyone))
        )
        share = max(1, round(HELD_OUT_SHARE * len(identities)))
        is_val = np.isin(truth_table.identity, identities[:share])
        is_test = is_test if len(test_sequences) else np.isin(truth_table.identity, identities[share : 2 * share])
        is_train = ~is_val & ~is_test
        if not len((train := truth_table.episode_rows(is_train, is_train)).ends):
            raise MsfError(
                f"too few identities share their frames ({len(identities)}) to train a gate and set some aside."
            )
        return cls(train, truth_table.episode_rows(is_val, everyone), truth_table.episode_rows(is_test, everyone))


@dataclass(frozen=True)
class FittedGate:
    gate: TrackGate
    temperature: float
    metrics: dict[str, Any]


@dataclass(frozen=True)
class EpisodeBatch:
    """For each cue, with a leading axis of members."""

    past: dict[str, Tensor]  # (steps, episodes, inputs)
    shown: dict[str, Tensor]  # (steps, episodes)
    lengths: dict[str, Tensor]  # (episodes,)
    candidates: dict[str, Tensor]  # (1 + RIVALS, episodes, inputs)


def fit_gates(
    truth_table: TruthTable,
    config: GateConfig,
    splits: Sequence[GateSplit],
    seed: int,
    device: torch.device,
    *,
    checkpoint: Path | None = None,
    on_epoch: Callable[[int], None] = lambda epochs: None,
) -> list[FittedGate]:
    """Validation identities choose each gate's epoch and temperature."""
    training = _GateTraining(truth_table, config, splits, seed, device)
    schedule = Schedule(epochs=config.epochs, batches=config.batches, learning_rate=config.learning_rate, cosine=True)
    model = training.model
    history = train(
        model,
        model.members,
        training.batches,
        training.loss,
        training.metric,
        schedule,
        checkpoint=checkpoint,
        on_epoch=on_epoch,
    )
    if any(map(history.diverged, range(len(splits)))):
        raise MsfError(f"the loss of the {config.cell} {config.cue} gate turned NaN; try a lower learning_rate.")
    with torch.no_grad():
        tested = training.held_out([split.test if len(split.test.ends) else split.val for split in splits])
    fitted = []
    for member, best in enumerate(history.best_epochs):
        gate = TrackGate(Members([0]), config, model.dim)
        gate.load_state_dict(member_state(model, member))
        metrics = {
            "accuracy": _accuracy(tested[member]) if len(splits[member].test.ends) else None,
            "best_epoch": best,
            "parameters": sum(parameter.numel() for parameter in gate.parameters()),
            "train_identities": len(truth_table.identities(splits[member].train)),
            "test_identities": len(truth_table.identities(splits[member].test)),
            "train_episodes_per_second": len(splits)
            * config.epochs
            * config.batches
            * config.batch_size
            / history.seconds,
            "losses": [epoch[member] for epoch in history.losses],
            "val_scores": [epoch[member][1] for epoch in history.scores],
        }
        fitted.append(FittedGate(gate.eval().requires_grad_(False), history.scores[best - 1][member][2], metrics))
    return fitted


class _GateTraining:
    def __init__(
        self, truth_table: TruthTable, config: GateConfig, splits: Sequence[GateSplit], seed: int, device: torch.device
    ) -> None:
        self.truth_table, self.config, self.splits, self.device = truth_table, config, splits, device
        self.model = TrackGate(Members([seed] * len(splits)), config, truth_table.crops.shape[-1]).to(device)
        # Neighbouring boxes differ in their third digit, which bfloat16 lacks.
        self.dtypes = {"appearance": training_dtype(device), "motion": torch.float32}
        for member, split in enumerate(splits):
            (moments := Moments()).add(torch.from_numpy(truth_table.boxes[split.train.ends]))
            self.model.standardise.fit(member, moments)

    def batches(self) -> Iterator[EpisodeBatch]:
        seed = self.model.members.generators[0].initial_seed()
        return self._draw([split.train for split in self.splits], self.config.batches, self.config.n_max, seed)

    def _draw(self, parts: Sequence[EpisodeRows], batches: int, n_max: int, seed: int) -> Iterator[EpisodeBatch]:
        """The episodes of a batch share their length and drop rate, so that little of it is padding."""
        shared, randoms = np.random.default_rng(seed), [np.random.default_rng([seed, 1]) for _ in parts]
        for _ in range(batches):
            length, drop_rate = int(shared.integers(2, n_max + 1)), shared.uniform(*DROP_RATES)
            batch = EpisodeBatch({}, {}, {}, {})
            drawn = [
                (self.truth_table.draw(part, self.config.batch_size, length, drop_rate, random), random)
                for part, random in zip(parts, randoms, strict=True)
            ]
            for cue in self.model.branches:
                past, shown, lengths, candidates = zip(*(self._inputs(cue, *pair) for pair in drawn), strict=True)
                device, dtype = self.device, self.dtypes[cue]
                batch.past[cue] = to_device(pad_sequence(list(past), batch_first=True), device).to(dtype)
                batch.shown[cue] = to_device(pad_sequence(list(shown), batch_first=True), device)
                batch.lengths[cue] = to_device(torch.stack(lengths), device)
                batch.candidates[cue] = to_device(torch.stack(candidates), device).to(dtype)
            yield batch

    def _inputs(self, cue: str, episodes: Episodes, random: np.random.Generator) -> tuple[Tensor, ...]:
        """Appearance skips a dropped frame. Motion takes a step for it, on a zero embedding."""
        stepped = episodes.shown if cue == "appearance" else episodes.shown.cumsum(0) > 0
        order = np.argsort(~stepped, axis=0, kind="stable")[: stepped.sum(0).max()]
        past, shown = np.take_along_axis(episodes.past, order, 0), np.take_along_axis(episodes.shown, order, 0)
        history, offered = (self.truth_table.values(cue, rows, random) for rows in (past, episodes.candidates))
        if cue == "motion":  # each box goes with the last one that was shown before it; the first, with itself
            latest = np.maximum.accumulate(shown * np.arange(len(shown))[:, None])
            last = history[torch.from_numpy(latest), torch.arange(history.shape[1])]
            history = torch.cat([history, torch.cat([history[:1], last[:-1]])], dim=-1)
            offered = torch.cat([offered, last[-1].expand_as(offered)], dim=-1)
        return history, torch.from_numpy(shown), torch.from_numpy(stepped.sum(0)), offered

    def logits(self, batch: EpisodeBatch) -> list[Tensor]:
        """For each head (members, 1 + RIVALS, episodes, 2)."""
        model, states, candidates = self.model, {}, {}
        for cue, branch in model.branches.items():
            past, offered = batch.past[cue], batch.candidates[cue]
            if model.training and cue == "appearance" and (rate := self.config.dropout):
                kept = (model.members.uniform(1, 1, model.dim) >= rate) / (1 - rate)
                kept = to_device(kept.to(past.dtype), self.device)
                past, offered = past * kept, offered * kept
            state = branch.remember(model.embed(cue, past) * batch.shown[cue][..., None], batch.lengths[cue])
            states[cue], candidates[cue] = state.repeat(1, 1, 1 + RIVALS, 1), model.embed(cue, offered).flatten(1, 2)
        return [logits.unflatten(1, (1 + RIVALS, -1)) for logits in model.logits(states, candidates)]

    def loss(self, batch: EpisodeBatch, epoch: int) -> Tensor:
        logits = torch.stack(self.logits(batch))
        log_right = torch.cat([logits[:, :, :1].log_softmax(-1)[..., 1], logits[:, :, 1:].log_softmax(-1)[..., 0]], 2)
        focal = -((1 - log_right.exp()) ** FOCUS) * log_right
        return (RIVALS * focal[:, :, 0] + focal[:, :, 1:].sum(2)).mean(-1).sum(0) / (2 * RIVALS)

    def held_out(self, parts: Sequence[EpisodeRows]) -> Tensor:
        """(members, 2, episodes, 2): the logits for the right box, and for one rival."""
        batches = self._draw(parts, HELD_OUT_BATCHES, HELD_OUT_N_MAX, seed=0)
        return torch.cat([self.logits(batch)[-1][:, :2] for batch in batches], dim=2).cpu()

    def metric(self) -> Tensor:
        """For each member: minus the calibrated loss, the accuracy, and the temperature."""
        rows = []
        for logits in self.held_out([split.val for split in self.splits]):
            targets = F.one_hot(torch.tensor([1, 0])).repeat_interleave(logits.shape[1], 0).float()
            calibration = calibrate(logits.flatten(0, 1), targets, SingleLabel())
            temperature, loss = calibration.temperature, calibration.loss
            rows.append([-loss, _accuracy(logits), temperature])
        return torch.tensor(rows, dtype=torch.float64)


def _accuracy(logits: Tensor) -> float:
    return float((logits.argmax(-1) == torch.tensor([[1], [0]])).float().mean())
