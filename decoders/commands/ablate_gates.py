"""`msf track ablate`: the talk's tables. Each sequence is tracked by a gate that never saw its video."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from msf.decoders.learning.resumable import run_missing_trials
from msf.decoders.tracking.gates.comparison import GateComparison, Outcome, Variant
from msf.decoders.tracking.gates.episodes import Material
from msf.decoders.tracking.gates.fit import Sides, fit_gates
from msf.decoders.tracking.gates.model import CELLS, CUES, GATE_SETTINGS, GateConfig
from msf.decoders.tracking.gates.sequences import inputs_digest, labelled_sequences, with_crops_only
from msf.decoders.tracking.linking import track_cached
from msf.decoders.tracking.metrics import TrackScores, score_tracks
from msf.decoders.tracking.settings import TRACKER_SETTINGS, TrackerSettings
from msf.pipeline.cluster.compute import Compute
from msf.pipeline.cluster.resources import worker_resources
from msf.pipeline.media.boxes import Boxes
from msf.pipeline.sequences.cached import CachedSequence, stored_sequences
from msf.pipeline.store.store import Store
from msf.pipeline.system.arguments import command, split_names
from msf.pipeline.system.errors import MsfError, check_choice, check_seed
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.hashing import digest_json
from msf.pipeline.system.outputs import claim_folder
from msf.pipeline.system.spreadsheets import write_table
from msf.pipeline.system.tensors import read_tensors, write_tensors

TABLES = ("cell", "state", "n_max")
FOLDS, SEEDS = 5, (0, 1, 2)
N_MAX = {"appearance": (10, 20, 40, 80, 160), "motion": (20, 40, 80, 160)}
STATE_FACTORS = {"appearance": (0.25, 0.5, 1), "motion": (1, 2, 4)}


@dataclass(frozen=True)
class GateAblation:
    """A job with `shard` only does its share of the cells, and has no comparison."""

    path: Path
    trained: int
    comparison: GateComparison | None = None


@dataclass(frozen=True)
class Cell:
    """One variant with one seed, on all folds."""

    variant: Variant
    seed: int
    store: Path
    names: tuple[str, ...]
    path: Path
    device: str
    ablation: str  # tells a worker when what it has loaded is from another command


@command
def ablate_gates(
    store: PathLike,
    output: PathLike,
    *,
    cue: str | Sequence[str] | None = None,
    tables: str | Sequence[str] | None = None,
    sequences: str | Sequence[str] | None = None,
    seed: int | Sequence[int] | None = None,
    epochs: int | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: PathLike | None = None,
    shard: str | None = None,
) -> GateAblation:
    """Vary each of `tables` in turn, for each cue. `settings` are those of the gates and of the tracker."""
    from msf.decoders.reports.gates import write_gate_ablation_report

    compute = Compute(device=device, workers=workers, scheduler=scheduler, cluster=cluster, shard=shard)
    seeds = [seed] if isinstance(seed, int) else list(dict.fromkeys(seed or SEEDS))
    for number in seeds:
        check_seed(number)
    opened, folder = Store(store), Path(output).absolute()
    every = labelled_sequences(opened, sequences)
    cues = split_names(cue) or (CUES if len(set(folds_of([c for c in every if c.fingerprint]))) > 1 else ["motion"])
    given = {**(settings or {}), **({} if epochs is None else {"epochs": epochs})}
    variants = _variants(cues, split_names(tables) or TABLES, given)
    main = _variants(cues, ["cell"], given)
    used = {own: every if own == "motion" else with_crops_only(every) for own in {v.family for v in variants}}
    if any(len(set(folds_of(own))) < 2 for own in used.values()):
        raise MsfError("an ablation needs two or more different sequences: one to train on, and one to score.")
    claim_folder(folder, "gates", overwrite=overwrite)

    token, inputs = uuid.uuid4().hex, {family: inputs_digest(own) for family, own in used.items()}
    cells = []
    for variant in variants:
        names = tuple(cached.sequence.name for cached in used[variant.family])
        # By default only the comparison of cells gets several seeds; the other tables would take too long.
        is_repeated = seed not in (None, []) or variant in main
        for number in [0] if not variant.gate else seeds if is_repeated else seeds[:1]:
            name = digest_json([asdict(variant), number, inputs[variant.family]])
            cells.append(
                Cell(variant, number, opened.path, names, folder / "gates" / f"{name}.safetensors", device, token)
            )
    longest_first = sorted(cells, key=lambda c: (c.variant.family, -(c.variant.gate.n_max if c.variant.gate else 0)))
    packs = [[cell] for cell in longest_first]
    trained = run_missing_trials(packs, lambda pack: pack[0], run_cell, compute, needs=[folder, opened.path])
    if shard is not None:
        return GateAblation(folder, trained)
    comparison = GateComparison([outcome for cell in cells for outcome in _load(cell)])
    rows = comparison.result_rows()
    write_table(folder / "results.csv", list(rows[0]), rows)
    write_gate_ablation_report(folder, comparison)
    return GateAblation(folder, trained, comparison)


def _variants(cues: Sequence[str], tables: Sequence[str], settings: Mapping[str, Any]) -> list[Variant]:
    for kind, names, known in (
        ("cue", cues, CUES),
        ("table", tables, TABLES),
        ("setting", settings, GATE_SETTINGS[1:] + TRACKER_SETTINGS),
    ):
        for name in names:
            check_choice(kind, name, known)
    tracker = TrackerSettings(**{name: value for name, value in settings.items() if name in TRACKER_SETTINGS})
    blind, variants = replace(tracker, appearance=False), []
    for cue in cues:
        base = GateConfig.of(cue, **{name: value for name, value in settings.items() if name in GATE_SETTINGS})
        configs = [base]
        if cue != "joint":
            states = [round(base.state * factor) for factor in STATE_FACTORS[cue]]
            values: dict[str, Sequence[Any]] = {"cell": CELLS, "state": states, "n_max": N_MAX[cue]}
            configs += [replace(base, **{table: value}) for table in tables for value in values[table]]
        family = "motion" if cue == "motion" else "appearance"
        variants += [Variant(family, config, blind) for config in configs]
        variants += [Variant(family, None, own) for own in ([blind] if cue == "motion" else [tracker, blind])]
    return list(dict.fromkeys(variants))


def folds_of(sequences: Sequence[CachedSequence]) -> list[int]:
    """Sequences with the same footage or ground truth share a fold: MOT17 has each video three times."""
    groups: dict[str | None, int] = {}
    folds: list[int] = []
    for cached in sequences:
        marks = [mark for mark in (cached.fingerprint, cached.boxes("truth").digest()) if mark]
        folds.append(next((groups[mark] for mark in marks if mark in groups), len(set(groups.values()))))
        groups |= dict.fromkeys(marks, folds[-1])
    return [fold % FOLDS for fold in folds]


def run_cell(cell: Cell) -> None:
    """Runs on a worker, and writes the cell's file."""
    variant, device = cell.variant, worker_resources(cell.device).device
    sequences, material = _loaded(cell.store, cell.names, variant.family, cell.ablation)
    folds, fitted = np.array(folds_of(sequences)), []
    if variant.gate:
        sides = [Sides.of(material, np.flatnonzero(folds == fold).tolist()) for fold in range(folds.max() + 1)]
        fitted = fit_gates(material, variant.gate, sides, cell.seed, device)
    tensors: dict[str, torch.Tensor] = {}
    facts = []
    for at, (cached, fold) in enumerate(zip(sequences, folds.tolist(), strict=True)):
        own = fitted[fold] if fitted else None
        tracks = track_cached(cached, variant.tracker, own.gate if own else None, own.temperature if own else 1)
        scores = score_tracks(tracks, cached.sequence.truth or Boxes.of([]))
        tensors |= {f"{at}.{name}": torch.from_numpy(values) for name, values in vars(scores).items()}
        facts.append({"fold": fold, **{name: own.facts[name] if own else None for name in ("accuracy", "parameters")}})
    write_tensors(cell.path, tensors, facts)


@lru_cache(maxsize=1)
def _loaded(store: Path, names: tuple[str, ...], family: str, ablation: str) -> tuple[list[CachedSequence], Material]:
    stored = stored_sequences(Store(store))
    sequences = [stored[name] for name in names]
    return sequences, Material(sequences, with_crops=family == "appearance")


def _load(cell: Cell) -> list[Outcome]:
    tensors, facts = read_tensors(cell.path)
    scores = [
        TrackScores(**{key.partition(".")[2]: t.numpy() for key, t in tensors.items() if key.startswith(f"{at}.")})
        for at in range(len(facts))
    ]
    return [
        Outcome(cell.variant, cell.seed, name, own, **known)
        for name, own, known in zip(cell.names, scores, facts, strict=True)
    ]
