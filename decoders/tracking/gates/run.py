"""A trained gate on disk."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from msf.decoders.members import Members
from msf.decoders.runs.run import CONFIG_FILE, FORMAT_VERSION, WEIGHTS_FILE
from msf.decoders.tracking.gates.model import Gate, GateConfig
from msf.pipeline.recipes import Recipe
from msf.pipeline.system.errors import MsfError, first_line
from msf.pipeline.system.files import PathLike, check_format_version, read_json
from msf.pipeline.system.tensors import read_tensors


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
