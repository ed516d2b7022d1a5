"""The text lists that data sets publish: UCF101's, HMDB51's and mmaction2's. A line is a name, then any numbers."""

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msf.pipeline.datasets.clips import Clip, Source
from msf.pipeline.datasets.folders import list_folder
from msf.pipeline.datasets.manifest import ALIASES, refuse_problems, rooted_source
from msf.pipeline.datasets.names import NameIndex
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import count, log
from msf.pipeline.system.spreadsheets import read_table, read_text

LINE = re.compile(r"(?P<name>.+?)(?P<numbers>(?:[\s,;]+\d+)*)[\s,;]*")
HMDB_LIST = re.compile(r"(?P<label>.+)_test_(?P<split>split\d+)\.txt", re.IGNORECASE)
HMDB_UNUSED, HMDB_TEST = ["0"], ["2"]


@dataclass
class TestList:
    """One official split, as positions among the clips that it was matched against."""

    __test__ = False
    name: str
    test: set[int] = field(default_factory=set)
    unused: set[int] = field(default_factory=set)


def read_test_lists(location: PathLike, files: Sequence[str]) -> list[TestList]:
    """The splits in a file, folder or pattern. HMDB51's files, one a class, make up one split for each number."""
    index = NameIndex(files)
    lists: dict[str, TestList] = {}
    skipped = 0
    for path in _list_files(location):
        hmdb = HMDB_LIST.fullmatch(path.name)
        name = hmdb["split"] if hmdb else path.stem
        split = lists.setdefault(name, TestList(name))
        for _, file, numbers in _lines(path):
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


def read_list_source(path: Path, *, root: Path | None = None) -> Source:
    """A list as SOURCE: `video [label...]` or `frame-folder count label...`. Class folders name the numbers."""
    base = Path(os.path.abspath(root or path.parent))  # noqa: PTH100 (links must keep their names)
    files = [clip.file for clip in list_folder(base)]
    index = NameIndex(files)
    listed: dict[str, list[str]] = {}
    problems = []
    for number, name, numbers in _lines(path):
        found = [name] if (base / name).exists() else [files[position] for position in index.find(name)]
        if not found:
            problems.append(f'line {number}: no clip "{name}" under {base} (--root names another folder)')
            continue
        file = base / found[0]
        listed.setdefault(str(file), []).extend(numbers[1:] if file.is_dir() and len(numbers) > 1 else numbers)
    refuse_problems(path, problems)
    pairs = {(Path(file).parent, tuple(numbers)) for file, numbers in listed.items()}
    folders, labels = {folder for folder, _ in pairs}, {numbers for _, numbers in pairs}
    by_folder = base not in folders and (labels == {()} or len(pairs) == len(folders) == len(labels))
    clips = [
        Clip(file, labels=(Path(file).parent.name,) if by_folder else tuple(dict.fromkeys(numbers)))
        for file, numbers in listed.items()
    ]
    return rooted_source(path, clips)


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


def _lines(path: Path) -> list[tuple[int, str, list[str]]]:
    if path.suffix.lower() == ".csv":
        table = read_table(path, key_columns=("path", "youtube_id"), aliases=ALIASES)
        refuse_problems(path, table.problems)
        return [(number, row.get("path") or row.get("youtube_id", ""), []) for number, row in table.rows]
    matches = [(number, LINE.fullmatch(line.strip())) for number, line in enumerate(read_text(path).splitlines(), 1)]
    return [(at, match["name"].strip('"'), re.findall(r"\d+", match["numbers"])) for at, match in matches if match]
