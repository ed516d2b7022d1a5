"""A trained gate on disk, and `msf track train`, which makes one."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from msf.decoders.members import Members
from msf.decoders.run import CONFIG_FILE, FORMAT_VERSION, WEIGHTS_FILE, is_finished, unfinished
from msf.decoders.tracking.episodes import Material
from msf.decoders.tracking.fitting import Sides, fit_gates
from msf.decoders.tracking.gates import GATE_SETTINGS, Gate, GateConfig
from msf.pipeline.arguments import split_names
from msf.pipeline.cluster.seat import current_seat
from msf.pipeline.errors import MsfError, check_choice, check_range, first_line, preview
from msf.pipeline.files import PathLike, check_format_version, digest_json, read_json, write_json
from msf.pipeline.messages import count, log, progress
from msf.pipeline.recipes import Recipe
from msf.pipeline.sequences.cached import CachedSequence, stored_sequences
from msf.pipeline.store.store import Store
from msf.pipeline.tensors import read_tensors, write_tensors


@dataclass(frozen=True)
class GateRun:
    path: Path
    gate: Gate
    temperature: float
    recipe: Recipe | None  # of the crops; a motion gate has none
    seen: list[str]  # hashes of the ground truth that it learned from

    @property
    def metrics(self) -> dict[str, Any]:
        return dict(read_json(self.path / "metrics.json"))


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
    from msf.decoders.reports.gates import write_gate_report

    check_range("--seed", seed, 0, 2**32 - 1)
    for name in settings or {}:
        check_choice("setting", name, GATE_SETTINGS)
    given = {name: value for name, value in (("cell", cell), ("epochs", epochs)) if value is not None}
    config = GateConfig.of(**{"cue": cue, **(settings or {}), **given})
    opened, folder, with_crops = Store(store), Path(output), config.cue != "motion"
    chosen = (
        with_crops_only(labelled_sequences(opened, sequences)) if with_crops else labelled_sequences(opened, sequences)
    )
    key = digest_json([asdict(config), seed, inputs_digest(chosen)])
    if is_finished(folder, key) and not overwrite:
        log.info(f"{folder} already holds this gate.")
        return load_gate(folder)
    material = Material(chosen, with_crops=with_crops)
    sides, chosen_device = Sides.of(material), current_seat(device).device
    with unfinished(folder, overwrite=overwrite) as scratch:
        names = [cached.sequence.name for cached in chosen]
        log.info(f"Training the {config.cell} {config.cue} gate on {preview(names)}.")
        with progress("Training", config.epochs, "epochs") as advance:
            (fitted,) = fit_gates(
                material, config, [sides], seed, chosen_device, checkpoint=scratch / key, on_epoch=advance
            )
        (folder / CONFIG_FILE).unlink(missing_ok=True)
        write_json(folder / "metrics.json", metrics := fitted.facts | {"sequences": names})
        write_gate_report(folder, config, metrics)
        write_tensors(folder / WEIGHTS_FILE, fitted.gate.state_dict())
        content = {
            "format_version": FORMAT_VERSION,
            "key": key,
            "gate": asdict(config),
            "seed": seed,
            "dim": fitted.gate.dim,
            "temperature": fitted.temperature,
            "recipe": opened.recipes["detections"].to_dict() if with_crops else None,
            "seen": [cached.boxes("truth").digest() for cached in chosen],
        }
        write_json(folder / CONFIG_FILE, content)
    return load_gate(folder)


def load_gate(path: PathLike) -> GateRun:
    folder = Path(path)
    content = read_json(folder / CONFIG_FILE) if (folder / CONFIG_FILE).is_file() else {}
    if "gate" not in content:
        raise MsfError(f"no trained gate at {path}; make one with `msf track train STORE -o RUN`.")
    try:
        check_format_version(folder, content["format_version"], FORMAT_VERSION)
        gate = Gate(Members([0]), GateConfig(**content["gate"]), content["dim"])
        gate.load_state_dict(read_tensors(folder / WEIGHTS_FILE)[0])
        recipe = content["recipe"] and Recipe.from_dict(content["recipe"])
        return GateRun(folder, gate.eval().requires_grad_(False), content["temperature"], recipe, content["seen"])
    except (KeyError, OSError, RuntimeError, SafetensorError, TypeError) as error:
        raise MsfError(f"{folder} is damaged: {first_line(error)}") from error


def labelled_sequences(store: Store, names: str | Sequence[str] | None) -> list[CachedSequence]:
    stored, wanted = stored_sequences(store), split_names(names)
    if not stored:
        raise MsfError(f"{store.path} has no sequences; add some with `msf track extract`.")
    for name in wanted:
        check_choice("sequence", name, stored)
    chosen = [cached for name, cached in stored.items() if name in wanted or not wanted]
    labelled = [cached for cached in chosen if len(cached.boxes("truth"))]
    if not labelled:
        raise MsfError(f"no sequence in {store.path} has ground truth, which is gt/gt.txt or `--truth FILE`.")
    if len(labelled) < len(chosen):
        log.info(f"Left out {count(len(chosen) - len(labelled), 'sequence')} without ground truth.")
    return labelled


def with_crops_only(sequences: Sequence[CachedSequence]) -> list[CachedSequence]:
    filmed = [cached for cached in sequences if cached.fingerprint and len(cached.sequence.detections)]
    if not filmed:
        raise MsfError("appearance needs sequences with footage, and these have only boxes; try --cue motion.")
    if lacking := [c.sequence.name for c in filmed if not (c.has("detections") and c.has("truth"))]:
        raise MsfError(f"the store lacks some features of {preview(lacking)}; run `msf track extract` again.")
    return filmed


def inputs_digest(sequences: Sequence[CachedSequence]) -> str:
    facts = []
    for cached in sequences:
        sequence, recipe = cached.sequence, cached.store.recipes["detections"] if cached.store else None
        boxes = [own.digest() for own in (sequence.detections, sequence.truth) if own]
        crops = cached.fingerprint and [cached.fingerprint, recipe and recipe.identity()]
        facts.append([sequence.size, sequence.fps, sequence.frames, boxes, crops])
    return digest_json(facts)
