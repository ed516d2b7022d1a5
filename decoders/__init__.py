"""Stage two: everything that learns from a store."""

from typing import TYPE_CHECKING

from msf.pipeline.lazy import lazy_exports

if TYPE_CHECKING:
    from msf.decoders.ablation import ablate
    from msf.decoders.dataset import StoreDataset
    from msf.decoders.demonstration import demo
    from msf.decoders.evaluation import evaluate
    from msf.decoders.prediction import predict
    from msf.decoders.run import load_run
    from msf.decoders.shaping.convolution import ShapedConv2d
    from msf.decoders.shaping.filters import shape_filters
    from msf.decoders.shaping.lasso import learn_shapes
    from msf.decoders.tracking.ablation import ablate_gates
    from msf.decoders.tracking.running import track
    from msf.decoders.tracking.training import train_gate
    from msf.decoders.training import train_decoder
    from msf.decoders.xnn.explanation import explain
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "ablation": ("ablate",),
            "dataset": ("StoreDataset",),
            "demonstration": ("demo",),
            "evaluation": ("evaluate",),
            "prediction": ("predict",),
            "run": ("load_run",),
            "shaping.convolution": ("ShapedConv2d",),
            "shaping.filters": ("shape_filters",),
            "shaping.lasso": ("learn_shapes",),
            "tracking.ablation": ("ablate_gates",),
            "tracking.training": ("train_gate",),
            "tracking.running": ("track",),
            "training": ("train_decoder",),
            "xnn.explanation": ("explain",),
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
