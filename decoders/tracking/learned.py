"""A trained gate as the tracker's cue: each leaf carries its LSTM states."""

import numpy as np
import torch
from torch import Tensor

from msf.decoders.tracking.frames import Frame, States, appearance_score
from msf.decoders.tracking.gates import Gate
from msf.decoders.tracking.settings import TrackerSettings
from msf.pipeline.sequences.boxes import Floats, Integers, centred


class LearnedCue:
    """A row holds appearance's state, then motion's twice: as this frame finds it, and as it leaves it."""

    def __init__(self, gate: Gate, temperature: float, size: tuple[int, int], settings: TrackerSettings) -> None:
        self.gate, self.temperature, self.size, self.settings = gate, temperature, size, settings
        self.found: dict[str, slice] = {}
        self.left: dict[str, slice] = {}
        self.width = 0
        for name, branch in gate.branches.items():
            start, length = self.width, 2 * branch.cells.hidden
            self.width += length * (2 if name == "motion" else 1)
            self.found[name], self.left[name] = slice(start, start + length), slice(self.width - length, self.width)
        self.embedded: dict[str, Tensor] = {}

    def advance(self, states: States, frame: Frame) -> States:
        inputs = {"appearance": frame.features, "motion": centred(frame.xywh) / (self.size * 2)}
        if len(frame.xywh):
            self.embedded = {
                name: self.gate.embed(name, torch.from_numpy(inputs[name]).float()[None]) for name in self.found
            }
        if "motion" in self.found and len(states):
            states[:, self.found["motion"]] = states[:, self.left["motion"]]
            self._step(states, "motion", torch.zeros(1, len(states), self.embedded["motion"].shape[-1]))
        return states

    def scores(self, states: States, leaves: Integers, detections: Integers) -> Floats:
        own = {name: torch.from_numpy(states[leaves, columns])[None, None] for name, columns in self.found.items()}
        logits = self.gate.logits(own, {name: x[:, detections] for name, x in self.embedded.items()})[-1][0]
        log_odds = np.asarray(logits[:, 1] - logits[:, 0], np.float64) / self.temperature
        return log_odds if "motion" in self.found else appearance_score(log_odds, self.settings)

    def extend(self, states: States, leaves: Integers, detections: Integers) -> States:
        own = states[leaves]
        for name in self.found if len(own) else ():
            self._step(own, name, self.embedded[name][:, detections])
        return own

    def start(self, frame: Frame, detections: Integers) -> States:
        return self.extend(np.zeros((1, self.width), np.float32), np.zeros_like(detections), detections)

    def _step(self, states: States, name: str, x: Tensor) -> None:
        before = torch.from_numpy(states[:, self.found[name]])[None, None]
        states[:, self.left[name]] = self.gate.branches[name].step(before, x)[0, 0].numpy()
