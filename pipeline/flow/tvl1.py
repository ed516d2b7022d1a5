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
        flow = F.interpolate(coarse, size, mode="bilinear")
        flow[:, 0].mul_(size[1] / half[1])
        flow[:, 1].mul_(size[0] / half[0])
    return _refine(before, after, flow)


def _refine(before: Tensor, after: Tensor, flow: Tensor) -> Tensor:
    """In place, with no padding or concatenation in the inner loop: a GPU launches a kernel for each operation."""
    slope_y, slope_x = torch.gradient(after, dim=(2, 3))
    target = torch.cat([after, slope_x, slope_y], dim=1)
    change = flow.new_zeros(2, *flow.shape)  # (along x and y, batch, 2, height, width); 0 at the far edge
    dual, one = torch.zeros_like(change), flow.new_ones(())
    reach, step = DATA_WEIGHT * COUPLING, TIME_STEP / COUPLING
    u, v = flow.split(1, dim=1)
    for _ in range(WARPS):
        warped, slope = _warp(target, flow).split([1, 2], dim=1)
        steepness = slope.square().sum(1, keepdim=True).clamp(min=1e-6)
        offset = (warped - before - (slope * flow).sum(1, keepdim=True)) / steepness
        along_u, along_v = (slope / steepness).split(1, dim=1)
        for _ in range(ITERATIONS):
            residual = offset.addcmul(along_u, u).addcmul_(along_v, v)  # of brightness constancy, linearised
            flow.addcmul_(residual.clamp_(-reach, reach), slope, value=-1)  # the data term's thresholding step
            flow.add_(dual[0], alpha=COUPLING).add_(dual[1], alpha=COUPLING)  # the dual's divergence, in three lines
            flow[..., 1:].sub_(dual[0, ..., :-1], alpha=COUPLING)
            flow[..., 1:, :].sub_(dual[1, ..., :-1, :], alpha=COUPLING)
            torch.sub(flow[..., 1:], flow[..., :-1], out=change[0, ..., :-1])
            torch.sub(flow[..., 1:, :], flow[..., :-1, :], out=change[1, ..., :-1, :])
            norm = one.add(torch.hypot(change[0], change[1]), alpha=step)
            dual.add_(change, alpha=step).div_(norm)  # Chambolle's projection
    return flow


def _warp(image: Tensor, flow: Tensor) -> Tensor:
    height, width = flow.shape[2:]
    x = (torch.arange(width, device=flow.device) + flow[:, 0]) * (2 / (width - 1)) - 1
    y = (torch.arange(height, device=flow.device)[:, None] + flow[:, 1]) * (2 / (height - 1)) - 1
    return F.grid_sample(image, torch.stack([x, y], dim=-1).clamp(-1, 1), align_corners=True)
