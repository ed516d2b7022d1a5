"""An ablation's folder: claiming it, and its two tables."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msf.decoders.runs.base import stored_at
from msf.decoders.runs.folder import CONFIG_FILE, read_description
from msf.pipeline.store.store import Store
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.outputs import TRIAL_NAME, Inputs, claim_folder
from msf.pipeline.system.spreadsheets import write_table

TRIALS_FOLDER, RESULTS_FILE = "cells", "results.csv"


def claim_ablation_folder(
    folder: Path, stores: Sequence[Store], inputs: Inputs, *, overwrite: bool, is_shard: bool
) -> None:
    """With `overwrite`, a finished ablation is trained again. An interrupted one, or a job of an array, goes on."""
    if (folder / CONFIG_FILE).exists():
        raise MsfError(f"{folder} holds a run, which would hide the ablation's best/; choose another name.")
    inputs = [*inputs, *(store.path for store in stores)]
    claim_folder(folder, TRIALS_FOLDER, overwrite=overwrite, inputs=inputs, of_other_data=_is_of_others(folder, stores))
    if overwrite and not is_shard and (folder / RESULTS_FILE).exists():
        for path in (folder / TRIALS_FOLDER).iterdir():
            if TRIAL_NAME.fullmatch(path.name):
                path.unlink()
        (folder / RESULTS_FILE).unlink()


def write_results(folder: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    columns = next((list(row) for row in rows if row["status"] == "ok"), ["store", "decoder", "streams", "status"])
    write_table(folder / RESULTS_FILE, columns, rows)


def _is_of_others(folder: Path, stores: Sequence[Store]) -> bool:
    """Whether the results there involve a store that is not among these. One that has moved is known by its name."""
    if not (best := read_description(folder / "best")):
        return False
    earlier = stored_at(folder / "best", best)
    names = {earlier.name}
    if (folder / RESULTS_FILE).is_file():
        with (folder / RESULTS_FILE).open(newline="", errors="surrogateescape") as file:
            names |= {Path(row.get("store") or earlier).name for row in csv.DictReader(file)}
    if earlier.exists() and not any(earlier.samefile(store.path) for store in stores):
        return True
    is_lone_twin = earlier.exists() and len(names) == 1
    return not is_lone_twin and not names <= {store.path.name for store in stores}
