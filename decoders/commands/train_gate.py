"""`msf track train`: one gate, on a store's ground truth."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from msf.decoders.reports.gates import write_gate_report
from msf.decoders.runs.folder import CONFIG_FILE, is_finished, save_model, unfinished
from msf.decoders.tracking.gates.episodes import TruthTable
from msf.decoders.tracking.gates.fit import GateSplit, fit_gates
from msf.decoders.tracking.gates.model import GATE_SETTINGS, GateConfig
from msf.decoders.tracking.gates.run import GateRun, load_gate
from msf.decoders.tracking.gates.sequences import content_hashes, inputs_digest, labelled_sequences, with_crops_only
from msf.pipeline.cluster.resources import worker_resources
from msf.pipeline.store.store import Store
from msf.pipeline.system.arguments import command
from msf.pipeline.system.devices import announce_training
from msf.pipeline.system.errors import check_choice, check_seed, preview
from msf.pipeline.system.files import PathLike, write_json
from msf.pipeline.system.hashing import digest_json
from msf.pipeline.system.log import count, log, progress, warnings_so_far

FEW_IDENTITIES = 10


@command
def train_gate(
    store: PathLike,
    output: PathLike,
    *,
    cue: str = "appearance",
    cell: str | None = None,
    sequences: str | Sequence[str] | None = None,
    seed: int = 0,
    epochs: int | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> GateRun:
    """Train on the store's sequences that have ground truth, and test on identities that were set aside."""
    check_seed(seed)
    for name in settings or {}:
        check_choice("setting", name, GATE_SETTINGS)
    given = {name: value for name, value in (("cell", cell), ("epochs", epochs)) if value is not None}
    config = GateConfig.of(**{"cue": cue, **(settings or {}), **given})
    opened, folder, with_crops = Store(store), Path(output), config.cue != "motion"
    chosen = labelled_sequences(opened, sequences)
    chosen = with_crops_only(chosen) if with_crops else chosen
    key = digest_json([asdict(config), seed, inputs_digest(chosen)])
    if is_finished(folder, key) and not overwrite:
        log.info(f"{folder} already holds this gate.")
        return load_gate(folder)
    truth_table = TruthTable(chosen, with_crops=with_crops)
    split, chosen_device = GateSplit.of(truth_table), worker_resources(device).device
    with unfinished(folder, overwrite=overwrite, key=key, inputs=[store]) as scratch:
        names = [cached.sequence.name for cached in chosen]
        announce_training(chosen_device)
        log.info(f"Training the {config.cell} {config.cue} gate on {preview(names)}.")
        with progress("Training", config.epochs, "epochs") as advance:
            (fitted,) = fit_gates(
                truth_table, config, [split], seed, chosen_device, checkpoint=scratch / key, on_epoch=advance
            )
        if (held_out := fitted.metrics["test_identities"]) < FEW_IDENTITIES:
            log.warning(f"the accuracy rests on {count(held_out, 'true track')}, and may not hold elsewhere.")
        (folder / CONFIG_FILE).unlink(missing_ok=True)
        write_json(
            folder / "metrics.json", metrics := fitted.metrics | {"sequences": names, "warnings": warnings_so_far()}
        )
        description = {
            "key": key,
            "gate": asdict(config),
            "seed": seed,
            "dim": fitted.gate.dim,
            "temperature": fitted.temperature,
            "recipe": opened.recipes["detections"].to_dict() if with_crops else None,
            "seen": [digest for cached in chosen for digest in content_hashes(cached)],
        }
        save_model(folder, fitted.gate, description)
        write_gate_report(folder, config, metrics)
    return load_gate(folder)
