"""The torch flow methods behind one call."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from msf.pipeline.flow.raft import raft_flow
from msf.pipeline.flow.tvl1 import tvl1_flow
from msf.pipeline.media.footage import Pixels
from msf.pipeline.system.devices import to_device

ESTIMATORS = {"tvl1-torch": tvl1_flow, "raft": raft_flow}
BATCH_PAIRS = {"cpu": 4, "mps": 64, "cuda": 512}


@torch.inference_mode()
def torch_flow(method: str, device: torch.device, pairs: Sequence[Pixels]) -> NDArray[np.float32]:
    """Pairs of one shape, each (2, height, width), to (pairs, height, width, 2)."""
    frames = to_device(torch.from_numpy(np.stack(pairs)), device).float()
    flow: NDArray[np.float32] = ESTIMATORS[method](frames[:, :1], frames[:, 1:]).permute(0, 2, 3, 1).cpu().numpy()
    return flow
