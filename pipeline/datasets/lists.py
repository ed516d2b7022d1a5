"""The lists of test clips that data sets publish: UCF101's, HMDB51's, mmaction2's and Kinetics'."""

import glob
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msf.pipeline.datasets.formats.clip_list import split_line
from msf.pipeline.datasets.manifest import ALIASES
from msf.pipeline.datasets.names import NameIndex
from msf.pipeline.datasets.notes import refuse_problems
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.kinds import kind_of
from msf.pipeline.system.log import count, log
from msf.pipeline.system.spreadsheets import read_table, read_text

HMDB_LIST = re.compile(r"(?P<label>.+)_test_(?P<split>split\d+)\.txt", re.IGNORECASE)
HMDB_UNUSED, HMDB_TEST = ["0"], ["2"]


@dataclass
class TestList:
    """One official split, as positions among the clips that it was matched against."""

    __test__ = False
    name: str
    test: set[int] = field(default_factory=set)
    unused: set[int] = field(default_factory=set)


def read_test_lists(location: PathLike, files: Sequence[str], paths: Sequence[Path] = ()) -> list[TestList]:
    """The splits in a file, folder or pattern. HMDB51's files, one a class, make up one split for each number."""
    index = NameIndex(files, paths)
    lists: dict[str, TestList] = {}
    skipped = 0
    for path in _list_files(location):
        hmdb = HMDB_LIST.fullmatch(path.name)
        name = hmdb["split"] if hmdb else path.stem
        split = lists.setdefault(name, TestList(name))
        for file, numbers in _lines(path):
            found = (hmdb and index.find(f"{hmdb['label']}/{file}")) or index.find(file)
            skipped += not found
            if not hmdb or numbers == HMDB_TEST:
                split.test.update(found)
            elif numbers == HMDB_UNUSED:
                split.unused.update(found)
    if empty := [split.name for split in lists.values() if not split.test]:
        raise MsfError(f"no test clip of {empty[0]} is in the store, whose names look like {files[0]}.")
    if skipped:
        log.info(f"Skipped {count(skipped, 'line')} of {location} for clips outside the store.")
    return list(lists.values())


def _list_files(location: PathLike) -> list[Path]:
    path = Path(location)
    if path.is_file():
        paths = [path]
    else:
        found = path.iterdir() if path.is_dir() else map(Path, glob.glob(str(path)))  # noqa: PTH207
        paths = sorted(file for file in found if file.suffix.lower() in (".txt", ".csv") and file.name[0] != ".")
    held_out = [file for file in paths if re.search("test|val", file.name, re.IGNORECASE)]
    paths = held_out or [file for file in paths if not file.name.lower().startswith(("trainlist", "classind"))]
    if not paths:
        raise MsfError(f"{location} holds no list of test clips, such as testlist01.txt.")
    return paths


def _lines(path: Path) -> list[tuple[str, list[str]]]:
    """Each line's name and numbers."""
    lines = [split_line(line) for line in read_text(path).splitlines() if line.strip()]
    if path.suffix.lower() == ".csv" and lines and not kind_of(lines[0][0]):
        table = read_table(path, key_columns=("path", "youtube_id"), aliases=ALIASES)
        refuse_problems(path, table.problems)
        return [(row.get("path") or row.get("youtube_id", ""), []) for _, row in table.rows]
    return [(name, numbers) for name, numbers, _ in lines]
