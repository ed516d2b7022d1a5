"""The features of one clip in one stream."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class Features:
    values: NDArray[np.float16]  # (steps, dim); no steps if the clip lacks the stream, as a photograph lacks flow
    times_s: NDArray[np.float64]  # (steps,) from the start of the file
    duration_s: float  # of the clip; 0 for a single frame
    damage: str = ""  # why the clip is only partly decoded

    def __post_init__(self) -> None:
        if self.values.ndim != 2 or self.times_s.shape != self.values.shape[:1]:
            raise ValueError(
                f"values {self.values.shape} and times_s {self.times_s.shape} must be (steps, dim) and (steps,)"
            )
