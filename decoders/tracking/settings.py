"""The tracker's settings. docs/tracking.md explains each."""

from dataclasses import dataclass, fields

from msf.decoders.settings import check_settings, setting


@dataclass(frozen=True, kw_only=True)
class TrackerSettings:
    """Times are in seconds, so one setting serves any frame rate. Costs are in the unit of log-likelihood."""

    scan_s: float = setting(0.25, within=(0, 10))
    branches: int = setting(4, within=(1, 100))
    margin: float = setting(3.7, within=(0, 1e3))
    memory_s: float = setting(5.0, within=(0, 600))
    gate: float = setting(30.0, within=(0, 1e4))
    birth_cost: float = setting(5.5, within=(-1e3, 1e3))
    detection_gain: float = setting(3.0, within=(0, 1e3))
    miss_cost: float = setting(2.2, within=(0, 1e3))
    gap_cost: float = setting(2.2, within=(0, 1e3))
    confidence_weight: float = setting(3.2, within=(0, 1e3))
    start_score: float = setting(0.75)

    camera: bool = setting(True)
    appearance: bool = setting(True)
    appearance_weight: float = setting(2.0, within=(0, 1e3))
    resemblance: float = setting(0.14, within=(-1, 1))
    sharpness: float = setting(11.0, within=(0, 1e3))
    ridge: float = setting(0.03, within=(1e-6, 1e6))
    forgetting_s: float = setting(2.0, within=(1e-3, float("inf")))
    soft_labels: bool = setting(False)

    shortest_s: float = setting(0.35, within=(0, 600))
    fill_s: float = setting(3.0, within=(0, 600))
    smoothing: float = setting(1.15, within=(0, 100))

    def __post_init__(self) -> None:
        check_settings(self)


TRACKER_SETTINGS = tuple(spec.name for spec in fields(TrackerSettings))
