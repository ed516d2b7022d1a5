"""TV-L1 flow (Zach, Pock and Bischof, 2007) for a batch of frame pairs, in torch. It needs no weights.

The number of iterations is fixed: a pair's flow then does not depend on its batch, and a GPU never waits for the host.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

DATA_WEIGHT = 0.15  # lambda, for intensities in 0..255
COUPLING = 0.3  # theta
TIME_STEP = 0.25  # tau
WARPS, ITERATIONS = 4, 20
SMALLEST_SIDE_PX = 12


def tvl1_flow(before: Tensor, after: Tensor) -> Tensor:
    """Two (batch, 1, height, width) in 0..255 to (batch, 2, height, width)."""
    size = before.shape[2:]
    if min(size) < 2 * SMALLEST_SIDE_PX:
        flow = before.new_zeros(len(before), 2, *size)
    else:
        half = [(side + 1) // 2 for side in size]
        coarse = tvl1_flow(*(F.interpolate(frame, half, mode="bilinear", antialias=True) for frame in (before, after)))
        growth = before.new_tensor([size[1] / half[1], size[0] / half[0]]).view(1, 2, 1, 1)
        flow = F.interpolate(coarse, size, mode="bilinear") * growth
    return _refine(before, after, flow)


def _refine(before: Tensor, after: Tensor, flow: Tensor) -> Tensor:
    slope_y, slope_x = torch.gradient(after, dim=(2, 3))
    target = torch.cat([after, slope_x, slope_y], dim=1)
    dual_x, dual_y = torch.zeros_like(flow), torch.zeros_like(flow)
    reach = DATA_WEIGHT * COUPLING
    for _ in range(WARPS):
        warped, slope = _warp(target, flow).split([1, 2], dim=1)
        steepness = slope.square().sum(1, keepdim=True).clamp(min=1e-6)
        offset = warped - before - (slope * flow).sum(1, keepdim=True)
        for _ in range(ITERATIONS):
            residual = offset + (slope * flow).sum(1, keepdim=True)  # of brightness constancy, linearised
            flow = flow - (residual / steepness).clamp(-reach, reach) * slope  # the data term's thresholding step
            flow = flow + COUPLING * (_backward(dual_x, 3) + _backward(dual_y, 2))
            change_x, change_y = (TIME_STEP / COUPLING * _forward(flow, dim) for dim in (3, 2))
            norm = 1 + torch.hypot(change_x, change_y)
            dual_x, dual_y = (dual_x + change_x) / norm, (dual_y + change_y) / norm  # Chambolle's projection
    return flow


def _warp(image: Tensor, flow: Tensor) -> Tensor:
    height, width = flow.shape[2:]
    x = (torch.arange(width, device=flow.device) + flow[:, 0]) * (2 / (width - 1)) - 1
    y = (torch.arange(height, device=flow.device)[:, None] + flow[:, 1]) * (2 / (height - 1)) - 1
    return F.grid_sample(image, torch.stack([x, y], dim=-1).clamp(-1, 1), align_corners=True)


def _forward(field: Tensor, dim: int) -> Tensor:
    return field.diff(dim=dim, append=field.narrow(dim, -1, 1))


def _backward(field: Tensor, dim: int) -> Tensor:
    return field.diff(dim=dim, prepend=torch.zeros_like(field.narrow(dim, 0, 1)))
