"""The frames of a TIFF file: plain pages, or an ImageJ or OME stack with axes for time, depth and channels."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from math import prod
from pathlib import Path

import numpy as np
from tifffile import PHOTOMETRIC, TiffFile, TiffPageSeries

from msf.pipeline.media.depth import Values
from msf.pipeline.media.footage import check_pixels

MOST_CHANNELS = 4  # a longer channel axis, with no other beside it, is time: ImageJ's writers name it so by default
ORIENTATION_TAG = 274


class Tiff:
    def __init__(self, path: Path) -> None:
        with _complaints() as complaints:
            self.file = _open(path)
            try:
                largest = max(self.file.series, key=lambda series: series.size)  # not a thumbnail
                self.page = largest.keyframe
                # Stacks that were appended to each other are a series each.
                alike = [series for series in self.file.series if series.keyframe.shape == self.page.shape]
                self.frames = [(series, planes) for series in alike for planes in _planes_by_frame(series)]
            except BaseException:
                self.close()
                raise
        self.damage = "the file is cut short or corrupt" if complaints else ""
        self.is_deep = largest.dtype.itemsize > 1
        self.orientation = int(self.page.tags.valueof(ORIENTATION_TAG, 1))

    def close(self) -> None:
        self.file.close()

    def values(self, index: int) -> Values:
        """Depth is projected by its maximum. Channels are red, green and blue in turn."""
        check_pixels(self.page.imagewidth, self.page.imagelength)
        series, planes = self.frames[index]
        with _complaints():
            channels = [np.max([self._plane(series, number) for number in depth], axis=0) for depth in planes.tolist()]
        values: Values = np.dstack(channels)
        if self.page.photometric == PHOTOMETRIC.PALETTE and len(channels) == 1 and not self.is_deep:
            assert self.page.colormap is not None
            table = self.page.colormap.T
            return np.asarray(table >> 8 if table.max() > 255 else table, np.uint8)[values[..., 0].astype(np.uint8)]
        if self.page.photometric == PHOTOMETRIC.MINISWHITE:
            values = -values if values.dtype.kind == "f" else ~values
        if values.dtype == bool:
            values = values * np.uint8(255)
        if self.page.photometric == PHOTOMETRIC.RGB or values.shape[2] == 1:
            return values[..., :3]
        colours = (values[..., colour::3] for colour in range(3))
        return np.dstack([each.max(axis=2) if each.size else np.zeros_like(values[..., 0]) for each in colours])

    def _plane(self, series: TiffPageSeries, number: int) -> Values:
        page = series.keyframe
        if series.is_truncated:  # ImageJ lists only the first page of a large stack; the others follow it
            assert series.dataoffset is not None
            offset = series.dataoffset + number * page.nbytes
            values = self.file.filehandle.read_array(self.file.byteorder + series.dtype.char, page.size, offset)
        elif (stored := series[number]) is None:
            raise ValueError("a page is missing")
        else:
            values = stored.asarray(maxworkers=1)
        separate, depth, height, width, _ = page.shaped
        samples = values.reshape(separate, depth, height, width, -1).max(axis=1)
        return np.asarray(np.moveaxis(samples, 0, 2).reshape(height, width, -1))


def _open(path: Path) -> TiffFile:
    """An OME file may name others, but those are clips of their own."""
    with TiffFile(path) as file:
        # Frames that tifffile appended one by one would be a series each, which takes quadratic time to list.
        is_appended = file.is_shaped and file.pages.is_multipage and file.pages[1].aspage().is_shaped
    return TiffFile(path, _multifile=False, is_shaped=False) if is_appended else TiffFile(path, _multifile=False)


def _planes_by_frame(series: TiffPageSeries) -> Values:
    """(frames, channels, depth): the numbers of the pages. Without an axis of time, depth takes its place."""
    pages = series.size // series.keyframe.size
    count = next(count for count in range(series.ndim + 1) if prod(series.shape[:count]) == pages)
    axes, numbers = series.axes[:count], np.arange(pages).reshape(series.shape[:count])
    has_channels = "C" in axes and series.keyframe.samplesperpixel == 1 and (count > 1 or pages <= MOST_CHANNELS)
    for axis, is_kept in (("C", has_channels), ("Z", "Z" in axes and "T" in axes)):
        numbers = np.moveaxis(numbers, axes.index(axis), -1) if is_kept else numbers[..., None]
        axes = axes.replace(axis, "") if is_kept else axes
    return numbers.reshape(-1, *numbers.shape[-2:])


@contextmanager
def _complaints() -> Iterator[list[logging.LogRecord]]:
    """tifffile logs the damage that it reads past."""
    logger, handler = logging.getLogger("tifffile"), BufferingHandler(capacity=2**31)
    handler.setLevel(logging.ERROR)
    logger.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)
