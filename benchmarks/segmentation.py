"""Labelling recordings, beside plain_segmenter.py on the same features and beside `--timeline`.

Every fourth group is tested on, as in the baseline. All rows are scored alike, on the exact times of the labels.
`--decoders`, `--plain` and `--timeline` choose the rows; an empty value leaves them out.
"""

import csv
import runpy
import time
from pathlib import Path

import numpy as np
import torch
from common import arguments, scratch, show

from msf.decoders import predict, train_decoder
from msf.decoders.scores.segmentation import Segmentation
from msf.decoders.scores.segments import SegmentScores
from msf.decoders.segmentation.catalogue import configure
from msf.decoders.segmentation.excerpts import name_classes, scored_excerpts
from msf.decoders.segmentation.groups import group_excerpts
from msf.decoders.segmentation.inputs import Inputs, steps_of
from msf.decoders.segmentation.results import RecordingResults
from msf.decoders.segmentation.segmenter import Labelling
from msf.pipeline import Store, extract
from msf.pipeline.recordings.stored import stored_recordings
from msf.pipeline.system.arguments import split_names
from msf.pipeline.system.spreadsheets import write_table

# The folder, its manifest, and how many seconds are trained on.
SETS = {
    "golf3": ("golf", "manifest.csv", None),
    "golf7": ("golf", "seven-phases.csv", None),
    "basketball": ("basketball", "manifest.csv", None),
    "finch480": ("finch", "manifest.csv", 480),
    "finch30": ("finch", "manifest.csv", 30),
}
BACKGROUND = "background"


