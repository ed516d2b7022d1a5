"""Writing files so that a reader, or a crash, never meets half of one."""

import json
import os
import tomllib
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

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


def check_format_version(path: Path, found: int, supported: int) -> None:
    if found > supported:
        raise MsfError(f"{path} has format version {found}, and this msf reads up to {supported}; upgrade msf.")
