"""The trials of a tracking ablation: which there are, and how one is run, saved and loaded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from msf.decoders.splits.groups import joined_by
from msf.decoders.tracking.gates.comparison import GateVariant, SequenceResult
from msf.decoders.tracking.gates.cue import LearnedCue
from msf.decoders.tracking.gates.episodes import TruthTable
from msf.decoders.tracking.gates.fit import GateSplit, fit_gates
from msf.decoders.tracking.gates.model import CELLS, CUES, GATE_SETTINGS, GateConfig
from msf.decoders.tracking.linking import track_cached
from msf.decoders.tracking.metrics import TrackScores, score_tracks
from msf.decoders.tracking.settings import TRACKER_SETTINGS, TrackerSettings
from msf.pipeline.cluster.resources import worker_resources
from msf.pipeline.media.boxes import Boxes
from msf.pipeline.sequences.cached import CachedSequence, stored_sequences
from msf.pipeline.store.store import Store
from msf.pipeline.system.errors import check_choice
from msf.pipeline.system.tensors import read_tensors, write_tensors

FOLDS = 5
TABLES = ("cell", "state", "n_max")
N_MAX = {"appearance": (10, 20, 40, 80, 160), "motion": (20, 40, 80, 160)}
STATE_FACTORS = {"appearance": (0.25, 0.5, 1), "motion": (1, 2, 4)}


@dataclass(frozen=True)
class GateTrial:
    """One variant with one seed, on all folds."""

    variant: GateVariant
    seed: int
    store: Path
    names: tuple[str, ...]
    path: Path
    device: str
    ablation: str  # tells a worker when what it has loaded is from another command


def gate_variants(cues: Sequence[str], tables: Sequence[str], settings: Mapping[str, Any]) -> list[GateVariant]:
    for kind, names, known in (
        ("cue", cues, CUES),
        ("table", tables, TABLES),
        ("setting", settings, GATE_SETTINGS[1:] + TRACKER_SETTINGS),
    ):
        for name in names:
            check_choice(kind, name, known)
    tracker = TrackerSettings(**{name: value for name, value in settings.items() if name in TRACKER_SETTINGS})
    without_appearance, variants = replace(tracker, appearance=False), []
    for cue in cues:
        base = GateConfig.of(cue, **{name: value for name, value in settings.items() if name in GATE_SETTINGS})
        configs = [base]
        if cue != "joint":
            states = [round(base.state * factor) for factor in STATE_FACTORS[cue]]
            values: dict[str, Sequence[Any]] = {"cell": CELLS, "state": states, "n_max": N_MAX[cue]}
            configs += [replace(base, **{table: value}) for table in tables for value in values[table]]
        family = "motion" if cue == "motion" else "appearance"
        variants += [GateVariant(family, config, without_appearance) for config in configs]
        variants += [
            GateVariant(family, None, control)
            for control in ([without_appearance] if cue == "motion" else [tracker, without_appearance])
        ]
    return list(dict.fromkeys(variants))


def folds_of(sequences: Sequence[CachedSequence]) -> list[int]:
    """Sequences with the same footage or ground truth share a fold: MOT17 has each video three times."""
    footage, truths = [c.fingerprint or None for c in sequences], [c.boxes("truth").digest() for c in sequences]
    return [group % FOLDS for group in joined_by(footage, truths).tolist()]


def run_trial(trial: GateTrial) -> None:
    """Runs on a worker, and writes the trial's file."""
    variant, device = trial.variant, worker_resources(trial.device).device
    sequences, truth_table = _loaded(trial.store, trial.names, variant.family, trial.ablation)
    folds, fitted = np.array(folds_of(sequences)), []
    if variant.gate:
        splits = [GateSplit.of(truth_table, np.flatnonzero(folds == fold).tolist()) for fold in range(folds.max() + 1)]
        fitted = fit_gates(truth_table, variant.gate, splits, trial.seed, device)
    tensors: dict[str, torch.Tensor] = {}
    facts = []
    for at, (cached, fold) in enumerate(zip(sequences, folds.tolist(), strict=True)):
        trained = fitted[fold] if fitted else None
        cue = LearnedCue(trained.gate, trained.temperature, cached.sequence.size, variant.tracker) if trained else None
        tracks = track_cached(cached, variant.tracker, cue)
        scores = score_tracks(tracks, cached.sequence.truth or Boxes.of([]))
        tensors |= {f"{at}.{name}": torch.from_numpy(values) for name, values in vars(scores).items()}
        facts.append(
            {"fold": fold, **{name: trained.metrics[name] if trained else None for name in ("accuracy", "parameters")}}
        )
    write_tensors(trial.path, tensors, facts)


@lru_cache(maxsize=1)
def _loaded(store: Path, names: tuple[str, ...], family: str, ablation: str) -> tuple[list[CachedSequence], TruthTable]:
    stored = stored_sequences(Store(store))
    sequences = [stored[name] for name in names]
    return sequences, TruthTable(sequences, with_crops=family == "appearance")


def load_trial(trial: GateTrial) -> list[SequenceResult]:
    tensors, facts = read_tensors(trial.path)
    scores = [
        TrackScores(**{key.partition(".")[2]: t.numpy() for key, t in tensors.items() if key.startswith(f"{at}.")})
        for at in range(len(facts))
    ]
    return [
        SequenceResult(trial.variant, trial.seed, name, sequence_scores, **known)
        for name, sequence_scores, known in zip(trial.names, scores, facts, strict=True)
    ]
