"""From a TOML grid, or the defaults, to the configurations that an ablation compares."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any, ClassVar, Self

from msf.decoders.catalogue import configure, default_decoder
from msf.decoders.config import SETTINGS, Config
from msf.decoders.learning.passes import sized
from msf.pipeline.store.store import Store
from msf.pipeline.system.arguments import split_names
from msf.pipeline.system.errors import UsageError, check_choice, check_seed
from msf.pipeline.system.files import PathLike, read_toml

MAX_VARIANTS = 10_000
PLURALS = {"decoders": "decoder", "seed": "seeds"}
FUSING = ("separate", "combined", "stochastic")

Held = Collection[frozenset[str]]  # the sets of streams that a store's labelled clips, or recordings, have


@dataclass(frozen=True)
class Variant:
    """One row of an ablation's table."""

    store: int  # its position among the stores
    config: Config

    @property
    def inputs(self) -> tuple[object, ...]:
        """Variants that agree on these read the same batches."""
        return self.store, self.config.streams, self.config.steps


@dataclass
class Grid:
    """`axes` holds the values to try of `decoder`, `streams` and any setting."""

    settings: ClassVar[Sequence[str]] = SETTINGS

    axes: dict[str, list[Any]] = field(default_factory=dict)
    seeds: list[int] = field(default_factory=lambda: [0])
    folds: int | None = None

    @classmethod
    def read(cls, grid: PathLike | Mapping[str, Any] | None, overrides: Mapping[str, Any]) -> Self:
        content = dict(grid or {}) if grid is None or isinstance(grid, Mapping) else read_toml(Path(grid))
        if list(content) == ["grid"] and isinstance(content["grid"], dict):
            content = content["grid"]
        axes = {}
        for key, values in (*content.items(), *overrides.items()):
            name = PLURALS.get(key.lower(), key.lower().replace("-", "_"))
            check_choice("grid key", name, ("decoder", "streams", "seeds", "folds", *cls.settings))
            axes[name] = list(values) if isinstance(values, list | tuple) else [values]
            if not axes[name]:
                raise UsageError(f"the grid lists no value for {key}.")
        folds, seeds = axes.pop("folds", [None]), axes.pop("seeds", [0])
        if len(folds) > 1 or not isinstance(folds[0], int | None):
            raise UsageError(f"folds is {folds}, but must be one number: how many folds to make.")
        if not all(isinstance(name, str) for name in axes.get("decoder", ())):
            raise UsageError('decoder must list names, such as ["linear", "stochastic"].')
        if not all(isinstance(names, str | list | tuple) for names in axes.get("streams", ())):
            raise UsageError('streams must list subsets, such as ["rgb", "flow_x,flow_y"].')
        return cls(axes, seeds, folds[0])

    def streams_in(self, store: Store) -> list[str]:
        """All that any variant may use."""
        subsets = [split_names(subset) for subset in self.axes.get("streams", [None])]
        return store.filled([name for subset in subsets for name in subset] if all(subsets) else ())

    def variants(self, stores: Sequence[Store], held: Sequence[Held], clips: int = 0) -> list[Variant]:
        """`held` is by store. The settings suit so many labelled `clips`; the streams do not depend on that."""
        for seed in self.seeds:
            if type(seed) is not int:
                raise UsageError(f"the seed {seed!r} is not a whole number.")
            check_seed(seed, "a seed")
        if (size := math.prod(map(len, self.axes.values()))) > MAX_VARIANTS:
            raise UsageError(f"the grid has {size:,} configurations, past the limit of {MAX_VARIANTS:,}.")
        settings = {name: values for name, values in self.axes.items() if name in self.settings}
        variants = [
            Variant(position, sized(self._configure(store, decoder, streams, given), store, clips, given))
            for position, store in enumerate(stores)
            for subset in self.axes.get("streams", [None])
            for decoder, streams in self._rows(store, split_names(subset), held[position])
            for given in (dict(zip(settings, values, strict=True)) for values in product(*settings.values()))
        ]
        return list(dict.fromkeys(variants))

    def _configure(self, store: Store, decoder: str, streams: Sequence[str], settings: Mapping[str, Any]) -> Config:
        return configure(store, decoder, streams, settings)

    def _rows(self, store: Store, named: Sequence[str], held: Held) -> list[tuple[str, Sequence[str]]]:
        """Each decoder with its streams: those `named`, or else all that anything labelled has."""
        streams = named or [name for name in store.filled() if any(name in has for has in held)]
        if "decoder" in self.axes:
            return [(decoder, streams) for decoder in self.axes["decoder"]]
        # A stream that some clips lack is not tried alone, since every row would have to do without those clips.
        alone = [name for name in streams if all(name in has for has in held if has.intersection(streams))]
        return [
            (decoder, subset)
            for decoder in self._default_decoders(store, streams)
            for subset in ([[name] for name in alone] if decoder == "single" else [streams])
        ]

    def _default_decoders(self, store: Store, streams: Sequence[str]) -> Sequence[str]:
        """Each stream alone, the paper's ways to fuse them, the two probes, and the default decoder."""
        if (usual := default_decoder(store, streams)) == "shaped-cnn":
            return "linear", "ridge", "square-cnn", usual
        return "single", *(FUSING if len(streams) > 1 else ()), "linear", "ridge", usual
