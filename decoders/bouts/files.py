"""The files that `predict` writes beside its table of bouts."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from msf.decoders.bouts.ethogram import Ethogram
from msf.decoders.bouts.formats import FORMATS
from msf.decoders.bouts.summaries import (
    BIN_COLUMNS,
    SUMMARY_COLUMNS,
    TRANSITION_COLUMNS,
    bin_rows,
    summary_rows,
    transition_rows,
)
from msf.pipeline.media.segment import individual_columns
from msf.pipeline.system.arguments import split_names
from msf.pipeline.system.errors import UsageError, check_choice, check_range
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.kinds import kind_of, without_suffix
from msf.pipeline.system.spreadsheets import write_table

SHORTEST_BIN_S, LONGEST_BIN_S = 0.1, 365 * 86_400


@dataclass(frozen=True)
class BoutOptions:
    bin_s: float | None = None
    tools: tuple[str, ...] = ()  # among `FORMATS`
    video: Path | None = None

    @classmethod
    def of(
        cls, bins: float | None, annotations: str | Sequence[str] | None, video: PathLike | None = None
    ) -> BoutOptions:
        """From `--bins`, `--annotations` and `--video`."""
        check_range("--bins", bins, SHORTEST_BIN_S, LONGEST_BIN_S)
        tools = tuple(dict.fromkeys(name.lower() for name in split_names(annotations)))
        for tool in tools:
            check_choice("annotation tool", tool, FORMATS)
        if video and Path(video).suffix.lower() != ".mp4":
            raise UsageError(f"--video {video} must end in .mp4.")
        return cls(bins, tools, Path(video) if video else None)

    def check_media(self, media: Iterable[Path]) -> None:
        """Refuses unsuitable media before any work is done."""
        if self.video and (len(files := set(media)) != 1 or kind_of(files.pop().name) == "sound"):
            raise UsageError("--video draws on one video, so give one as the SOURCE.")


def bout_files(output: Path, names: Sequence[str], options: BoutOptions) -> list[Path]:
    """What `write_bout_files` writes for ethograms with these ids, or for some of them."""
    tables = [".summary.csv", ".transitions.csv", *([".bins.csv"] if options.bin_s else [])]
    annotations = (path for tool in options.tools for path in _annotation_files(output, tool, names).values())
    return [*map(output.with_suffix, tables), *dict.fromkeys(annotations), *filter(None, [options.video])]


def write_bout_files(
    output: Path, ethograms: Sequence[Ethogram], classes: Sequence[str], options: BoutOptions, names: Sequence[str] = ()
) -> list[Path]:
    """Returns the files. `names` are those given to `bout_files`, if some of them have failed since."""
    tables = {
        ".summary.csv": (SUMMARY_COLUMNS, [summary_rows(ethogram, classes) for ethogram in ethograms]),
        ".transitions.csv": (TRANSITION_COLUMNS, [transition_rows(ethogram) for ethogram in ethograms]),
    }
    if options.bin_s:
        tables[".bins.csv"] = (BIN_COLUMNS, [bin_rows(ethogram, classes, options.bin_s) for ethogram in ethograms])
    whose = individual_columns((ethogram.segment for ethogram in ethograms), with_file=False)
    for suffix, (columns, rows) in tables.items():
        write_table(output.with_suffix(suffix), ["path", *whose, *columns], chain.from_iterable(rows))
    written = [output.with_suffix(suffix) for suffix in tables]
    for tool in options.tools:
        paths = _annotation_files(output, tool, names or [ethogram.id for ethogram in ethograms])
        contents: dict[Path, list[Ethogram]] = {}
        for ethogram in ethograms:
            contents.setdefault(paths[ethogram.id], []).append(ethogram)
        for path, held in contents.items():
            FORMATS[tool].write(path, held, classes)
        written += contents
    if options.video and ethograms:
        from msf.decoders.bouts.video import draw_bouts  # imports FFmpeg and OpenCV

        draw_bouts(options.video, ethograms)
        written.append(options.video)
    return written


def _annotation_files(output: Path, tool: str, names: Sequence[str]) -> dict[str, Path]:
    """Each recording's annotation file. It is named after its recording, which is how `extract` pairs the two again."""
    suffix = FORMATS[tool].suffix
    if FORMATS[tool].is_project:
        return dict.fromkeys(names, output.with_suffix(suffix))
    folder, parts = output.with_suffix(f".{tool}"), {name: Path(name).parts for name in names}
    stems = Counter(without_suffix(Path(name).name).casefold() for name in parts)
    paths: dict[str, Path] = {}
    taken = set()
    for number, name in enumerate(parts, 1):
        place = Path(without_suffix(Path(name).name))
        if stems[place.name.casefold()] > 1:  # told apart by their folders and suffixes, and kept inside `folder`
            place = Path(*(part for part in parts[name] if part not in ("/", "..")))
        if str(place).casefold() in taken:
            place = str(number) / place
        taken.add(str(place).casefold())
        paths[name] = folder / f"{place}{suffix}"
    return paths
