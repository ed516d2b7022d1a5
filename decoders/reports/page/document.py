"""The one frame of every report."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
from PIL import Image

from msf.decoders.reports.page.figures import COLOURS, Figure
from msf.decoders.reports.page.tables import Table
from msf.pipeline.media.footage import Pixels
from msf.pipeline.system.files import read_json, write_bytes, write_json, write_text
from msf.pipeline.system.log import printable

FILE_LIST = ".report-files.json"


@dataclass(frozen=True)
class Strip:
    """A row of pictures, each of which may have a bar under it that is filled to a share."""

    label: str
    images: Sequence[str]
    shares: Sequence[float] = ()
    colour: str = COLOURS[0]
    notes: Sequence[str] = ()  # under each picture
    titles: Sequence[str] = ()  # shown when the pointer rests on it


@dataclass(frozen=True)
class Card:
    title: str
    caption: str
    strips: Sequence[Strip] = ()


@dataclass(frozen=True)
class Gallery:
    cards: Sequence[Card]
    card_rem: int = 16  # the least width of a card; 100 gives each a row


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    blocks: Sequence[Table | Figure | Gallery] = ()


@dataclass(frozen=True)
class Page:
    title: str
    lead: str
    tiles: Sequence[tuple[str, str]] = ()  # (value, what it is)
    sections: Sequence[Section] = ()
    warnings: Sequence[str] = field(default_factory=list)

    def write(self, path: Path, *, with_files: bool = True) -> None:
        """Beside the page go its tables as Markdown and LaTeX, and its figures as SVG and PDF."""
        environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True)
        environment.globals["kind"] = lambda block: type(block).__name__
        write_text(path, printable(environment.get_template("page.html").render(page=self)))
        if with_files:
            self._write_files(path.parent)

    def _write_files(self, folder: Path) -> None:
        """What an earlier report wrote there goes: an outdated table must not find its way into a paper."""
        files: dict[str, bytes] = {}
        for block in (block for section in self.sections for block in section.blocks):
            if isinstance(block, Table):
                texts = {"md": block.markdown(), "tex": block.latex()}
                files |= {f"tables/{block.name}.{kind}": printable(text).encode() for kind, text in texts.items()}
            elif isinstance(block, Figure):
                files |= {f"figures/{block.name}.svg": block.svg.encode(), f"figures/{block.name}.pdf": block.pdf}
        earlier = read_json(folder / FILE_LIST) if (folder / FILE_LIST).exists() else []
        for path in (*folder.glob("tables/*"), *folder.glob("figures/*")):
            if path.relative_to(folder).as_posix() in earlier:
                path.unlink()
        write_json(folder / FILE_LIST, list(files))
        for name, content in files.items():
            write_bytes(folder / name, content)


def image_uri(pixels: Pixels, size: tuple[int, int] = (144, 108)) -> str:
    image = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels).resize(size, Image.Resampling.BILINEAR)
    content = io.BytesIO()
    image.save(content, "JPEG", quality=78)
    return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()
