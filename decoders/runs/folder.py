"""The folder of a run, whether it holds a decoder or a tracking gate."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from torch import Tensor, nn

from msf.pipeline.system.errors import MsfError, first_line
from msf.pipeline.system.files import check_format_version, read_json, write_json
from msf.pipeline.system.outputs import Inputs, protect_inputs, refuse_to_replace, sole_writer
from msf.pipeline.system.tensors import read_tensors, write_tensors

FORMAT_VERSION = 2
CONFIG_FILE, WEIGHTS_FILE, SEEN_FILE, UNFINISHED = "config.json", "weights.safetensors", "seen.json", ".unfinished"


def is_finished(folder: Path, key: str) -> bool:
    """Whether the folder holds this run, with its report."""
    return read_description(folder).get("key") == key and not (folder / UNFINISHED).exists()


@contextmanager
def unfinished(folder: Path, *, overwrite: bool, key: str = "", inputs: Inputs = ()) -> Iterator[Path]:
    """Claim a folder for the run with this `key`, and keep other commands out of it.

    Yields where its checkpoints go, which stays behind if the block fails. Save the model before its report: a
    failure there then loses nothing, and the same command goes on.
    """
    scratch = folder / UNFINISHED
    protect_inputs(folder, inputs)
    if (folder / "best" / CONFIG_FILE).exists() or any(folder.glob("cells/*.safetensors")):
        raise MsfError(f"{folder} holds an ablation; choose another name.")
    if not (scratch.is_dir() or (folder / CONFIG_FILE).exists()):
        refuse_to_replace(folder, overwrite=overwrite)
    with sole_writer(folder):
        if (folder / CONFIG_FILE).exists() and read_description(folder).get("key") != key and not overwrite:
            raise MsfError(
                f"{folder} holds a run with other settings or other clips; choose another name, or pass --overwrite."
            )
        scratch.mkdir(exist_ok=True)
        yield scratch
        shutil.rmtree(scratch)


def save_model(
    folder: Path, model: nn.Module, description: Mapping[str, Any], further: Mapping[str, Tensor] | None = None
) -> None:
    """`further` tensors go beside the weights. config.json goes last: a folder that has it is a whole run."""
    write_tensors(folder / WEIGHTS_FILE, {**model.state_dict(), **(further or {})})
    write_json(folder / CONFIG_FILE, {"format_version": FORMAT_VERSION, **description})


def read_description(folder: Path) -> dict[str, Any]:
    """The content of config.json; empty if the folder holds no finished run."""
    return dict(read_json(folder / CONFIG_FILE)) if (folder / CONFIG_FILE).is_file() else {}


@contextmanager
def loading_model(folder: Path, description: Mapping[str, Any]) -> Iterator[dict[str, Tensor]]:
    """Yields the saved weights. A missing or unfitting piece, here or in the block, is reported as damage."""
    try:
        check_format_version(folder, description["format_version"], FORMAT_VERSION)
        yield read_tensors(folder / WEIGHTS_FILE)[0]
    except (KeyError, OSError, RuntimeError, SafetensorError, TypeError) as error:
        raise MsfError(f"{folder} is damaged, or is not a run: {first_line(error)}") from error


def read_metrics(folder: Path) -> dict[str, Any]:
    return dict(read_json(folder / "metrics.json"))
