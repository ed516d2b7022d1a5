"""The recordings of a store, held in memory as a short row for each step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from msf.decoders.data.alignment import resample
from msf.decoders.labelling.holdout import TEST, TRAIN, Holdout, Label
from msf.decoders.labelling.peaks import Hit, best_stretches, match_in_time, running_mean
from msf.decoders.labelling.words import Embeddings, require_word_streams, word_streams
from msf.decoders.scaling import unit
from msf.decoders.scores.metrics import Floats, Positions
from msf.decoders.segmentation.catalogue import NETWORK_RATE_HZ, configure
from msf.decoders.segmentation.excerpts import Excerpt
from msf.decoders.segmentation.groups import group_excerpts
from msf.decoders.segmentation.inputs import BLOCK_STEPS, Inputs, blocks, steps_of
from msf.pipeline.media.chunks import step_times_s, steps_before
from msf.pipeline.recordings.stored import StoredRecording, stored_recordings
from msf.pipeline.store.store import Store
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.log import progress

COMPONENTS = 40  # of each stream of pictures
WORD_RATE_HZ = 1.0  # of the moments that are compared with words
WINDOW_STEPS, WINDOW_LIMITS_S = 128, (5, 20)
ASKED_AT_ONCE = 10


@dataclass(frozen=True)
class Windows:
    """The recordings cut into the stretches that a person is asked to score."""

    recordings: Positions
    starts_s: Floats
    ends_s: Floats

    def span(self, window: int) -> tuple[int, float, float]:
        return int(self.recordings[window]), float(self.starts_s[window]), float(self.ends_s[window])

    def overlapping(self, recording: int, start_s: float, end_s: float) -> Positions:
        first, stop = np.searchsorted(self.recordings, [recording, recording + 1])
        return first + np.flatnonzero((self.starts_s[first:stop] < end_s) & (self.ends_s[first:stop] > start_s))


class MomentPool:
    """A recording is named by its position in `recordings`. Features are read when first needed, and then kept."""

    def __init__(self, store: Store, streams: Sequence[str] = ()) -> None:
        config = configure(store, "linear", streams, {"components": COMPONENTS})
        self.store, self.streams = store, config.streams
        self.recordings = [
            recording
            for recording in stored_recordings(store, quiet=True)
            if any(recording.stream(name).steps for name in self.streams)
        ]
        if not self.recordings:
            raise MsfError(f"{store.path} has no finished recording with {' or '.join(self.streams)}.")
        store.refuse_damaged(self.streams)
        self.positions = {recording.id: position for position, recording in enumerate(self.recordings)}
        indexes = [store.index(name) for name in self.streams]
        self._inputs = Inputs(config, [index.recipe for index in indexes], [index.dim for index in indexes])
        self._merged = max(1, round(self._inputs.rate_hz / NETWORK_RATE_HZ))
        self.rate_hz = self._inputs.rate_hz / self._merged

    @property
    def knows_words(self) -> bool:
        return bool(word_streams(self.store, self.streams))

    @cached_property
    def rows(self) -> list[Tensor]:
        """For each recording (steps, width), with a deviation of about 1."""
        excerpts, rows = [Excerpt.whole(recording) for recording in self.recordings], []
        self._inputs.fit(excerpts)
        with progress("Reading", sum(round(each.duration_s) for each in self.recordings), "seconds") as advance:
            for excerpt in excerpts:
                steps = steps_of(excerpt, self._inputs.rate_hz)
                rows.append(torch.empty(-(-len(steps) // self._merged), sum(self._inputs.widths)))
                for block, part in zip(
                    blocks(steps, BLOCK_STEPS * self._merged), rows[-1].split(BLOCK_STEPS), strict=True
                ):
                    values = self._inputs.read(excerpt, block)[:, :-1]
                    part[:] = F.avg_pool1d(values.T, self._merged, ceil_mode=True).T if self._merged > 1 else values
                    advance(round(len(part) / self.rate_hz))
        return rows

    @cached_property
    def means(self) -> list[Tensor]:
        return [rows.mean(0) for rows in self.rows]

    @cached_property
    def lengths(self) -> list[Tensor]:
        return [torch.linalg.vector_norm(rows, dim=1).clamp(min=1e-6) for rows in self.rows]

    @cached_property
    def embeddings(self) -> Embeddings:
        """A row for each moment of each recording; `by_recording` parts them."""
        by_tower = []
        for name, tower in require_word_streams(self.store, self.streams).items():
            rows = np.zeros((sum(self._moments), tower.dim), np.float32)
            for recording, part in zip(self.recordings, self.by_recording(rows), strict=True):
                stream = recording.stream(name)
                for block in blocks(range(len(part) if stream.steps else 0), 256):
                    features = stream.read(block.start / WORD_RATE_HZ, block.stop / WORD_RATE_HZ)
                    edges_s = np.arange(block.start, block.stop + 1) / WORD_RATE_HZ
                    values = torch.from_numpy(features.values[:, : tower.dim]).float()
                    means = resample(values, features.times_s, step_times_s(block, WORD_RATE_HZ), edges_s)
                    part[block.start : block.stop] = unit(means.numpy())
            by_tower.append((tower, rows))
        return Embeddings(by_tower)

    def by_recording(self, moments: Floats) -> list[Floats]:
        return np.split(moments, np.cumsum(self._moments)[:-1])

    @cached_property
    def _moments(self) -> list[int]:
        return [max(1, steps_before(recording.duration_s, WORD_RATE_HZ)) for recording in self.recordings]

    @cached_property
    def groups(self) -> Positions:
        return group_excerpts([Excerpt.whole(recording) for recording in self.recordings])

    @cached_property
    def windows(self) -> Windows:
        length_s = float(np.clip(WINDOW_STEPS / self.rate_hz, *WINDOW_LIMITS_S))
        edges_s = [
            np.linspace(0, each.duration_s, max(1, round(each.duration_s / length_s)) + 1).round(3)
            for each in self.recordings
        ]
        recordings = np.repeat(np.arange(len(edges_s)), [len(edges) - 1 for edges in edges_s])
        return Windows(recordings, np.concatenate([e[:-1] for e in edges_s]), np.concatenate([e[1:] for e in edges_s]))

    @cached_property
    def window_vectors(self) -> Floats:
        """(windows, dim), of about unit length: the mean and the spread of each window's rows."""
        spans = map(self.windows.span, range(len(self.windows.recordings)))
        parts = (self.rows[span[0]][self.steps(*span)] for span in spans)
        vectors = torch.stack(
            [torch.cat([part.mean(0), (part - part.mean(0)).square().mean(0).sqrt()]) for part in parts]
        )
        vectors -= vectors.mean(0)
        return (vectors / vectors.square().sum(1).mean().sqrt().clamp(min=1e-6)).numpy()

    @cached_property
    def holdout(self) -> Holdout:
        """Of the windows."""
        of_window = self.windows.recordings
        keys = [f"{self.recordings[at].clip.key}@{s}" for at, s in zip(of_window, self.windows.starts_s, strict=True)]
        is_test = np.array([recording.split == TEST for recording in self.recordings])
        return Holdout(keys, self.groups[of_window], is_test[of_window])

    def window_labels(self, recordings: Sequence[StoredRecording]) -> dict[int, Label]:
        """The windows that have scored time, each with the split of its file."""
        return {
            window: Label((), recording.split or TRAIN)
            for recording in recordings
            if recording.id in self.positions
            for span in recording.scored
            for window in self.windows.overlapping(self.positions[recording.id], *span).tolist()
        }

    def split_for(self, recording: int, start_s: float, end_s: float, recordings: Sequence[StoredRecording]) -> str:
        """The split that a file gets when this stretch of it is scored: `test`, if it was asked for at random."""
        labels = self.window_labels(recordings)
        queue = self.holdout.queue(labels)
        is_scored, same_group = (
            np.isin(queue, list(labels)),
            self.groups[self.windows.recordings[queue]] == self.groups[recording],
        )
        is_asked = np.isin(self.windows.overlapping(recording, start_s, end_s), queue[~is_scored][:ASKED_AT_ONCE]).any()
        has_training = any(label.split != TEST for label in labels.values())
        return TEST if (is_scored & same_group).any() or (is_asked and has_training) else TRAIN

    def steps(self, recording: int, start_s: float, end_s: float) -> slice:
        """Those that overlap the stretch; at least one."""
        first = min(int(start_s * self.rate_hz), len(self.rows[recording]) - 1)
        return slice(first, max(first + 1, steps_before(end_s, self.rate_hz)))

    def search(self, text: str, number: int) -> list[Hit]:
        """The stretches that match the words best, none of which overlap."""
        scores = [running_mean(part, 1) for part in self.by_recording(self.embeddings.match(text))]
        return self._within_files(best_stretches(scores, WORD_RATE_HZ, number))

    def search_like(self, recording: int, start_s: float, end_s: float, number: int) -> list[Hit]:
        """The stretches that go most like this one, itself included."""
        return self.search_rows(self.rows[recording][self.steps(recording, start_s, end_s)], number)

    def search_rows(self, example: Tensor, number: int) -> list[Hit]:
        scores = [match_in_time(rows, lengths, example) for rows, lengths in zip(self.rows, self.lengths, strict=True)]
        return self._within_files(best_stretches(scores, self.rate_hz, number, steps=len(example)))

    def _within_files(self, hits: Sequence[Hit]) -> list[Hit]:
        return [replace(hit, end_s=min(hit.end_s, self.recordings[hit.recording].duration_s)) for hit in hits]
