"""The reports of a trained gate and of a tracking ablation."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from msf.decoders.reports.page.document import Page, Section
from msf.decoders.reports.page.figures import Figure, interval_chart
from msf.decoders.reports.page.tables import Table, millions, percent
from msf.decoders.tracking.gates.comparison import GateComparison, GateVariant
from msf.decoders.tracking.gates.model import GateConfig
from msf.decoders.tracking.metrics import SHARES

COUNTS = ("IDSW", "MT", "ML", "FP", "FN", "Frag")
VARIED = {"state": "state size", "n_max": "longest episode, N_max"}
TEXTS = {
    "appearance": "Each gate takes the place of least squares, beside the Kalman filter; the joint gate takes both.",
    "motion": "No appearance is used. Each gate takes the place of the Kalman filter's score; the filter still gates.",
}


def write_gate_report(folder: Path, config: GateConfig, metrics: Mapping[str, Any]) -> None:
    figure = Figure("training", "The loss and the validation accuracy by epoch")
    with figure.axes(2.4, columns=2) as panels:
        for axes, name, label in zip(
            panels, ("losses", "val_scores"), ("Focal loss", "Validation accuracy"), strict=True
        ):
            axes.plot(range(1, len(metrics[name]) + 1), metrics[name], "o-", markersize=3)
            axes.set(xlabel="Epoch", ylabel=label)
    settings = Table("settings", ["Setting", "Value"], [[name, str(value)] for name, value in asdict(config).items()])
    Page(
        f"The {config.cell} {config.cue} gate",
        f"Trained on {', '.join(metrics['sequences'])}. `msf track ablate` tells what it is worth on unseen video.",
        [
            (f"{percent(metrics['accuracy'])} %", "of links judged right, on identities held out from training"),
            (str(metrics["train_identities"]), "identities in training"),
            (millions(metrics["parameters"]), "parameters"),
        ],
        [Section("Training", f"Epoch {metrics['best_epoch']} is kept.", [figure]), Section("Settings", "", [settings])],
        metrics["warnings"],
    ).write(folder / "report.html")


def write_gate_ablation_report(folder: Path, comparison: GateComparison, warnings: Sequence[str]) -> None:
    sections, tiles = [], []
    for family in filter(comparison.family, TEXTS):
        variants = cell_variants(comparison, family)
        figure = Figure(f"{family}-idf1", f"IDF1 of the {family} gates and the controls")
        scores = [comparison.interval(variant, "IDF1") for variant in variants]
        interval_chart(figure, [v.name for v in variants], scores, [not v.gate for v in variants], "IDF1, %")
        text = f"{TEXTS[family]} {verdict(comparison, family)}"
        blocks = (scores_table(comparison, family), figure, _by_sequence(comparison, variants))
        sections.append(Section(f"{family.capitalize()}: cell type", text, blocks))
        best = max(variants, key=lambda variant: comparison.mean(variant, "IDF1"))
        tiles.append((percent(comparison.mean(best, "IDF1")), f"the best IDF1 of the {family} table: {best.name}"))
        for setting, title in VARIED.items():
            if len(varied := sorted(_varying(comparison, family, setting), key=lambda v: getattr(v.gate, setting))) > 1:
                table = _table(
                    comparison, f"{family}-{setting}", varied, [str(getattr(v.gate, setting)) for v in varied], setting
                )
                sections.append(Section(f"{family.capitalize()}: {title}", f"The {varied[0].name} cell.", [table]))
    lead = (
        "Every sequence is tracked by a gate that never saw it. Scores are pooled over the sequences, and are means "
        "over seeds. The 95 % intervals resample the true identities and the seeds, and differences are paired. "
        "Gates differ by several points from seed to seed, so a row with one seed is less sure than its interval."
    )
    Page("Tracking ablation", lead, tiles, sections, warnings).write(folder / "report.html")


def cell_variants(comparison: GateComparison, family: str) -> list[GateVariant]:
    others = [v for v in comparison.family(family) if not v.gate or v.gate.cue == "joint"]
    return list(dict.fromkeys(_varying(comparison, family, "cell") + others))


def scores_table(comparison: GateComparison, family: str) -> Table:
    variants = cell_variants(comparison, family)
    return _table(comparison, f"{family}-cell", variants, [variant.name for variant in variants], family.capitalize())


def verdict(comparison: GateComparison, family: str) -> str:
    cells = {variant.name: variant for variant in _varying(comparison, family, "cell")}
    sentences = []
    for name in (name for name in cells if name != "bilinear" and "bilinear" in cells):
        lead = comparison.interval(cells["bilinear"], "IDF1", minus=cells[name])
        way = "cannot be told from" if lead.spans_zero else "beats" if lead.value > 0 else "loses to"
        sentences.append(f"The bilinear gate {way} {name}: {lead.signed()} points of IDF1.")
    return " ".join(sentences)


def _varying(comparison: GateComparison, family: str, setting: str) -> list[GateVariant]:
    """The family's first gate, and those that differ from it in this setting alone."""
    gated = [(variant, variant.gate) for variant in comparison.family(family) if variant.gate]
    base = gated[0][1]
    return [variant for variant, gate in gated if replace(gate, **{setting: getattr(base, setting)}) == base]


def _table(
    comparison: GateComparison, name: str, variants: Sequence[GateVariant], labels: Sequence[str], title: str
) -> Table:
    base = comparison.family(variants[0].family)[0]
    rows = []
    for variant, label in zip(variants, labels, strict=True):
        accuracies = [result.accuracy for result in comparison.results[variant] if result.accuracy is not None]
        lead = "" if variant == base else comparison.interval(variant, "IDF1", minus=base).signed()
        rows.append(
            [label, *(percent(comparison.mean(variant, measure)) for measure in SHARES), lead]
            + [f"{comparison.mean(variant, measure):,.0f}" for measure in COUNTS]
            + [percent(float(np.mean(accuracies)) if accuracies else None), str(len(comparison.pooled[variant]))]
        )
    columns = [title, *SHARES, "IDF1 minus the bold row's", *COUNTS, "Episodes right, %", "Seeds"]
    return Table(name, columns, rows, variants.index(base))


def _by_sequence(comparison: GateComparison, variants: Sequence[GateVariant]) -> Table:
    names = list(dict.fromkeys(result.sequence for result in comparison.results[variants[0]]))

    def idf1(variant: GateVariant, name: str) -> str:
        results = [result for result in comparison.results[variant] if result.sequence == name]
        return percent(float(np.mean([result.scores.summary()["IDF1"] for result in results])))

    rows = [[name, *(idf1(variant, name) for variant in variants)] for name in names]
    return Table(f"{variants[0].family}-by-sequence", ["IDF1 on", *(variant.name for variant in variants)], rows)
