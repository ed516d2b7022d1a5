"""A shaped layer's time over a 3x3 `nn.Conv2d`'s, with taps ever further apart."""

import time

import torch
from common import arguments, show

from msf.decoders import ShapedConv2d
from msf.pipeline.system.allocator import keep_freed_memory

HALVES = {
    "near": [(0, 1), (0, 2), (1, 0), (2, 0)],
    "to 12": [(0, 5), (3, -12), (7, 2), (12, 9)],
    "to 60": [(1, 57), (23, -40), (41, 3), (60, 31)],
}


def seconds(layer, x, backward):
    times = []
    for _ in range(12):
        started = time.perf_counter()
        with torch.set_grad_enabled(backward):
            y = layer(x)
        if backward:
            y.backward(y.detach())
        times.append(time.perf_counter() - started)
    return min(times)


arguments(__doc__)
keep_freed_memory()  # as training does; else page faults drown both layers
show("Channels", "Layout", "Type", *(f"{name}: forward, and with backward" for name in HALVES))
for inputs, outputs in ((1, 16), (3, 32), (16, 32), (32, 32), (64, 64), (128, 128)):
    for layout, dtype in (
        (torch.contiguous_format, torch.float32),
        (torch.channels_last, torch.float32),
        (torch.channels_last, torch.bfloat16),
    ):
        x = torch.randn(16, inputs, 64, 2048 // outputs, dtype=dtype).contiguous(memory_format=layout)
        x.requires_grad_(inputs > 1)
        square = torch.nn.Conv2d(inputs, outputs, 3, padding=1).to(dtype, memory_format=layout)
        cells = []
        for half in HALVES.values():
            shaped = ShapedConv2d(inputs, outputs, [(0, 0), *half, *((-a, -b) for a, b in half)]).to(dtype)
            ratios = (seconds(shaped, x, backward) / seconds(square, x, backward) for backward in (False, True))
            cells.append(", ".join(f"{ratio:.2f}" for ratio in ratios))
        show(f"{inputs} to {outputs}", *(str(setting).removeprefix("torch.") for setting in (layout, dtype)), *cells)
