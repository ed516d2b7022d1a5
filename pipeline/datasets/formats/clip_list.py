"""Lists without a header, as UCF101, mmaction2 and SlowFast have them: a name, then numbers or a label."""

import re
from pathlib import Path

from msf.pipeline.datasets.clips import Clip
from msf.pipeline.datasets.finder import absolute, existing_path
from msf.pipeline.datasets.folders import list_folder
from msf.pipeline.datasets.label_file import LabelFile
from msf.pipeline.datasets.labels import split_label_cells
from msf.pipeline.datasets.names import NameIndex
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.kinds import kind_of

NUMBERED = re.compile(r"(?P<name>.+?)(?P<numbers>(?:[\s,;]+\d+)*)[\s,;]*")
SUFFIX_END = re.compile(r"(\.\w+)\"?[\s,;]+")


def recognises(file: LabelFile) -> bool:
    """Its first line names a clip, or it is a text file without a header."""
    if not file.lines:
        return False
    name = split_line(file.lines[0][1])[0]
    score = file.header_score
    if score > 1:
        return False
    if kind_of(name) or (not score and existing_path(file.base, name)):
        return True
    return file.suffix == ".txt" and not score and not file.finder.named_like(file.path)


def split_line(line: str) -> tuple[str, list[str], str]:
    """The name, and after it either whole numbers or other text."""
    match = NUMBERED.fullmatch(line.strip())
    assert match
    name = match["name"].strip('"')
    if not kind_of(name):
        for suffix in SUFFIX_END.finditer(line):
            if kind_of(start := line[: suffix.end(1)].strip(' "')):
                return start, [], re.sub(r"^(\d+)\.0+$", r"\1", line[suffix.end() :].strip(" \t,;"))
    return name, re.findall(r"\d+", match["numbers"]), ""


def read(file: LabelFile) -> None:
    """`video [label...]` or `frame-folder count label...`. Class folders give the numbers their names."""
    index: tuple[list[str], NameIndex] | None = None
    listed: dict[str, list[str]] = {}
    places, has_names = {}, False
    for number, line in file.lines:
        name, numbers, text = split_line(line)
        if not (media := existing_path(file.base, name)):
            index = index or _index(file.base)
            media = next((absolute(file.base, index[0][at]) for at in index[1].find(name)), None)
        if not media and file.must_exist:
            file.problems.append(f'line {number}: no clip "{name}" under {file.base} (--root names another folder)')
            continue
        media = media or absolute(file.base, name)
        if len(numbers) > 1 and Path(media).is_dir():
            numbers = numbers[1:]
        if _has_several_columns(line, numbers, text):
            raise MsfError(
                f"{file.path}, line {number}: several cells follow the name, and no header says what they are. "
                "Add one, such as path,label,start_s,end_s."
            )
        text = text.strip('"')
        listed.setdefault(media, []).extend(numbers or split_label_cells([text])[text])
        places[media], has_names = f"line {number}", has_names or bool(text)
    pairs = {(Path(media).parent, tuple(labels)) for media, labels in listed.items()}
    folders, label_sets = {folder for folder, _ in pairs}, {labels for _, labels in pairs}
    one_to_one = label_sets == {()} or len(pairs) == len(folders) == len(label_sets)
    by_folder = one_to_one and not has_names and Path(absolute(file.base)) not in folders
    for media, labels in listed.items():
        file.add(
            places[media], Clip(media, labels=(Path(media).parent.name,) if by_folder else tuple(dict.fromkeys(labels)))
        )


def _has_several_columns(line: str, numbers: list[str], text: str) -> bool:
    """Numbers between spaces are mmaction2's labels. Between commas or tabs, or with decimals, they may be times."""
    if numbers:
        return len(numbers) > 1 and re.search(rf"[,;\t]\s*{numbers[-2]}\s*[,;\t]\s*{numbers[-1]}\W*$", line) is not None
    return not re.fullmatch('"[^"]*"', text) and re.search(r"[,\t]|;\s*\d|(^|\s)\d+[.:]\d", text) is not None


def _index(folder: Path) -> tuple[list[str], NameIndex]:
    files = [clip.file for clip in list_folder(folder)]
    return files, NameIndex(files)
