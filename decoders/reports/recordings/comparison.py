"""The table and the report of an ablation on recordings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msf.decoders.ablation.grid import Variant
from msf.decoders.reports.comparison import BRIEF_COLUMNS, PRINTED_COLUMNS
from msf.decoders.reports.page.document import Page, Section
from msf.decoders.reports.page.tables import Table, millions, percent
from msf.decoders.reports.recordings.ethograms import ethogram_section
from msf.decoders.reports.recordings.run import provenance, result_sections, score_tiles
from msf.decoders.scores.segments import SegmentScores
from msf.decoders.segmentation.comparison import RecordingComparison
from msf.decoders.segmentation.results import RecordingResults
from msf.decoders.segmentation.validation import validation_f1
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import warnings_so_far


def recording_table(comparison: RecordingComparison, *, brief: bool = False) -> Table:
    """Its first row is the model that each fold's training groups chose."""
    chosen = comparison.chosen
    columns = ["Model", "Segment F1", "95 % interval", "Against the first row", "Accuracy", "Edit score", "mAP"]
    columns += ["Validation", "Parameters"]

    def scores(results: RecordingResults) -> list[str]:
        score = results.interval(SegmentScores.segment_f1)
        lead = "" if results is chosen else results.interval(SegmentScores.segment_f1, less=chosen).signed()
        others = (percent(results.summary[key]) for key in ("accuracy", "edit_score", "segment_map"))
        return [percent(score.value), score.span(), lead, *others]

    def cells(variant: Variant) -> list[str]:
        parameters = next(iter(comparison.finished[variant].values())).training.parameters
        validated = percent(validation_f1(comparison.validation(variant)))
        return [comparison.label(variant), *scores(comparison.pooled[variant]), validated, millions(parameters)]

    nothing = ["all background", percent(0), "", "", percent(chosen.background_share), *[""] * 4]
    is_best = comparison.plans[0].tests_everything or len(comparison.fold_winners) == 1
    rows = [
        ["best/" if is_best else "each list's choice", *scores(chosen), "", ""],
        *map(cells, comparison.finished),
        nothing,
    ]
    shown = slice(BRIEF_COLUMNS if brief else None)
    return Table("comparison", columns[shown], [row[shown] for row in rows], marked=0, printed=PRINTED_COLUMNS)


def write_recording_ablation_report(
    folder: Path, comparison: RecordingComparison, metrics: Mapping[str, Any], source: PathLike | None
) -> None:
    text = (
        f"Test scores in percent, over all folds and seeds. best/ holds {comparison.label(comparison.winner)}. It was "
        "chosen on validation groups, where the default decoder stays unless another is clearly better. A difference "
        "whose interval includes 0 is within noise."
    )
    config = next(iter(comparison.finished[comparison.winner])).config
    results = comparison.results_of({fold: comparison.fold_winners[fold] for fold in metrics["fold_winners"]})
    sections = [
        Section("Decoders", text, [recording_table(comparison)]),
        *result_sections(config, results, metrics, source),
    ]
    gated = [variant for variant, results in comparison.pooled.items() if results.labellings[0].gate is not None]
    if gated and comparison.winner not in gated:
        name = f"The gate of {gated[0].config.decoder} over time"
        sections.insert(
            -2, ethogram_section(comparison.pooled[gated[0]], gated[0].config.streams, title=name, name="gate")
        )
    warnings = list(dict.fromkeys([*metrics["warnings"], *warnings_so_far()]))
    lead = comparison.plans[0].describe() + provenance(metrics)
    Page("Ablation", lead, score_tiles(metrics), sections, warnings).write(folder / "report.html")
