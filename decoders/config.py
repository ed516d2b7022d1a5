"""Everything that defines how one decoder is built and trained."""

from dataclasses import asdict, dataclass, fields

from msf.decoders.settings import check_settings, setting
from msf.pipeline.system.hashing import digest_json


@dataclass(frozen=True, kw_only=True)
class Config:
    """The defaults are the paper's recipe. docs/decoders.md explains each setting."""

    decoder: str
    streams: tuple[str, ...]

    embed: int = setting(512, within=(1, 8192))
    hidden: int = setting(256, within=(1, 8192))
    states: int = setting(0, within=(0, 64))  # of `combined`; 0 is one for each stream
    steps: int = setting(256, within=(1, 100_000))  # at most; longer clips are merged down to it
    reduce: int = setting(0, within=(0, 4096))  # the principal components that training keeps; 0 keeps a stream whole

    state: str = setting("shared", among=("shared", "private"))
    gate_hidden: int = setting(0, within=(0, 8192))
    train_gate: str = setting("gumbel", among=("gumbel", "hard", "softmax"))
    test_gate: str = setting("argmax", among=("argmax", "probabilities", "sampled"))
    temperature_start: float = setting(5.0, within=(1e-3, 1e3))
    temperature_decay: float = setting(0.1, within=(0, 100))
    temperature_min: float = setting(0.1, within=(1e-3, 1e3))
    entropy_weight: float = setting(0.001, within=(0, 100))

    pooling: str = setting("last", among=("last", "mean"))
    skip: float = setting(0.0)  # the linear path's share of the logits
    skip_path: str = setting("linear", among=("linear", "ridge"))  # the decoder that it is
    choose_skip: bool = setting(False)  # whether validation may change that share
    stream_loss: float = setting(0.0, within=(0, 100))
    differences: bool = setting(False)

    shape: str = setting("learned", among=("learned", "square", "dilated", "random"))
    channels: int = setting(16, within=(1, 1024))  # of a CNN's first layer; each later one has as many more
    layers: int = setting(4, within=(1, 8))
    crop: int = setting(96, within=(1, 100_000))  # the steps that a CNN trains on at a time

    epochs: int = setting(20, within=(1, 100_000))
    batch_size: int = setting(40, within=(1, 65_536))
    learning_rate: float = setting(1e-3, within=(0, float("inf")))
    cosine: bool = setting(False)
    weight_decay: float = setting(0.0, within=(0, 100))
    dropout: float = setting(0.0, within=(0, 0.99))
    label_smoothing: float = setting(0.0)
    averaging: float = setting(0.0)
    balance: bool = setting(False)
    retrain: bool = setting(False)  # once validation has chosen the epoch, train again with its clips too
    augment: bool = setting(True)  # with whatever views the store has

    def __post_init__(self) -> None:
        object.__setattr__(self, "streams", tuple(self.streams))
        check_settings(self)


SETTINGS = tuple(spec.name for spec in fields(Config) if spec.metadata)


def config_digest(config: Config, *more: object) -> str:
    return digest_json([asdict(config), *more])
