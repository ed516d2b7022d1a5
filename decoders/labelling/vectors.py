"""One short vector for each clip: the principal components of what the `ridge` decoder reads."""

from collections.abc import Iterable, Mapping

import numpy as np
import torch

from msf.decoders.config import Config
from msf.decoders.data.alignment import Aligned
from msf.decoders.data.cache import Cache
from msf.decoders.data.standardise import Moments, Standardise
from msf.decoders.learning.classifier import Classifier
from msf.decoders.members import Members
from msf.decoders.models.ridge import RidgeDecoder
from msf.decoders.scaling import LEAST_DEVIATION, exact_principal_axes
from msf.decoders.scores.metrics import Floats
from msf.decoders.task import SingleLabel
from msf.pipeline.system.log import progress

COMPONENTS, SAMPLED_CLIPS = 512, 1500
CLIPS_AT_ONCE = 256


class Projection:
    """All of it is linear in the decoder's inputs, so a linear model of the vectors is such a decoder."""

    @torch.no_grad()
    def __init__(self, config: Config, cache: Cache) -> None:
        self.config, self.cache, self._decoder = config, cache, RidgeDecoder(Members([0]), config, cache.dims, 1)
        self._batches, probe = Classifier(self._decoder, SingleLabel()).batches, self._decoder.probe
        positions = np.random.default_rng(0).permutation(len(cache.keys))[:SAMPLED_CLIPS].tolist()
        chunks = [probe.blocks(batch) for batch in self._batches(map(cache.clip, positions))]
        moments = [Moments() for _ in probe.block_dims]
        for blocks in chunks:
            for found, (values, present) in zip(moments, blocks, strict=True):
                found.add(values[present])
        # The spread and the trend of a photograph do not vary, and must not take weight from its mean.
        varies = np.array([bool(found.mean_and_deviation()[1].mean() > LEAST_DEVIATION) for found in moments])
        weights = np.repeat(list(probe.statistics.values()), probe.streams) * np.maximum(varies, 1e-6)
        probe.scale_blocks(0, moments, weights.tolist())
        rows = torch.cat([probe.inputs(blocks)[0] for blocks in chunks]).numpy()
        self.axes = torch.from_numpy(exact_principal_axes(rows, COMPONENTS))

    @torch.no_grad()
    def __call__(self, clips: Iterable[Aligned], *, means_only: bool = False) -> Floats:
        """(clips, at most COMPONENTS), of about unit length. `means_only` compares a photograph with videos."""
        probe, used = self._decoder.probe, slice(sum(self.cache.dims) if means_only else None)
        inputs = torch.cat([probe.inputs(probe.blocks(batch))[0] for batch in self._batches(clips)])
        return (inputs[:, used] @ self.axes[used]).numpy()

    def of_cache(self) -> Floats:
        vectors = np.empty((len(self.cache.keys), self.axes.shape[1]), np.float32)
        with progress("Reading", len(vectors), "clips") as advance:
            for start in range(0, len(vectors), CLIPS_AT_ONCE):
                positions = range(len(vectors))[start : start + CLIPS_AT_ONCE]
                vectors[start : positions.stop] = self(map(self.cache.clip, positions))
                advance(len(positions))
        return vectors

    @torch.no_grad()
    def decoder(self, weights: Floats, bias: Floats, on_means: Mapping[str, Floats]) -> RidgeDecoder:
        """The one whose scores are `vectors @ weights + bias`, plus the streams' first mean features @ `on_means`."""
        decoder = RidgeDecoder(Members([0]), self.config, self.cache.dims, len(bias))
        decoder.probe.standardise.load_state_dict(self._decoder.probe.standardise.state_dict())
        on_inputs, offset = self.axes @ torch.from_numpy(weights).float(), torch.from_numpy(bias).float()
        for name, matrix in on_means.items():
            stream = self.config.streams.index(name)  # the means are the first blocks
            standardise, first = decoder.probe.standardise[stream], sum(self.cache.dims[:stream])
            assert isinstance(standardise, Standardise)
            scale = standardise.scale[0, : len(matrix), None]
            scaled = (torch.from_numpy(matrix).float() / scale).where(scale != 0, 0)
            on_inputs[first : first + len(matrix)] += scaled
            offset = offset - standardise.shift[0, : len(matrix)] @ scaled
        decoder.probe.set_solution(0, torch.cat([on_inputs, offset[None] + 0.5]))
        return decoder.eval()
