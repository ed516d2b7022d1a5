"""The recordings of a store, held in memory as a short row for each step."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from msf.decoders.data.alignment import resample
from msf.decoders.labelling.holdout import TEST, TRAIN, Holdout, Label
from msf.decoders.labelling.peaks import Hit, best_stretches, match_in_time, running_mean
from msf.decoders.labelling.windows import Windows
from msf.decoders.labelling.words import Embeddings, require_word_streams, word_streams
from msf.decoders.scores.metrics import Floats, Positions
from msf.decoders.segmentation.catalogue import NETWORK_RATE_HZ, configure
from msf.decoders.segmentation.excerpts import Excerpt
from msf.decoders.segmentation.groups import group_excerpts
from msf.decoders.segmentation.inputs import Inputs, blocks, steps_of
from msf.pipeline.features import Features
from msf.pipeline.media.chunks import step_times_s, steps_before
from msf.pipeline.recordings.bouts import without
from msf.pipeline.recordings.listed import listed_recordings
from msf.pipeline.recordings.stored import StoredRecording, stored_recordings
from msf.pipeline.store.store import Store
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.log import count, log, progress

COMPONENTS = 40  # of each stream of pictures
WORD_RATE_HZ = 1.0  # of the moments that are compared with words
ASKED_AT_ONCE = 10  # a window this early in the random queue counts as asked for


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
        if left_out := len(listed_recordings(store)) - len(self.recordings):
            log.warning(f"left out {count(left_out, 'recording')}: unfinished, unreadable or without these streams.")
        self.positions = {recording.id: position for position, recording in enumerate(self.recordings)}
        self.seen = [recording.segment.seen(recording.duration_s) for recording in self.recordings]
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
        width = sum(self._inputs.widths)
        rows = [torch.zeros(steps_before(each.duration_s, self.rate_hz), width) for each in self.recordings]
        with progress("Reading", sum(map(len, rows)), "steps") as advance:
            for recording, of_recording in zip(self.recordings, rows, strict=True):
                for excerpt in Excerpt.seen(recording):
                    for block in blocks(steps_of(excerpt, self.rate_hz)):
                        of_recording[block.start : block.stop] = self._read(excerpt, block)
                        advance(len(block))
        return rows

    @cached_property
    def _fitted_inputs(self) -> Inputs:
        self._inputs.fit([excerpt for recording in self.recordings for excerpt in Excerpt.seen(recording)])
        return self._inputs

    def _read(self, excerpt: Excerpt, steps: range) -> Tensor:
        values = self._fitted_inputs.read(excerpt, range(self._merged * steps.start, self._merged * steps.stop))
        sums = values.view(len(steps), self._merged, -1).sum(1)  # the last column counts the steps
        return sums[:, :-1] / sums[:, -1:].clamp(min=1)

    @cached_property
    def means(self) -> list[Tensor]:
        pairs = zip(self.rows, self.lengths, strict=True)
        return [rows.sum(0) / max(1, int(lengths.count_nonzero())) for rows, lengths in pairs]

    @cached_property
    def lengths(self) -> list[Tensor]:
        """Each row's norm; 0 while an individual is out of the picture."""
        return [torch.linalg.vector_norm(rows, dim=1) for rows in self.rows]

    @cached_property
    def embeddings(self) -> Embeddings:
        """A row for each moment of each recording; `by_recording` parts them."""
        towers, by_stream = require_word_streams(self.store, self.streams), {}
        for name, tower in towers.items():
            by_stream[name] = np.zeros((sum(self._moments), tower.dim), np.float32)
            for recording, rows in zip(self.recordings, self.by_recording(by_stream[name]), strict=True):
                stream = recording.stream(name)
                seen = (steps_of(excerpt, WORD_RATE_HZ) for excerpt in Excerpt.seen(recording) if stream.steps)
                for block in (block for moments in seen for block in blocks(moments, 256)):
                    edges_s = np.arange(block.start, block.stop + 1) / WORD_RATE_HZ
                    features = stream.read(edges_s[0], edges_s[-1])
                    values = torch.from_numpy(features.values[:, : tower.dim]).float()
                    rows[block.start : block.stop] = resample(
                        values, features.times_s, step_times_s(block, WORD_RATE_HZ), edges_s
                    )
        return Embeddings(towers, by_stream)

    def by_recording(self, moments: Floats) -> list[Floats]:
        return np.split(moments, np.cumsum(self._moments)[:-1])

    @cached_property
    def _moments(self) -> list[int]:
        return [max(1, steps_before(recording.duration_s, WORD_RATE_HZ)) for recording in self.recordings]

    @cached_property
    def groups(self) -> Positions:
        return group_excerpts([Excerpt.whole(recording) for recording in self.recordings])

    def groups_of(self, excerpts: Sequence[Excerpt]) -> Positions:
        return self.groups[[self.positions[excerpt.recording.id] for excerpt in excerpts]]

    @cached_property
    def windows(self) -> Windows:
        return Windows.of(self.seen, self.rate_hz)

    @cached_property
    def window_vectors(self) -> Floats:
        """(windows, dim), of about unit length: the mean and the spread of each window's rows."""
        spans = map(self.windows.span, range(len(self.windows)))
        parts = (self.rows[span[0]][self.steps(*span)] for span in spans)
        vectors = torch.stack(
            [torch.cat([part.mean(0), (part - part.mean(0)).square().mean(0).sqrt()]) for part in parts]
        )
        vectors -= vectors.mean(0)
        return (vectors / vectors.square().sum(1).mean().sqrt().clamp(min=1e-6)).numpy()

    @cached_property
    def holdout(self) -> Holdout:
        """Which windows are set aside for the test."""
        of_window = self.windows.recordings
        keys = [f"{self.recordings[at].key}@{s}" for at, s in zip(of_window, self.windows.starts_s, strict=True)]
        return Holdout(keys, self.groups[of_window], [self.recordings[at].split for at in of_window])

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
        is_scored = np.isin(queue, list(labels))
        same_group = self.groups[self.windows.recordings[queue]] == self.groups[recording]
        is_asked = np.isin(self.windows.overlapping(recording, start_s, end_s), queue[~is_scored][:ASKED_AT_ONCE]).any()
        has_training = any(label.split != TEST for label in labels.values())
        return TEST if (is_scored & same_group).any() or (is_asked and has_training) else TRAIN

    def steps(self, recording: int, start_s: float, end_s: float) -> slice:
        """The steps that overlap the stretch; at least one."""
        first = min(int(start_s * self.rate_hz), len(self.rows[recording]) - 1)
        return slice(first, max(first + 1, steps_before(end_s, self.rate_hz)))

    def search(self, text: str, number: int) -> list[Hit]:
        """The stretches that match the words best, none of which overlap."""
        scores = [running_mean(part, 1) for part in self.by_recording(self.embeddings.match(text))]
        return self._where_seen(best_stretches(scores, WORD_RATE_HZ, number))

    def search_like(self, recording: int, start_s: float, end_s: float, number: int) -> list[Hit]:
        """The stretches that go most like this one, itself included."""
        return self.search_rows(self.rows[recording][self.steps(recording, start_s, end_s)], number)

    def rows_of(self, streams: Mapping[str, Features]) -> Tensor:
        """Rows like `rows` for footage outside the store, from its features."""
        dense_s = max((features.times_s for features in streams.values()), key=len)
        edges_s = dense_s[0] + (np.arange(round((dense_s[-1] - dense_s[0]) * self.rate_hz) + 2) - 0.5) / self.rate_hz
        times_s, inputs = (edges_s[1:] + edges_s[:-1]) / 2, self._fitted_inputs
        parts = [
            resample(reduction(torch.from_numpy(features.values).float()), features.times_s, times_s, edges_s)
            if len(features.values)
            else torch.zeros(len(times_s), width)
            for features, reduction, width in zip(
                map(streams.__getitem__, self.streams), inputs.reductions, inputs.widths, strict=True
            )
        ]
        return torch.cat(parts, dim=1)

    def search_rows(self, example: Tensor, number: int) -> list[Hit]:
        scores = [match_in_time(rows, lengths, example) for rows, lengths in zip(self.rows, self.lengths, strict=True)]
        return self._where_seen(best_stretches(scores, self.rate_hz, number, steps=len(example)))

    def _where_seen(self, hits: Sequence[Hit]) -> list[Hit]:
        """The hits, cut to their recording's length and to the time in which its individual is seen."""
        parts = (without([(hit.start_s, hit.end_s)], without([(0, np.inf)], self.seen[hit.recording])) for hit in hits)
        return [
            replace(hit, start_s=left[0][0], end_s=left[-1][1]) for hit, left in zip(hits, parts, strict=True) if left
        ]
