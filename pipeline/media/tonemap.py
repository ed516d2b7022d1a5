"""High dynamic range (ITU-R BT.2100: PQ and HLG) to standard dynamic range, with Hable's filmic curve."""

import numpy as np
from numpy.typing import NDArray

from msf.pipeline.media.footage import Pixels

PQ, HLG = 16, 18  # transfer characteristics, as ITU-T H.273 numbers them
WHITE_NITS, PEAK_NITS = 100, 1000
BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], dtype=np.float32
)

Light = NDArray[np.float32]


def tone_map(pixels: NDArray[np.uint16], transfer: int) -> Pixels:
    """(height, width, 3) of 16-bit BT.2020 code values to 8-bit BT.709."""
    signal = np.divide(pixels, 65535, dtype=np.float32)
    nits = _pq_nits(signal) if transfer == PQ else _hlg_nits(signal)
    light = (nits / WHITE_NITS @ BT2020_TO_BT709.T).clip(min=0)
    brightest = light.max(axis=-1, keepdims=True).clip(min=1e-6)  # one gain for all channels keeps the hue
    light *= _hable(brightest) / _hable(np.array(PEAK_NITS / WHITE_NITS, np.float32)) / brightest
    return np.asarray(light.clip(0, 1) ** (1 / 2.4) * 255 + 0.5, dtype=np.uint8)


def _pq_nits(signal: Light) -> Light:
    root = signal ** (1 / 78.84375)
    return np.asarray(
        10_000 * ((root - 0.8359375).clip(min=0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    )


def _hlg_nits(signal: Light) -> Light:
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return np.asarray(PEAK_NITS * scene**1.2)


def _hable(x: Light) -> Light:
    return np.asarray((x * (0.15 * x + 0.05) + 0.004) / (x * (0.15 * x + 0.5) + 0.06) - 0.02 / 0.3)
