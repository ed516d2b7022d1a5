"""The sections about streams: what the gate claims, overall and by class, and what withholding each one costs."""

import numpy as np

from msf.decoders.reports.clips import gate_section
from msf.decoders.reports.page.document import Section
from msf.decoders.reports.page.tables import Table, percent
from msf.decoders.runs.pooled import PooledResults


def stream_sections(results: PooledResults) -> list[Section]:
    if not results.folds[0].scores_without:
        return []
    return [_worth(results), *([_use_by_class(results), gate_section(results)] if results.has_gate else [])]


def _worth(results: PooledResults) -> Section:
    folds, columns = results.folds, {}
    text = f"Each stream is withheld in turn from the trained {results.config.decoder}."
    if "stream_use" in folds[0].training:
        columns["Gate on training clips, %"] = np.mean(
            [list(fold.training["stream_use"].values()) for fold in folds], 0
        )
    if results.has_gate:
        columns["Gate on test clips, %"] = results.stream_use.mean(0)
        text = f"A stream that the gate favours need not be one that the decoder needs. {text}"
    losses = np.mean([fold.score - np.array(fold.scores_without) for fold in folds], axis=0)
    columns[f"Points of {results.task.score_name} lost without it"] = losses
    rows = [
        [name, *(percent(values[at]) for values in columns.values())] for at, name in enumerate(results.config.streams)
    ]
    return Section("What each stream is worth", text, [Table("streams", ["Stream", *columns], rows)])


def _use_by_class(results: PooledResults) -> Section:
    rows = [
        [name, *map(percent, results.stream_use[clips].mean(0))]
        for name, clips in zip(results.examples.labels.classes, results.targets.T, strict=True)
        if clips.any()
    ]
    table = Table("stream-use-by-class", ["Class", *results.config.streams], rows)
    return Section("Stream use by class", "The gate's mean probability over test clips, in percent.", [table])
