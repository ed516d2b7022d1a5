"""The one frame of every report."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
from PIL import Image

from msf.decoders.reports.figures import COLOURS, Figure
from msf.decoders.reports.tables import Table
from msf.pipeline.files import write_bytes, write_text
from msf.pipeline.media.footage import Pixels
from msf.pipeline.messages import printable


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
        for block in (block for section in self.sections for block in section.blocks if with_files):
            if isinstance(block, Table):
                write_text(path.parent / "tables" / f"{block.name}.md", block.markdown())
                write_text(path.parent / "tables" / f"{block.name}.tex", block.latex())
            elif isinstance(block, Figure):
                write_text(path.parent / "figures" / f"{block.name}.svg", block.svg)
                write_bytes(path.parent / "figures" / f"{block.name}.pdf", block.pdf)


def image_uri(pixels: Pixels, size: tuple[int, int] = (144, 108)) -> str:
    image = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels).resize(size, Image.Resampling.BILINEAR)
    content = io.BytesIO()
    image.save(content, "JPEG", quality=78)
    return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()
