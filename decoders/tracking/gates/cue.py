"""A trained gate as the tracker's cue: each leaf carries its LSTM states."""

import numpy as np
import torch
from torch import Tensor

from msf.decoders.tracking.frames import Frame, States, appearance_score
from msf.decoders.tracking.gates.model import Gate
from msf.decoders.tracking.settings import TrackerSettings
from msf.pipeline.media.boxes import Floats, Integers, centred

LAST_BOX = slice(0, 4)


class LearnedCue:
    """A row holds the last box, appearance's state, and motion's twice: as this frame finds it, and as it leaves it."""

    def __init__(self, gate: Gate, temperature: float, size: tuple[int, int], settings: TrackerSettings) -> None:
        self.gate, self.temperature, self.size, self.settings = gate, temperature, size, settings
        self.found: dict[str, slice] = {}
        self.left: dict[str, slice] = {}
        self.width = LAST_BOX.stop
        for name, branch in gate.branches.items():
            start, length = self.width, 2 * branch.cells.hidden
            self.width += length * (2 if name == "motion" else 1)
            self.found[name], self.left[name] = slice(start, start + length), slice(self.width - length, self.width)
        self.boxes, self.crops = np.empty((0, 4), np.float32), torch.empty(0)

    def advance(self, states: States, frame: Frame) -> States:
        self.boxes = (centred(frame.xywh) / (self.size * 2)).astype(np.float32)
        if "appearance" in self.found and len(self.boxes):
            self.crops = self.gate.embed("appearance", torch.from_numpy(frame.features)[None])
        if "motion" in self.found and len(states):
            states[:, self.found["motion"]] = states[:, self.left["motion"]]
            self._step(
                states, "motion", torch.zeros(1, len(states), self.gate.branches["motion"].project.bias.shape[-1])
            )
        return states

    def scores(self, states: States, leaves: Integers, detections: Integers) -> Floats:
        own = {name: torch.from_numpy(states[leaves, columns])[None, None] for name, columns in self.found.items()}
        logits = self.gate.logits(own, self._embedded(states[leaves, LAST_BOX], detections))[-1][0]
        log_odds = np.asarray(logits[:, 1] - logits[:, 0], np.float64) / self.temperature
        return log_odds if "motion" in self.found else appearance_score(log_odds, self.settings)

    def extend(self, states: States, leaves: Integers, detections: Integers) -> States:
        if len(own := states[leaves]):
            for name, x in self._embedded(own[:, LAST_BOX], detections).items():
                self._step(own, name, x)
            own[:, LAST_BOX] = self.boxes[detections]
        return own

    def start(self, frame: Frame, detections: Integers) -> States:
        states = np.zeros((len(detections), self.width), np.float32)
        states[:, LAST_BOX] = self.boxes[detections]
        return self.extend(states, np.arange(len(detections)), detections)

    def _embedded(self, last_boxes: States, detections: Integers) -> dict[str, Tensor]:
        boxes = torch.from_numpy(np.hstack([self.boxes[detections], last_boxes]))[None]
        return {
            name: self.gate.embed(name, boxes) if name == "motion" else self.crops[:, detections] for name in self.found
        }

    def _step(self, states: States, name: str, x: Tensor) -> None:
        before = torch.from_numpy(states[:, self.found[name]])[None, None]
        states[:, self.left[name]] = self.gate.branches[name].step(before, x)[0, 0].numpy()
