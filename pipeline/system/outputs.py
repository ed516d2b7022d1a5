"""The guard that keeps a command from writing over what it does not own."""

from pathlib import Path

from msf.pipeline.system.errors import MsfError


def refuse_to_replace(path: Path, *, overwrite: bool) -> None:
    """Stop before any work if `path` holds something."""
    taken = any(not entry.name.startswith(".") for entry in path.iterdir()) if path.is_dir() else path.is_file()
    if taken and not overwrite:
        raise MsfError(f"{path} exists; choose another name, or pass --overwrite.")


def claim_folder(folder: Path, own: str, *, overwrite: bool) -> None:
    """For a command that resumes: a folder is its own if it has the subfolder `own`, which is made."""
    is_taken = folder.is_file() or any(folder.glob("[!.]*"))  # first, since another job may be making `own` right now
    if is_taken and not (folder / own).is_dir():
        refuse_to_replace(folder, overwrite=overwrite)
    (folder / own).mkdir(parents=True, exist_ok=True)
