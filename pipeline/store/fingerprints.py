"""Identifying files by content. Every byte is hashed once; a stamp then tells that the file has not changed since."""

import stat
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msf.pipeline.system.errors import UnreadableError, first_line
from msf.pipeline.system.hashing import digest_files, digest_json
from msf.pipeline.system.kinds import files_of
from msf.pipeline.system.threads import in_threads


class Stamp(NamedTuple):
    token: str
    size: int


def stamp_of(root: Path, file: str) -> Stamp:
    try:
        statuses = [path.stat() for path in files_of(root / file)]
    except OSError:  # `fingerprint_all` gives the reason
        statuses = []
    # The change time also moves when a tool restores the modification time. The inode tells apart two folders whose
    # names, sizes and times all agree, as those of recorders with fixed lengths and unset clocks do.
    facts = [(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino) for status in statuses]
    return Stamp(digest_json([file, facts]), sum(status.st_size for status in statuses))


def fingerprint_all(paths: Sequence[Path]) -> list[str | UnreadableError]:
    return in_threads(_fingerprint, paths, "Hashing", "files")


def _fingerprint(path: Path) -> str | UnreadableError:
    try:
        files = files_of(path)
        if not all(stat.S_ISREG(file.stat().st_mode) for file in files):  # reading a pipe would never end
            return UnreadableError("not a regular file")
        return digest_files(*files)
    except OSError as error:
        return UnreadableError(first_line(error))
