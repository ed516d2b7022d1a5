"""A trained gate as the tracker's cue: each leaf carries its LSTM states."""

import numpy as np
import torch
from torch import Tensor

from msf.decoders.tracking.frames import FrameDetections, States, appearance_score
from msf.decoders.tracking.gates.model import TrackGate
from msf.decoders.tracking.settings import TrackerSettings
from msf.pipeline.media.boxes import Floats, Integers, centred

LAST_BOX = slice(0, 4)
MAX_EMPTY_STEPS = 160  # the longest episode that the ablation trains on


class LearnedCue:
    """A leaf's row holds its last box, the appearance state, and the motion state before and after this frame."""

    def __init__(self, gate: TrackGate, temperature: float, size: tuple[int, int], settings: TrackerSettings) -> None:
        self.gate, self.temperature, self.size, self.settings = gate, temperature, size, settings
        self.replaces = tuple(gate.branches)
        self.before: dict[str, slice] = {}
        self.after: dict[str, slice] = {}
        self.width = LAST_BOX.stop
        for name, branch in gate.branches.items():
            start, length = self.width, 2 * branch.cells.hidden
            self.width += length * (2 if name == "motion" else 1)
            self.before[name], self.after[name] = slice(start, start + length), slice(self.width - length, self.width)
        self.boxes, self.crops = np.empty((0, 4), np.float32), torch.empty(0)

    def advance(self, states: States, frame: FrameDetections) -> States:
        self.boxes = (centred(frame.xywh) / (self.size * 2)).astype(np.float32)
        if "appearance" in self.before and len(self.boxes):
            self.crops = self.gate.embed("appearance", torch.from_numpy(frame.features)[None])
        if "motion" in self.before and len(states):
            nothing = torch.zeros(1, len(states), self.gate.branches["motion"].project.bias.shape[-1])
            for _ in range(min(frame.elapsed, MAX_EMPTY_STEPS)):
                states[:, self.before["motion"]] = states[:, self.after["motion"]]
                self._step(states, "motion", nothing)
        return states

    def scores(self, states: States, leaves: Integers, detections: Integers) -> Floats:
        memories = {
            name: torch.from_numpy(states[leaves, columns])[None, None] for name, columns in self.before.items()
        }
        logits = self.gate.logits(memories, self._embedded(states[leaves, LAST_BOX], detections))[-1][0]
        log_odds = np.asarray(logits[:, 1] - logits[:, 0], np.float64) / self.temperature
        return log_odds if "motion" in self.before else appearance_score(log_odds, self.settings)

    def extend(self, states: States, leaves: Integers, detections: Integers) -> States:
        if len(children := states[leaves]):
            for name, x in self._embedded(children[:, LAST_BOX], detections).items():
                self._step(children, name, x)
            children[:, LAST_BOX] = self.boxes[detections]
        return children

    def start(self, frame: FrameDetections, detections: Integers) -> States:
        states = np.zeros((len(detections), self.width), np.float32)
        states[:, LAST_BOX] = self.boxes[detections]
        return self.extend(states, np.arange(len(detections)), detections)

    def _embedded(self, last_boxes: States, detections: Integers) -> dict[str, Tensor]:
        boxes = torch.from_numpy(np.hstack([self.boxes[detections], last_boxes]))[None]
        return {
            name: self.gate.embed(name, boxes) if name == "motion" else self.crops[:, detections]
            for name in self.before
        }

    def _step(self, states: States, name: str, x: Tensor) -> None:
        before = torch.from_numpy(states[:, self.before[name]])[None, None]
        states[:, self.after[name]] = self.gate.branches[name].step(before, x)[0, 0].numpy()
