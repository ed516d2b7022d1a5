"""`msf track ablate`: the talk's tables. Each sequence is tracked by a gate that never saw its video."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from msf.decoders.learning.resumable import run_missing_trials
from msf.decoders.runs.notebook import ShowsReport
from msf.decoders.tracking.gates.comparison import GateComparison
from msf.decoders.tracking.gates.model import CUES
from msf.decoders.tracking.gates.sequences import inputs_digest, labelled_sequences, with_crops_only
from msf.decoders.tracking.gates.trials import (
    TABLES,
    GateTrial,
    folds_of,
    gate_variants,
    load_trial,
    run_trial,
)
from msf.pipeline.cluster.compute import Compute
from msf.pipeline.store.store import Store
from msf.pipeline.system.arguments import command, split_names
from msf.pipeline.system.errors import MsfError, check_seed
from msf.pipeline.system.files import PathLike, read_json, write_json
from msf.pipeline.system.hashing import digest_json
from msf.pipeline.system.log import log, warnings_so_far
from msf.pipeline.system.outputs import claim_folder, sole_writer
from msf.pipeline.system.spreadsheets import write_table

SEEDS = (0, 1, 2)
DATA_FILE = ".data.json"  # a hash of the sequences that results.csv is about


@dataclass(frozen=True)
class GateAblation(ShowsReport):
    """A job with `shard` only does its share of the trials, and has no comparison."""

    path: Path
    trained: int
    comparison: GateComparison | None = None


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
    variants = gate_variants(cues, split_names(tables) or TABLES, given)
    main = gate_variants(cues, ["cell"], given)
    used = {name: every if name == "motion" else with_crops_only(every) for name in {v.family for v in variants}}
    if any(len(set(folds_of(chosen))) < 2 for chosen in used.values()):
        raise MsfError("an ablation needs two or more different sequences: one to train on, and one to score.")

    token, inputs = uuid.uuid4().hex, {family: inputs_digest(chosen) for family, chosen in used.items()}
    trials = []
    for variant in variants:
        names = tuple(cached.sequence.name for cached in used[variant.family])
        # By default only the comparison of cells gets several seeds; the other tables would take too long.
        is_repeated = seed not in (None, []) or variant in main
        for number in [0] if not variant.gate else seeds if is_repeated else seeds[:1]:
            name = digest_json([asdict(variant), number, inputs[variant.family]])
            trials.append(
                GateTrial(variant, number, opened.path, names, folder / "gates" / f"{name}.safetensors", device, token)
            )
    data = inputs_digest(every)
    claim_folder(
        folder, "gates", overwrite=overwrite, inputs=[store], of_other_data=_has_other_results(folder, data, trials)
    )
    longest_first = sorted(trials, key=lambda trial: (trial.variant.family, -getattr(trial.variant.gate, "n_max", 0)))
    packs = [[trial] for trial in longest_first]
    trained = run_missing_trials(packs, lambda pack: pack[0], run_trial, compute, needs=[folder, opened.path])
    if shard is not None:
        return GateAblation(folder, trained)
    comparison = GateComparison([result for trial in trials for result in load_trial(trial)])
    rows = comparison.result_rows()
    for family in used:
        if reason := comparison.bootstrap(comparison.family(family)[0]).why_no_interval:
            log.warning(reason)
    with sole_writer(folder):
        write_json(folder / DATA_FILE, data)
        write_table(folder / "results.csv", list(rows[0]), rows)
        write_gate_ablation_report(folder, comparison, warnings_so_far())
    return GateAblation(folder, trained, comparison)


def _has_other_results(folder: Path, data: str, trials: Sequence[GateTrial]) -> bool:
    if (folder / DATA_FILE).exists():
        return bool(read_json(folder / DATA_FILE) != data)
    # A trial's name depends on its data.
    return (folder / "results.csv").exists() and not any(trial.path.exists() for trial in trials)
