"""An ablation's folder: claiming it, and its two tables."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from msf.decoders.runs.base import store_places
from msf.decoders.runs.folder import CONFIG_FILE, read_description
from msf.pipeline.store.store import Store
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.outputs import TRIAL_NAME, Inputs, claim_folder, sole_writer
from msf.pipeline.system.spreadsheets import write_table

TRIALS_FOLDER, RESULTS_FILE = "cells", "results.csv"


@contextmanager
def ablation_folder(
    folder: Path, stores: Sequence[Store], inputs: Inputs, *, overwrite: bool, is_shard: bool
) -> Iterator[None]:
    """Claim the folder, and keep other commands out of it, but for the jobs of an array.

    With `overwrite`, a finished ablation is trained again. An interrupted one goes on.
    """
    if (folder / CONFIG_FILE).exists():
        raise MsfError(f"{folder} holds a run, which would hide the ablation's best/; choose another name.")
    claim_folder(folder, TRIALS_FOLDER, overwrite=overwrite, inputs=[*inputs, *(store.path for store in stores)])
    with nullcontext() if is_shard else sole_writer(folder):
        if overwrite:
            _discard_finished(folder)
        claim_folder(folder, TRIALS_FOLDER, overwrite=overwrite, of_other_data=_is_of_others(folder, stores))
        yield


def _discard_finished(folder: Path) -> None:
    """Only the trials that are older than the results: other jobs of an array may be writing new ones."""
    with suppress(FileNotFoundError):  # none is finished, or another job has just discarded it
        finished_at = (folder / RESULTS_FILE).stat().st_mtime
        for path in (folder / TRIALS_FOLDER).iterdir():
            with suppress(FileNotFoundError):
                if TRIAL_NAME.fullmatch(path.name) and path.stat().st_mtime <= finished_at:
                    path.unlink()
        (folder / RESULTS_FILE).unlink()


def write_results(folder: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    columns = next((list(row) for row in rows if row["status"] == "ok"), ["store", "decoder", "streams", "status"])
    write_table(folder / RESULTS_FILE, columns, rows)


def _is_of_others(folder: Path, stores: Sequence[Store]) -> bool:
    """Whether the results there involve a store that is not among these. One that has moved is known by its name."""
    try:
        with (folder / RESULTS_FILE).open(newline="", errors="surrogateescape") as file:
            names = {Path(row.get("store") or "").name for row in csv.DictReader(file)}
    except FileNotFoundError:
        return False
    best = read_description(folder / "best")
    places = [place for place in (store_places(folder / "best", best) if best else ()) if place.exists()]
    if places and not any(place.samefile(store.path) for place in places for store in stores):
        return True
    return (len(names) > 1 or not places) and not names <= {store.path.name for store in stores}
