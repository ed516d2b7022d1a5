"""Writing files so that a reader, or a crash, never meets half of one."""

import json
import os
import tomllib
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xxhash

from msf.pipeline.system.errors import MsfError, first_line

PathLike = str | os.PathLike[str]


@contextmanager
def atomic(path: Path, *, exclusive: bool = False) -> Iterator[Path]:
    """Yield a hidden path to write; it is synced and takes the name `path` when the block ends.

    With `exclusive`, a file that is already there stays, so the first of several racing jobs wins.
    """
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if not exclusive:
            draft.replace(path)
            return
        try:
            os.link(draft, path)
        except OSError:  # the name is taken, or the file system has no hard links
            if not path.exists():
                draft.replace(path)
    except OSError as error:
        raise MsfError(f"cannot write {path}: {first_line(error)}.") from error
    finally:
        if draft.exists():
            draft.unlink()


def write_bytes(path: Path, content: bytes, *, exclusive: bool = False) -> None:
    with atomic(path, exclusive=exclusive) as draft:
        draft.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="surrogateescape"))


def write_json(path: Path, content: Any, *, indent: int | None = 2, exclusive: bool = False) -> None:
    write_bytes(path, json.dumps(content, indent=indent).encode() + b"\n", exclusive=exclusive)


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise MsfError(f"{path} is damaged: {first_line(error)}.") from error


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise MsfError(f"cannot read {path}: {first_line(error)}.") from error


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


def digest_bytes(content: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(content)


def digest_json(content: Any) -> str:
    return digest_bytes(json.dumps(content, sort_keys=True).encode())


def digest_files(*paths: Path) -> str:
    """A 128-bit hash of every byte of the files, in order."""
    digest = xxhash.xxh3_128()
    for path in paths:
        with path.open("rb", buffering=0) as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()


def check_format_version(path: Path, found: int, supported: int) -> None:
    if found > supported:
        raise MsfError(f"{path} has format version {found}, and this msf reads up to {supported}; upgrade msf.")
