"""Statistics of each feature over a clip's steps."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from msf.decoders.data.batch import Batch
from msf.decoders.decoder import mean_over_steps


def statistics_over_time(x: Tensor, batch: Batch, names: Sequence[str]) -> list[Tensor]:
    """From (members, steps, clips, dim) to (members, clips, dim) for each name."""
    mean = mean_over_steps(x, batch)
    centred = x - mean[:, None] if len(names) > 1 else x

    def trend() -> Tensor:
        """The slope of a fitted line, over a time that runs from -1 to 1."""
        last = (batch.lengths[:, None] - 1).float()
        steps = torch.arange(x.shape[1], device=x.device)[:, None]
        time = (2 * steps - last) / last.clamp(min=1) * batch.valid
        weights = time / time.square().sum(1, keepdim=True).clamp(min=1)
        return (centred * weights[..., None].to(x.dtype)).sum(1)

    statistics: dict[str, Callable[[], Tensor]] = {
        "mean": lambda: mean,
        "spread": lambda: (mean_over_steps(centred.square(), batch) + 1e-6).sqrt(),
        "trend": trend,
        "peak": lambda: x.masked_fill(~batch.valid[..., None], -torch.inf).amax(1),
        "change": lambda: mean_over_steps(x.diff(dim=1, prepend=x[:, :1]).abs(), batch),
    }
    return [statistics[name]() for name in names]
