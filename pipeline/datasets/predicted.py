"""Knowing the files that `msf predict` has written, so that the model's bouts are not taken for people's labels."""

from pathlib import Path

from msf.pipeline.datasets.clips import ReadOptions
from msf.pipeline.datasets.finder import existing_path
from msf.pipeline.datasets.notes import Notes
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.spreadsheets import read_sheets

SUMMARY, SUMMARY_COLUMNS = ".summary.csv", {"path", "latency_s", "recording_s"}
TABLES = (".csv", SUMMARY, ".transitions.csv", ".bins.csv", ".probabilities.csv")
ANNOTATIONS = (".boris", ".raven", ".audacity", ".elan")  # a project, or a folder with a file for each recording


def without_predictions(folder: Path, names: list[str], notes: Notes) -> list[str]:
    """The folder's files that `predict` did not write."""
    stems = [name.removesuffix(SUMMARY) for name in names if name.endswith(SUMMARY) and _summarised(folder / name)]
    outputs = {stem + suffix for stem in stems for suffix in (*ANNOTATIONS, *TABLES)}
    if not outputs:
        return names
    kept, found = [], set[str]()
    for name in names:
        if written := outputs.intersection(place.as_posix() for place in (Path(name), *Path(name).parents)):
            found |= written
        else:
            kept.append(name)
    for output in sorted(found, key=lambda name: (not name.endswith(ANNOTATIONS), name)):
        notes.count("Left out {} of `predict` (to read corrected bouts, name them as the SOURCE)", "output", output)
    return kept


def predicted_names(annotations: Path) -> list[str]:
    """The recordings that `predict` has written this folder for, as it names them; none for any other folder."""
    return _summarised(annotations.with_suffix(SUMMARY)) if annotations.suffix in ANNOTATIONS else []


def predicted_recordings(annotations: Path, options: ReadOptions) -> list[str]:
    """The recordings that can be found. A name is an id of a store, or a path from where `predict` ran."""
    found = (
        options.stored_files.get(name)
        or next(filter(None, (existing_path(folder, name) for folder in annotations.parents)), None)
        for name in predicted_names(annotations)
    )
    return list(filter(None, found))


def _summarised(summary: Path) -> list[str]:
    try:
        sheets = read_sheets(summary, lambda names: len(SUMMARY_COLUMNS.intersection(names)), {})
    except MsfError, OSError:
        return []
    rows = (row for sheet in sheets if SUMMARY_COLUMNS.issubset(sheet.columns) for _, row in sheet.rows)
    return list(dict.fromkeys(row["path"] for row in rows if row.get("path")))
