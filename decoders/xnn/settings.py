"""An explanation's settings. docs/explaining.md explains each."""

from dataclasses import dataclass

from msf.decoders.settings import check_settings, setting


@dataclass(frozen=True, kw_only=True)
class ExplainSettings:
    x_features: int = setting(5, within=(1, 64))
    q: float = setting(100.0, within=(0, 1e6))
    beta: float = setting(15.0, within=(0, 1e6))
    eta: float = setting(5.0, within=(0, 1e6))

    wide: int = setting(128, within=(1, 4096))  # the talk has 800
    narrow: int = setting(48, within=(1, 4096))  # and 100
    components: int = setting(64, within=(1, 4096))
    reconstructed: int = setting(256, within=(1, 100_000))
    epochs: int = setting(30, within=(1, 100_000))
    learning_rate: float = setting(5e-3, within=(0, 10))

    examples: int = setting(3, within=(0, 20))  # clips shown for each x-feature
    shown: int = setting(10, within=(0, 200))  # test clips explained in full
    measured: int = setting(12, within=(0, 100_000))  # videos of each split, or ten times as many photographs

    def __post_init__(self) -> None:
        check_settings(self)
