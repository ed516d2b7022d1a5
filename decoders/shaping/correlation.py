"""The correlation image: Pearson's r between a pixel and its neighbour at each offset, over all places and images."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike, NDArray

from msf.pipeline.system.errors import MsfError

RADIUS = 48
TILE = 1024  # a longer side is cut up, which bounds the memory and loses only the pairs across a cut

Image = NDArray[np.float64]


@dataclass(frozen=True)
class Correlation:
    image: Image  # (2 * RADIUS + 1,) * 2, with the offset (0, 0) in the middle; 0 where nothing varies
    size: tuple[int, int]  # the median of the images'
    images: int

    def at(self, offsets: NDArray[np.int64]) -> Image:
        """For `offsets` (..., 2). Past the radius, its edge stands in."""
        rows, columns = np.moveaxis(offsets.clip(-RADIUS, RADIUS) + RADIUS, -1, 0)
        return np.asarray(self.image[rows, columns])


def correlate(images: Iterable[ArrayLike]) -> Correlation:
    """The autocorrelation of 2D images of any sizes, read one at a time. Each image's own mean is taken out."""
    from scipy import fft  # takes 0.15 s, which `predict` can do without

    sums, sizes, lags = np.zeros((4, 2 * RADIUS + 1, 2 * RADIUS + 1)), [], np.arange(-RADIUS, RADIUS + 1)
    for image in map(np.asarray, images):
        if image.ndim != 2 or not np.isfinite(image).all():
            raise MsfError(f"filters are shaped on finite 2D images, and one has the shape {image.shape} or a NaN.")
        sizes.append(image.shape)
        mean = image.mean(dtype=np.float64) if image.size else 0
        for top, left in product(*(range(0, side, TILE) for side in image.shape)):
            x = image[top : top + TILE, left : left + TILE].astype(np.float64) - mean
            shape = [fft.next_fast_len(side + RADIUS, real=True) for side in x.shape]  # so that nothing wraps around
            ones, values, squares = fft.rfft2(np.stack([np.ones_like(x), x, x * x]), shape)
            products = np.stack([ones, values, squares, values]).conj() * np.stack([ones, ones, ones, values])
            sums += fft.irfft2(products, shape)[:, lags[:, None] % shape[0], lags % shape[1]]
    if not sizes:
        raise MsfError("there are no images to shape filters on.")
    mean, square, joint = sums[1:] / sums[0].round().clip(min=1)
    variance = (square - mean**2).clip(min=0)
    scale = np.sqrt(variance * variance[::-1, ::-1])  # the neighbours' moments are those of the opposite offset
    varies = (scale > 1e-9 * scale.max() + 1e-20) & (sums[0] > 1.5)
    r = np.divide(joint - mean * mean[::-1, ::-1], scale, out=np.zeros_like(scale), where=varies).clip(-1, 1)
    r[RADIUS, RADIUS] = 1
    height, width = np.median(sizes, axis=0).astype(int).tolist()
    return Correlation(r, (height, width), len(sizes))
