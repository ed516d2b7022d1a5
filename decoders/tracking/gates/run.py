"""A trained gate on disk."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msf.decoders.members import Members
from msf.decoders.runs.folder import loading_model, read_description, read_metrics
from msf.decoders.runs.notebook import ShowsReport
from msf.decoders.tracking.gates.cue import LearnedCue
from msf.decoders.tracking.gates.model import GateConfig, TrackGate
from msf.decoders.tracking.gates.sequences import content_hashes
from msf.decoders.tracking.settings import TrackerSettings
from msf.pipeline.recipes import Recipe
from msf.pipeline.sequences.cached import CachedSequence
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.files import PathLike


@dataclass(frozen=True)
class GateRun(ShowsReport):
    path: Path
    gate: TrackGate
    temperature: float
    recipe: Recipe | None  # of the crops; a motion gate has none
    trained_on: list[str]  # hashes of the sequences' ground truth and footage

    @property
    def metrics(self) -> dict[str, Any]:
        return read_metrics(self.path)

    def has_trained_on(self, cached: CachedSequence) -> bool:
        return any(digest in self.trained_on for digest in content_hashes(cached))

    def cue(self, size: tuple[int, int], settings: TrackerSettings) -> LearnedCue:
        return LearnedCue(self.gate, self.temperature, size, settings)


def load_gate(path: PathLike) -> GateRun:
    folder = Path(path)
    content = read_description(folder)
    if "gate" not in content:
        raise MsfError(f"no trained gate at {path}; make one with `msf track train STORE -o RUN`.")
    with loading_model(folder, content) as state:
        gate = TrackGate(Members([0]), GateConfig(**content["gate"]), content["dim"])
        gate.load_state_dict(state)
        recipe = content["recipe"] and Recipe.from_dict(content["recipe"])
        return GateRun(folder, gate.eval().requires_grad_(False), content["temperature"], recipe, content["seen"])
