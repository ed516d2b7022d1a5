"""The sections about streams: what the gate claims, overall and by class, and what withholding each one costs."""

import numpy as np

from msf.decoders.reports.clips import gate_section
from msf.decoders.reports.page.document import Section
from msf.decoders.reports.page.tables import Table, percent
from msf.decoders.runs.pooled import PooledResults


def stream_sections(findings: PooledResults) -> list[Section]:
    if not findings.trials[0].scores_without:
        return []
    return [_worth(findings), *([_use_by_class(findings), gate_section(findings)] if findings.has_gate else [])]


def _worth(findings: PooledResults) -> Section:
    trials, columns = findings.trials, {}
    text = f"Each stream is withheld in turn from the trained {findings.config.decoder}."
    if "stream_use" in trials[0].training:
        columns["Gate on training clips, %"] = np.mean(
            [list(trial.training["stream_use"].values()) for trial in trials], 0
        )
    if findings.has_gate:
        columns["Gate on test clips, %"] = findings.stream_use.mean(0)
        text = f"The gate's share is only a claim. {text}"
    losses = np.mean([trial.score - np.array(trial.scores_without) for trial in trials], axis=0)
    columns[f"Points of {findings.task.score_name} lost without it"] = losses
    rows = [
        [name, *(percent(values[at]) for values in columns.values())] for at, name in enumerate(findings.config.streams)
    ]
    return Section("What each stream is worth", text, [Table("streams", ["Stream", *columns], rows)])


def _use_by_class(findings: PooledResults) -> Section:
    rows = [
        [name, *map(percent, findings.stream_use[clips].mean(0))]
        for name, clips in zip(findings.examples.labels.classes, findings.targets.T, strict=True)
        if clips.any()
    ]
    table = Table("stream-use-by-class", ["Class", *findings.config.streams], rows)
    return Section("Stream use by class", "The gate's mean probability over test clips, in percent.", [table])
