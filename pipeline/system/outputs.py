"""The guard on every output: a command replaces nothing unasked, never its own inputs, and never beside another."""

import fcntl
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path

from msf.pipeline.system.errors import MsfError, UsageError
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.kinds import MEDIA, kind_of

# What commands write into an output folder, and users may also give as an input.
RESULT_NAMES = ("predictions.csv", "results.csv", "metrics.json", "best")
TRIAL_NAME = re.compile(r"[0-9a-f-]{32,}\.safetensors")
FILES_LOOKED_AT = 5000

Inputs = Iterable[PathLike | None]


def refuse_to_replace(path: Path, *, overwrite: bool, inputs: Inputs = ()) -> None:
    """Stop before any work if `path` holds something. An input is refused even with `overwrite`."""
    protect_inputs(path, inputs)
    if _is_taken(path) and not overwrite:
        raise MsfError(f"{path} exists; choose another name, or pass --overwrite.")


def protect_inputs(path: Path, inputs: Inputs) -> None:
    """Refuse an output that is an input under any name or link, whose results would replace one, or that holds data."""
    written = [place.stat() for place in (path, *(path / name for name in RESULT_NAMES)) if place.exists()]
    for given in inputs if written else ():
        with suppress(OSError):  # an input that is missing gets its own error
            status = Path(given).stat() if given else None
            if status and any((status.st_dev, status.st_ino) == (other.st_dev, other.st_ino) for other in written):
                raise UsageError(f"writing to {path} would destroy the input {given}; choose another output.")
    if path.is_dir() and (held := _data_in(path)):
        raise UsageError(f"{path} holds {held}, so it cannot take results; name a folder of their own.")


def claim_folder(
    folder: Path, trials: str, *, overwrite: bool, inputs: Inputs = (), of_other_data: bool = False
) -> None:
    """For a command that resumes from the files in its subfolder `trials`, which is made.

    A folder counts as that command's if the subfolder holds trials and nothing else. The caller tells whether the
    results in it are `of_other_data`.
    """
    protect_inputs(folder, inputs)
    # First, since another job of an array may be making the subfolder right now.
    has_more = folder.is_file() or any(entry.name != trials for entry in folder.glob("[!.]*"))
    are_trials = [bool(TRIAL_NAME.fullmatch(entry.name)) for entry in (folder / trials).glob("[!.]*")]
    is_started = bool(are_trials) or (folder / trials / ".claimed").exists()
    if not all(are_trials) or (has_more and not is_started):
        refuse_to_replace(folder, overwrite=overwrite)
    if of_other_data and not overwrite:
        raise MsfError(f"{folder} holds the results of other data; choose another name, or pass --overwrite.")
    (folder / trials).mkdir(parents=True, exist_ok=True)
    (folder / trials / ".claimed").touch()


@contextmanager
def sole_writer(folder: Path, *, guarded: Path | None = None) -> Iterator[None]:
    """Keep other commands out of a folder, which is made. The kernel frees the lock however this process ends.

    `guarded` is what the lock stands for, if that is not the folder itself.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise MsfError(
                f"another msf command is writing to {guarded or folder}; wait for it, or choose another name."
            ) from None
        except OSError:  # a file system without locks, as Lustre is unless it is mounted with them
            pass
        yield


def _data_in(folder: Path) -> str | None:
    """Results among media would be read as their labels, or as another class. A folder of results may get media."""
    if (folder / "store.json").is_file():
        return "a store"
    if (folder / "report.html").is_file():
        return None
    files = islice(chain(folder.glob("[!.]*"), folder.glob("[!.]*/[!.]*")), FILES_LOOKED_AT)
    return next((f"media, such as {file.relative_to(folder)}" for file in files if kind_of(file.name) in MEDIA), None)


def _is_taken(path: Path) -> bool:
    return any(path.glob("[!.]*")) if path.is_dir() else path.is_file()