class Problem:
    def __init__(self, options, name, folder):
        data, manifest, training_s = SETS[name]
        self.options, self.folder, self.media = options, Path(folder), options.data.resolve() / "recordings" / data
        self.store = options.work / f"rec-{data}"
        if not self.store.exists():
            extract(self.media / "manifest.csv", self.store, recordings=True)
        recordings = stored_recordings(Store(self.store), self.media / manifest, quiet=True)
        self.classes, numbers = name_classes(recordings, keep_case=False)
        tested = sorted({recording.group for recording in recordings})[::4]
        self.test = scored_excerpts([r for r in recordings if r.group in tested], numbers)
        self.train = scored_excerpts([r for r in recordings if r.group not in tested], numbers)
        if training_s:
            self.train = self._subset(training_s)
        sides = {e.recording.id: side for side in ("train", "test") for e in getattr(self, side)}
        with (self.media / manifest).open() as file:
            rows = [row for row in csv.DictReader(file) if row["path"] in sides]
        rows = [row | {"split": sides[row["path"]], "path": str(self.media / row["path"])} for row in rows]
        write_table(self.folder / "split.csv", list(rows[0]), rows)

    def _subset(self, training_s):
        """Random recordings that last at most so long together and have every class, as in TweetyNet's evaluation."""
        random = np.random.default_rng(self.options.seed)
        while True:
            order = [self.train[at] for at in random.permutation(len(self.train))]
            chosen = order[: np.searchsorted(np.cumsum([e.truth.duration_s for e in order]), training_s)]
            if len({label for e in chosen for label in e.truth.labels}) == len(self.classes):
                return chosen

    def results(self, bouts_by_excerpt):
        labellings = [
            Labelling(Segmentation.of(bouts, e.truth.start_s, e.truth.end_s), None)
            for e, bouts in zip(self.test, bouts_by_excerpt, strict=True)
        ]
        return RecordingResults(self.test, group_excerpts(self.test), labellings, self.classes)

    def results_of_rows(self, rows):
        bouts = {excerpt.recording.path.name: [] for excerpt in self.test}
        for row in (row for row in rows if row["label"] in self.classes):
            times_s = float(row["start_s"]), float(row["end_s"])
            bouts[Path(row["path"]).name].append((self.classes.index(row["label"]), *times_s, float(row["confidence"])))
        return self.results([bouts[excerpt.recording.path.name] for excerpt in self.test])

    def decoder(self, name):
        """The seconds are those of the training loop, as for the baseline, and then of the whole command."""
        started = time.process_time()
        run = train_decoder(
            self.store,
            self.folder / name,
            decoder=name,
            manifest=self.folder / "split.csv",
            seed=self.options.seed,
            device="cpu",
        )
        seconds = f"{run.metrics['train_s']:.1f} ({time.process_time() - started:.1f} CPU in all)"
        with (run.path / "predictions.csv").open() as file:
            return self.results_of_rows(csv.DictReader(file)), seconds

    def plain(self, name):
        baseline, store = runpy.run_path(self.options.baselines / "plain_segmenter.py"), Store(self.store)
        config = configure(store, None, [], {"components": 0})
        indexes = [store.index(stream) for stream in config.streams]
        inputs = Inputs(config, [index.recipe for index in indexes], [index.dim for index in indexes])
        inputs.fit(self.train)

        def example(excerpt):
            steps = steps_of(excerpt, inputs.rate_hz)
            x, edges_s = inputs.read(excerpt, steps)[:, :-1], np.arange(steps.start, steps.stop + 1) / inputs.rate_hz
            middles_s, y = (edges_s[1:] + edges_s[:-1]) / 2, torch.zeros(len(x), dtype=torch.long)
            for label, start_s, end_s, _ in excerpt.truth.rows():
                y[(middles_s >= start_s) & (middles_s < end_s)] = label + 1
            return x, y, edges_s

        train = [example(excerpt)[:2] for excerpt in self.train]
        torch.manual_seed(self.options.seed)
        model = baseline[name](train[0][0].shape[1], len(self.classes) + 1)
        started, started_cpu = time.perf_counter(), time.process_time()
        baseline["fit"](model, train)
        seconds = f"{time.perf_counter() - started:.1f} ({time.process_time() - started_cpu:.1f} CPU)"
        bouts = []
        for x, _, edges_s in map(example, self.test):
            with torch.no_grad():
                found = baseline["segments"](model.eval()(x)[-1].argmax(1))
            bouts.append([(label - 1, edges_s[start], edges_s[end], 1) for label, start, end in found])
        return self.results(bouts), seconds

    def timeline(self, _):
        """A classifier of the labelled segments and their gaps, slid over the test recordings."""
        workers = self.options.workers or None
        with (self.folder / "split.csv").open() as file:
            rows = [row | {"split": ""} for row in csv.DictReader(file) if row["split"] == "train"]
        write_table(self.folder / "clips.csv", list(rows[0]), rows)
        extract(self.folder / "clips.csv", self.folder / "clips", background=BACKGROUND, workers=workers)
        run = train_decoder(self.folder / "clips", self.folder / "clip-run", refit=True, seed=self.options.seed)
        paths = list(dict.fromkeys(self.media / excerpt.recording.path.name for excerpt in self.test))
        return self.results_of_rows(predict(run, paths, timeline=True, workers=workers).rows), ""


def main():
    options = arguments(
        __doc__,
        sets=",".join(SETS),
        decoders="conv-lstm,linear",
        plain="BiLstm,MsTcn",
        timeline="timeline",
        seed=0,
        workers=0,
    )
    scores = ["Segment F1", "Lead of the first row", "Accuracy", "Label error rate", "Boundary error, ms"]
    show("Set", "Model", *scores, "Training, s")
    for name in split_names(options.sets):
        with scratch(options) as folder:
            problem, first = Problem(options, name, folder), None
            kinds = {
                problem.decoder: options.decoders,
                problem.plain: options.plain,
                problem.timeline: options.timeline,
            }
            for model, run in ((model, run) for run, models in kinds.items() for model in split_names(models)):
                results, seconds = run(model)
                lead = first.interval(SegmentScores.segment_f1, less=results).signed() if first else ""
                first = first or results
                f1, accuracy = (
                    f"{100 * interval.value:.2f} ({interval.span()})"
                    for interval in map(results.interval, (SegmentScores.segment_f1, SegmentScores.accuracy))
                )
                summary = results.summary
                errors = 100 * summary["label_error_rate"], 1000 * (summary["boundary_error_s"] or 0)
                show(name, model, f1, lead, accuracy, *errors, seconds)


if __name__ == "__main__":
    main()
