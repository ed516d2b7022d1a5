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
    from msf.decoders.tracking.ablation import ablate_gates
    from msf.decoders.tracking.gate_run import train_gate
    from msf.decoders.tracking.running import track
    from msf.decoders.training import train_decoder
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
            "tracking.ablation": ("ablate_gates",),
            "tracking.gate_run": ("train_gate",),
            "tracking.running": ("track",),
            "training": ("train_decoder",),
        },
    )

__all__ = [
    "StoreDataset",
    "ablate",
    "ablate_gates",
    "demo",
    "evaluate",
    "load_run",
    "predict",
    "track",
    "train_decoder",
    "train_gate",
]
