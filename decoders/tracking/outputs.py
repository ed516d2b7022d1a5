"""The files that `msf track run` writes. Each is checked before any work, and none may be an input."""

from dataclasses import dataclass
from pathlib import Path

from msf.pipeline.datasets.boxes.text import write_boxes
from msf.pipeline.media.boxes import Boxes
from msf.pipeline.sequences.opening import SequenceFiles
from msf.pipeline.system.errors import UsageError
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import log
from msf.pipeline.system.outputs import refuse_to_replace
from msf.pipeline.system.spreadsheets import write_table


@dataclass(frozen=True)
class TrackOutputs:
    text: Path | None
    video: Path | None
    files: SequenceFiles
    folders: tuple[PathLike | None, ...]  # the store and the gate
    overwrite: bool

    def check(self) -> None:
        if self.video and self.video.suffix.lower() != ".mp4":
            raise UsageError(f"--video {self.video} must end in .mp4.")
        if self.text and self.video and self.text.resolve() == self.video.resolve():
            raise UsageError(f"-o and --video both name {self.video}.")
        for path in filter(None, (self.text, self.video)):
            self._claim(path)
        if self.video and self.files.would_be_footage(self.video):
            raise UsageError(f"{self.video} would be taken for the sequence's footage next time; put it elsewhere.")

    def beside(self, suffix: str) -> Path | None:
        """A further file, named after the text."""
        return self._claim(self.text.with_suffix(suffix)) if self.text else None

    def _claim(self, path: Path) -> Path:
        if path.is_dir():
            raise UsageError(f"{path} is a folder; name a file.")
        stored = [file for folder in filter(None, self.folders) if path.exists() for file in Path(folder).rglob("*")]
        refuse_to_replace(path, overwrite=self.overwrite, inputs=[*self.files.inputs(), *stored])
        return path


def write_tracks(path: Path, tracks: Boxes, classes: dict[int, str], names_file: Path | None) -> None:
    write_boxes(path, tracks, with_classes=bool(classes))
    if names_file:
        write_table(
            names_file, ["class", "name"], [{"class": number, "name": name} for number, name in classes.items()]
        )
        log.info(f"The eighth column of {path} is the class; {names_file} has their names.")
