"""OpenCV's flow methods, on the CPU."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from msf.pipeline.media.footage import Pixels

CV2: Any = cv2  # its type stubs lack the factories of the contrib modules
ESTIMATORS: dict[str, Callable[[], Any]] = {
    "dis": partial(CV2.DISOpticalFlow_create, cv2.DISOPTICAL_FLOW_PRESET_MEDIUM),
    "farneback": partial(CV2.FarnebackOpticalFlow_create, numLevels=3, winSize=15, numIters=3, polyN=5, polySigma=1.2),
    "tvl1": lambda: CV2.optflow.DualTVL1OpticalFlow_create(),
}


def opencv_flow(method: str, before: Pixels, after: Pixels) -> NDArray[np.float32]:
    """Two (height, width) frames to (height, width, 2)."""
    flow: NDArray[np.float32] = _estimator(method, before.shape).calc(before, after, None)
    return flow


@lru_cache(maxsize=4)
def _estimator(method: str, shape: tuple[int, ...]) -> Any:
    """One for each shape: DIS and TV-L1 adapt their pyramids to the first frames they see, and keep them."""
    return ESTIMATORS[method]()
