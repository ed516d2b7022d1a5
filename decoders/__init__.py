"""Stage two: everything that learns from a store."""

from typing import TYPE_CHECKING

from msf.pipeline.system.lazy import lazy_exports

if TYPE_CHECKING:
    from msf.decoders.commands.ablate import ablate
    from msf.decoders.commands.ablate_gates import ablate_gates
    from msf.decoders.commands.demo import demo
    from msf.decoders.commands.evaluate import evaluate
    from msf.decoders.commands.explain import explain
    from msf.decoders.commands.predict import predict
    from msf.decoders.commands.shape_filters import shape_filters
    from msf.decoders.commands.track import track
    from msf.decoders.commands.train import train_decoder
    from msf.decoders.commands.train_gate import train_gate
    from msf.decoders.dataset import StoreDataset
    from msf.decoders.runs.run import load_run
    from msf.decoders.shaping.convolution import ShapedConv2d
    from msf.decoders.shaping.lasso import learn_shapes
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "commands.ablate": ("ablate",),
            "dataset": ("StoreDataset",),
            "commands.demo": ("demo",),
            "commands.evaluate": ("evaluate",),
            "commands.predict": ("predict",),
            "runs.run": ("load_run",),
            "shaping.convolution": ("ShapedConv2d",),
            "commands.shape_filters": ("shape_filters",),
            "shaping.lasso": ("learn_shapes",),
            "commands.ablate_gates": ("ablate_gates",),
            "commands.train_gate": ("train_gate",),
            "commands.track": ("track",),
            "commands.train": ("train_decoder",),
            "commands.explain": ("explain",),
        },
    )

__all__ = [
    "ShapedConv2d",
    "StoreDataset",
    "ablate",
    "ablate_gates",
    "demo",
    "evaluate",
    "explain",
    "learn_shapes",
    "load_run",
    "predict",
    "shape_filters",
    "track",
    "train_decoder",
    "train_gate",
]
