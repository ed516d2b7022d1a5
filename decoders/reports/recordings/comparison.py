"""The table and the report of an ablation on recordings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msf.decoders.ablation.grid import Variant
from msf.decoders.reports.page.document import Page, Section
from msf.decoders.reports.page.tables import Table, millions, percent
from msf.decoders.reports.recordings.ethograms import ethogram_section
from msf.decoders.reports.recordings.run import provenance, result_sections, score_tiles
from msf.decoders.scores.segments import SegmentScores
from msf.decoders.segmentation.comparison import RecordingComparison
from msf.decoders.segmentation.validation import validation_f1
from msf.pipeline.system.files import PathLike

BRIEF_LEAVES_OUT = ("95 % interval", "Edit score", "mAP")


def recording_table(comparison: RecordingComparison, *, brief: bool = False) -> Table:
    def cells(variant: Variant) -> dict[str, str]:
        results, identity = comparison.pooled[variant], comparison.identity(variant)
        if len(comparison.stores) == 1:
            del identity["store"]
        score, is_chosen = results.interval(SegmentScores.segment_f1), variant == comparison.winner
        shown = {
            **{name if name in comparison.varied else name.title(): str(value) for name, value in identity.items()},
            "Segment F1": percent(score.value),
            "95 % interval": score.span(),
            "Against the chosen": "" if is_chosen else comparison.lead_over_winner(variant).signed(),
            "Accuracy": percent(results.summary["accuracy"]),
            "Edit score": percent(results.summary["edit_score"]),
            "mAP": percent(results.summary["segment_map"]),
            "Validation": percent(validation_f1(comparison.validation(variant))),
            "Parameters": millions(next(iter(comparison.finished[variant].values())).training.parameters),
        }
        return {key: text for key, text in shown.items() if not (brief and key in BRIEF_LEAVES_OUT)}

    rows = [cells(variant) for variant in comparison.finished]
    marked = list(comparison.finished).index(comparison.winner)
    return Table("comparison", list(rows[0]), [list(row.values()) for row in rows], marked)


def write_recording_ablation_report(
    folder: Path, comparison: RecordingComparison, seed: int, metrics: Mapping[str, Any], source: PathLike | None
) -> None:
    text = (
        "Test scores in percent, over all folds and seeds. The bold row is in best/. It was chosen on validation "
        "groups, where the default decoder stays unless another is clearly better; test scores had no say."
    )
    config = next(iter(comparison.finished[comparison.winner])).config
    sections = [
        Section("Decoders", text, [recording_table(comparison)]),
        *result_sections(config, comparison.winner_results(seed), metrics, source),
    ]
    gated = [variant for variant, results in comparison.pooled.items() if results.labellings[0].gate is not None]
    if gated and comparison.winner not in gated:
        name = f"The gate of {gated[0].config.decoder} over time"
        sections.insert(
            -2, ethogram_section(comparison.pooled[gated[0]], gated[0].config.streams, title=name, name="gate")
        )
    lead = comparison.plans[0].describe() + provenance(metrics)
    Page("Ablation", lead, score_tiles(metrics), sections, metrics["warnings"]).write(folder / "report.html")
