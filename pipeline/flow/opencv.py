"""OpenCV's flow methods, on the CPU."""

import threading
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from msf.pipeline.flow import SHARED_DIS
from msf.pipeline.media.footage import Pixels
from msf.pipeline.system.errors import MsfError

CV2: Any = cv2  # its type stubs lack the factories of the contrib modules


def unscaled_dis(*, stride_px: int = 3, iterations: int = 12, refinements: int = 5) -> Any:
    """DIS down to the size of the frames that it gets. Its presets stop at half of that, or sooner."""
    dis = CV2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    dis.setFinestScale(0)
    dis.setPatchStride(stride_px)
    dis.setGradientDescentIterations(iterations)
    dis.setVariationalRefinementIterations(refinements)
    return dis


def _tvl1() -> Any:
    if not hasattr(cv2, "optflow"):  # all of OpenCV's packages write to one folder, and the last one wins
        raise MsfError("this OpenCV lacks TV-L1. Run: pip install --force-reinstall opencv-contrib-python-headless")
    return CV2.optflow.DualTVL1OpticalFlow_create()


ESTIMATORS: dict[str, Callable[[], Any]] = {
    "dis": partial(CV2.DISOpticalFlow_create, cv2.DISOPTICAL_FLOW_PRESET_MEDIUM),
    SHARED_DIS: unscaled_dis,
    "farneback": partial(CV2.FarnebackOpticalFlow_create, numLevels=3, winSize=15, numIters=3, polyN=5, polySigma=1.2),
    "tvl1": _tvl1,
}


def opencv_flow(method: str, before: Pixels, after: Pixels) -> NDArray[np.float32]:
    """Two (height, width) frames to (height, width, 2)."""
    flow: NDArray[np.float32] = _estimator(method, before.shape, threading.get_ident()).calc(before, after, None)
    return flow


@lru_cache(maxsize=16)
def _estimator(method: str, shape: tuple[int, ...], thread: int) -> Any:
    """One for each shape and thread: an estimator fits its pyramid to the first frames it sees, and computes in it."""
    return ESTIMATORS[method]()
