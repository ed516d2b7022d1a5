"""The trials of an ablation on recordings: one trained decoder each, whose test labels are kept on disk."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from msf.decoders.ablation.grid import FUSING, Grid, Variant
from msf.decoders.scores.segmentation import Segmentation
from msf.decoders.segmentation.catalogue import DECODERS, DEFAULT, StepEntry, configure
from msf.decoders.segmentation.config import STEP_SETTINGS, StepConfig
from msf.decoders.segmentation.plan import RecordingPlan
from msf.decoders.segmentation.segmenter import Labelling
from msf.decoders.segmentation.training import DivergedError, Training, fit_segmenter
from msf.decoders.splits.folds import Split
from msf.pipeline.cluster.resources import worker_resources
from msf.pipeline.store.store import Store
from msf.pipeline.system.tensors import read_tensors, write_tensors


class RecordingGrid(Grid):
    settings = STEP_SETTINGS

    def _configure(self, store: Store, decoder: str, streams: Sequence[str], settings: Mapping[str, Any]) -> StepConfig:
        return configure(store, decoder, streams, settings)

    def _default_decoders(self, store: Store, streams: Sequence[str]) -> Sequence[str]:
        """Each stream alone, the ways to fuse them, the controls, and the default decoder."""
        is_sound = all(store.recipes[stream].kind == "spectrogram" for stream in store.filled(streams))
        rivals = ("square-cnn", "shaped-cnn") if is_sound else FUSING if len(streams) > 1 else ()
        return "single", *rivals, "bilinear", "linear", "ms-tcn", DEFAULT


@dataclass(frozen=True)
class TrialResult:
    labellings: list[Labelling]  # of the split's test excerpts
    training: Training


@dataclass(frozen=True, eq=False)
class RecordingTrial:
    variant: Variant
    split: Split
    seed: int
    path: Path

    @property
    def config(self) -> StepConfig:
        assert isinstance(self.variant.config, StepConfig)
        return self.variant.config

    def save(self, result: TrialResult | None) -> None:
        """None if its loss turned NaN."""
        tensors = {}
        for number, labelling in enumerate(result.labellings if result else ()):
            tensors[f"bouts.{number}"] = torch.tensor(list(labelling.found.rows()), dtype=torch.float64)
            if labelling.gate is not None:
                tensors[f"gate.{number}"] = torch.from_numpy(labelling.gate)
            if labelling.familiarity is not None:
                tensors[f"familiarity.{number}"] = torch.from_numpy(labelling.familiarity)
        write_tensors(self.path, tensors, result and asdict(result.training))

    def load(self, plan: RecordingPlan) -> TrialResult | None:
        tensors, training = read_tensors(self.path)
        if training is None:
            return None
        labellings = []
        for number, truth in enumerate(plan.excerpts[at].truth for at in self.split.test):
            found = Segmentation.of(map(tuple, tensors[f"bouts.{number}"].tolist()), truth.start_s, truth.end_s)
            further = (tensors.get(f"{name}.{number}") for name in ("gate", "familiarity"))
            labellings.append(Labelling(found, *(None if tensor is None else np.asarray(tensor) for tensor in further)))
        return TrialResult(labellings, Training(**training))


@dataclass(frozen=True)
class TrialWork:
    """A trial as a worker gets it."""

    trial: RecordingTrial
    plan: RecordingPlan  # its recordings have no store, whose open files cannot travel
    store: Path
    entry: StepEntry  # a worker has not seen the decoders that a user's script adds
    device: str

    @classmethod
    def of(cls, trial: RecordingTrial, plan: RecordingPlan, device: str) -> TrialWork:
        store = plan.excerpts[0].recording.store.path
        return cls(trial, _on_store(plan, None), store, DECODERS[trial.config.decoder], device)


def run_trial(work: TrialWork) -> None:
    """Runs on a worker, and writes the trial's file."""
    trial, plan = work.trial, _on_store(work.plan, Store(work.store))
    DECODERS[trial.config.decoder] = work.entry
    scratch, device = trial.path.with_name(f".{trial.path.stem}"), worker_resources(work.device).device
    excerpts, validation = plan.training_set(trial.split, trial.config.members)
    try:
        segmenter, training = fit_segmenter(
            trial.config, plan.task, excerpts, validation, seed=trial.seed, device=device, scratch=scratch
        )
        trial.save(TrialResult([segmenter.label(plan.excerpts[at]) for at in trial.split.test], training))
    except DivergedError:
        trial.save(None)
    shutil.rmtree(scratch, ignore_errors=True)


def _on_store(plan: RecordingPlan, store: Any) -> RecordingPlan:
    excerpts = [replace(e, recording=replace(e.recording, store=store, bouts=())) for e in plan.excerpts]
    return replace(plan, excerpts=excerpts)
