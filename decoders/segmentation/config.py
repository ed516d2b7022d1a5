"""Everything that defines how one decoder of recordings is built and trained."""

from dataclasses import dataclass, fields

from msf.decoders.config import Config
from msf.decoders.settings import setting


@dataclass(frozen=True, kw_only=True)
class StepConfig(Config):
    """docs/segmentation.md explains each setting."""

    causal: bool = setting(False)
    members: int = setting(1, within=(1, 64))  # models whose predictions are averaged
    components: int = setting(128, within=(0, 8192))  # principal components that a stream keeps; 0 keeps it whole
    stride: int = setting(1, within=(1, 64))  # steps that the network takes as one
    substeps: int = setting(1, within=(1, 16))  # labels for each step of the network
    depth: int = setting(5, within=(0, 10))  # dilated layers in a stage
    stages: int = setting(1, within=(1, 8))
    smoothing: float = setting(0.0, within=(0, 100))  # the weight of the loss on jumps from one label to the next
    stretch: float = setting(1.0, within=(1, 8))  # crops play up to this many times faster or slower
    noise: float = setting(0.0, within=(0, 100))
    mixup: float = setting(0.0, within=(0, 0.5))  # the most that a crop takes from another
    stream_dropout: float = setting(0.0, within=(0, 0.9))
    centring: str = setting("auto", among=("auto", "on", "off"))
    decoding: str = setting("semi-markov", among=("semi-markov", "argmax"))

    @property
    def crop_steps(self) -> int:
        """`crop` counts the network's steps, and this the store's."""
        return self.crop * self.stride


SHARED_WITH_CLIPS = (
    *("embed", "hidden", "states", "state", "gate_hidden", "train_gate", "entropy_weight", "test_gate"),
    *("temperature_start", "temperature_decay", "temperature_min", "differences", "shape", "channels", "layers"),
    *("crop", "epochs", "batch_size", "learning_rate", "cosine", "weight_decay", "dropout", "label_smoothing"),
    "averaging",
)
STEP_SETTINGS = (*SHARED_WITH_CLIPS, *(spec.name for spec in fields(StepConfig)[len(fields(Config)) :]))
