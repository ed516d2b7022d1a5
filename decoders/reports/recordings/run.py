"""The report of one decoder of recordings, whose sections an ablation's report reuses for its winner."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msf.decoders.reports.page.document import Page, Section
from msf.decoders.reports.page.tables import Table, percent
from msf.decoders.reports.recordings.ethograms import ethogram_section
from msf.decoders.reports.recordings.mistakes import mistake_sections
from msf.decoders.scores.intervals import Interval
from msf.decoders.segmentation.config import STEP_SETTINGS, StepConfig
from msf.decoders.segmentation.results import RecordingResults
from msf.decoders.splits.pretraining import pretraining_note
from msf.pipeline.system.files import PathLike

SHARES = {
    "segment_f1": "Segment F1 at IoU 0.5",
    "segment_f1_at_25": "Segment F1 at IoU 0.25",
    "segment_f1_at_10": "Segment F1 at IoU 0.1",
    "segment_map": "mAP of bouts at IoU 0.5",
    "accuracy": "Time with the right labels",
    "background_share": "The same, if all were called background",
    "macro_f1": "F1 over time, mean of the classes",
    "edit_score": "Edit score of the order of bouts",
    "label_error_rate": "Edits for each true bout",
    "count_agreement": "Agreement of the counts",
    "duration_agreement": "Agreement of the total durations",
}


def write_recording_report(
    folder: Path,
    lead: str,
    config: StepConfig,
    results: RecordingResults,
    metrics: Mapping[str, Any],
    source: PathLike | None,
) -> None:
    title = f"{config.decoder} on {' + '.join(config.streams)}"
    sections = result_sections(config, results, metrics, source)
    page = Page(title, lead + provenance(metrics), score_tiles(metrics), sections, metrics["warnings"])
    page.write(folder / "report.html")


def provenance(metrics: Mapping[str, Any]) -> str:
    """How the saved model relates to the scores."""
    is_pooled: bool = metrics.get("folds", 1) > 1
    pooled = " The scores pool the folds" + ", each with its own choice of model" * ("fold_winners" in metrics) + "."
    if metrics.get("refit"):
        return pooled * is_pooled + " The saved model was then trained in the same way on all the footage."
    return f"{pooled} The saved model is that of the first." if is_pooled else ""


def score_tiles(metrics: Mapping[str, Any]) -> list[tuple[str, str]]:
    def tile(key: str, bounds_key: str, meaning: str) -> tuple[str, str]:
        span = Interval(metrics[key], metrics[bounds_key]).span()
        return f"{percent(metrics[key])} %", meaning + (f" (95 %: {span})" if span else "")

    return [
        tile("segment_f1", "segment_f1_interval", "segment F1"),
        tile("accuracy", "interval", "of the time has the right labels"),
        (_duration(metrics["boundary_error_s"]), "median error of a boundary"),
    ]


def result_sections(
    config: StepConfig, results: RecordingResults, metrics: Mapping[str, Any], source: PathLike | None
) -> list[Section]:
    scores = Table("scores", ["Score", "%"], [[name, percent(metrics[key])] for key, name in SHARES.items()], 0)
    meaning = (
        "A predicted bout is right if it has a true bout's class and overlaps it by that share of their joint time "
        "(IoU). Segment F1 counts both missed and false bouts. Scores use the exact times, not the model's steps."
    )
    store = results.excerpts[0].recording.store
    recipes = [store.recipes[name] for name in config.streams if name in store.recipes]
    table = Table("recipes", ["Stream", "Features"], [[recipe.name, recipe.describe()] for recipe in recipes])
    settings = ", ".join(f"{name} {getattr(config, name)}" for name in STEP_SETTINGS)
    return [
        ethogram_section(results, config.streams),
        _class_section(metrics["classes"]),
        *mistake_sections(results, source),
        Section("All scores", meaning, [scores]),
        Section("Recipe", f"{settings}.{pretraining_note(recipes)}", [table]),
    ]


def _class_section(classes: Mapping[str, Mapping[str, Any]]) -> Section:
    columns = ["Class", "Segment F1", "F1 over time", "True bouts", "Predicted bouts", "True, s", "Predicted, s"]
    rows = [
        [
            name,
            *(percent(scores[key]) for key in ("segment_f1", "f1")),
            *(f"{scores[key]:,}" for key in ("true_bouts", "found_bouts")),
            *(f"{scores[key]:,.1f}" for key in ("true_s", "found_s")),
            *(percent(scores[key]) for key in ("count_agreement", "duration_agreement")),
        ]
        for name, scores in classes.items()
    ]
    text = (
        "Agreement compares the true and the predicted count, or total duration, recording by recording: the smaller "
        "ones as a percentage of the larger ones, so too many in one recording do not make up for too few in another."
    )
    return Section("Classes", text, [Table("classes", [*columns, "Counts agree", "Durations agree"], rows)])


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return percent(None)
    return f"{seconds:.2f} s" if round(seconds, 3) >= 1 else f"{1000 * seconds:.3g} ms"
