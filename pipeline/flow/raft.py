"""torchvision's RAFT (Teed and Deng, 2020), the large model with its default weights."""

import threading
from functools import cache
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from msf.pipeline.system.errors import MsfError, first_line

SMALLEST_SIDE_PX = 128  # its correlation pyramid needs that much; sides must also divide by 8

_in_use = threading.Lock()  # the model keeps its correlation pyramid as state, and a worker's threads share the model


def raft_flow(before: Tensor, after: Tensor) -> Tensor:
    """Two (batch, 1, height, width) in 0..255 to (batch, 2, height, width)."""
    height, width = before.shape[2:]
    padding = [(0, max(SMALLEST_SIDE_PX - side, -side % 8)) for side in (width, height)]
    frames = [F.pad(frame / 127.5 - 1, [*padding[0], *padding[1]], mode="replicate") for frame in (before, after)]
    with _in_use:
        flow: Tensor = load_raft(before.device)(*(frame.expand(-1, 3, -1, -1) for frame in frames))[-1]
    return flow[:, :, :height, :width]


@cache
def load_raft(device: torch.device) -> nn.Module:
    from torchvision.models.optical_flow import Raft_Large_Weights, raft_large

    weights = Raft_Large_Weights.C_T_SKHT_V2
    try:  # weights_only reads tensors and runs no code; the hash is the one in the file's name
        state = weights.get_state_dict(progress=False, check_hash=True, weights_only=True)
    except (OSError, RuntimeError) as error:
        raise MsfError(
            f"cannot download RAFT's weights ({first_line(error)}). Run `msf fetch-weights --flow raft` where there is "
            f"a network, or put {weights.url} in {Path(torch.hub.get_dir(), 'checkpoints')}."
        ) from error
    model: nn.Module = raft_large()
    model.load_state_dict(state)
    return model.to(device).eval()
