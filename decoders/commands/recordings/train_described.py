"""`msf train-decoder --describe` on recordings: the usual decoder, which also learns from what words find."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from msf.decoders.labelling.lessons import BACKGROUND, Teacher
from msf.decoders.labelling.moments import MomentPool
from msf.decoders.labelling.tables import spelt_like
from msf.decoders.labelling.words import Descriptions, require_word_streams
from msf.decoders.reports.page.document import Page
from msf.decoders.runs.folder import CONFIG_FILE
from msf.decoders.segmentation.config import StepConfig
from msf.decoders.segmentation.excerpts import Excerpt, name_classes, scored_excerpts
from msf.decoders.segmentation.finishing import fit_excerpts, save_run
from msf.decoders.segmentation.groups import write_seen
from msf.decoders.segmentation.plan import RecordingPlan
from msf.decoders.segmentation.run import RecordingRun
from msf.decoders.segmentation.task import StepLabels
from msf.pipeline.recordings.stored import StoredRecording
from msf.pipeline.store.store import Store
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.files import write_json
from msf.pipeline.system.hashing import digest_json
from msf.pipeline.system.log import count, warnings_so_far


class Described:
    """The scored excerpts and the described classes, numbered together."""

    def __init__(
        self,
        store: Store,
        streams: Sequence[str],
        recordings: Sequence[StoredRecording],
        descriptions: Descriptions,
        *,
        keep_case: bool,
    ) -> None:
        require_word_streams(store, streams)
        pool = MomentPool(store, streams)
        recordings = [recording for recording in recordings if recording.id in pool.positions]
        labelled, numbers = name_classes(recordings, keep_case=keep_case)
        descriptions = spelt_like(descriptions, labelled)
        self.classes = [*labelled, *sorted(descriptions.keys() - {BACKGROUND, *labelled})]
        if not self.classes:
            raise MsfError(f'only "{BACKGROUND}" is described; add a row for each class to find.')
        self.excerpts = scored_excerpts(recordings, numbers)
        self.task = StepLabels.of_truths([excerpt.truth for excerpt in self.excerpts], len(self.classes))
        self.teacher = Teacher(pool, recordings, self.classes, self.task, descriptions)

    def digest(self) -> str:
        """A hash of the words, the footage and its labels."""
        scored = [(e.recording.key, e.truth.start_s, e.truth.end_s, list(e.truth.rows())) for e in self.excerpts]
        footage = [recording.key for recording in self.teacher.pool.recordings]
        return digest_json([self.classes, self.teacher.descriptions, scored, footage])

    def widen(self, plan: RecordingPlan) -> RecordingPlan:
        """The labelled classes come first, so their numbers stay."""
        return replace(plan, classes=self.classes, task=self.task)

    def guesses(self, excerpts: Sequence[Excerpt], held: Sequence[Excerpt]) -> list[Excerpt]:
        guessed = self.teacher.guessed_excerpts(excerpts, held)
        if not any(len(excerpt.truth) for excerpt in (*excerpts, *guessed)):
            raise MsfError("no moment stands out as matching a description; try other words with `msf search`.")
        return guessed

    def train_without_score(
        self, folder: Path, config: StepConfig, device: torch.device, scratch: Path, *, key: str, seed: int
    ) -> RecordingRun:
        guessed, none = self.guesses(self.excerpts, []), [np.empty(0, np.int64)] * config.members
        segmenter, training = fit_excerpts(config, self.task, [*self.excerpts, *guessed], none, seed, device, scratch)
        (folder / CONFIG_FILE).unlink(missing_ok=True)
        write_seen(folder, self.excerpts, None, config.streams)
        scores = dict.fromkeys(("accuracy", "interval", "segment_f1", "segment_f1_interval"))
        about = {"task": StepLabels.name, "decoder": config.decoder, "streams": config.streams}
        facts = {**training.facts(), "descriptions": self.teacher.descriptions, "warnings": warnings_so_far()}
        write_json(folder / "metrics.json", about | scores | facts)
        run = save_run(folder, segmenter, self.classes, self.teacher.pool.store, key=key, seed=seed)
        bouts = count(sum(len(excerpt.truth) for excerpt in self.excerpts), "labelled bout")
        lead = f"{count(len(self.classes), 'class')} from words and {bouts}."
        tiles = [("No score", "no labelled footage could be held out")]
        title = f"{config.decoder} on {' + '.join(config.streams)}"
        Page(title, lead, tiles, warnings=warnings_so_far()).write(folder / "report.html")
        return run
