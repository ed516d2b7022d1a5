"""Networks that take sound. Their last layers keep little but speech, so the features draw on all layers."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from msf.pipeline.backbones.network import Network
from msf.pipeline.recipes import SoundEncoding


class Whisper(Network):
    """Whisper's encoder, with positions for one window instead of for 30 s."""

    def __init__(self, model: Any, encoding: SoundEncoding) -> None:
        from transformers import WhisperFeatureExtractor

        super().__init__()
        self.encoder, self.steps = model.encoder, encoding.window // encoding.hop
        settings = WhisperFeatureExtractor(feature_size=model.config.num_mel_bins)
        self.hop: int = settings.hop_length
        self.taper = nn.Buffer(torch.hann_window(settings.n_fft))
        self.filters = nn.Buffer(torch.from_numpy(settings.mel_filters).float().T)
        self.encoder.config.max_source_positions = positions = encoding.window // self.hop // 2
        self.frames = nn.Buffer(self.hop * torch.arange(2 * positions)[:, None] + torch.arange(settings.n_fft))
        self.encoder.embed_positions = nn.Embedding.from_pretrained(self.encoder.embed_positions.weight[:positions])

    def log_mel(self, samples: Tensor) -> Tensor:
        """As `WhisperFeatureExtractor` has it, but on the device, and without `stft`, which is slow in OpenVINO."""
        padded = F.pad(samples[:, None], (len(self.taper) // 2,) * 2, mode="reflect")[:, 0]
        spectra = torch.view_as_real(torch.fft.rfft(padded[:, self.frames] * self.taper))
        power = spectra.square().sum(-1).mT
        with torch.autocast(samples.device.type, enabled=False):  # faint bands would vanish in 16 bits
            levels = (self.filters @ power).clamp(min=1e-10).log10()
        return (torch.maximum(levels, levels.amax((1, 2), keepdim=True) - 8) + 4) / 4

    def forward(self, samples: Tensor) -> Tensor:
        return _pool(self.encoder(self.log_mel(samples), output_hidden_states=True).hidden_states, self.steps)


class Wav2Vec2(Network):
    """wav2vec 2.0 and its kin, which take the samples themselves."""

    def __init__(self, model: Any, encoding: SoundEncoding) -> None:
        super().__init__()
        self.model, self.steps = model, encoding.window // encoding.hop
        self.standardises: bool = encoding.backbone.config()[1].get("do_normalize", True)

    def forward(self, samples: Tensor) -> Tensor:
        samples = F.layer_norm(samples, samples.shape[1:], eps=1e-7) if self.standardises else samples
        return _pool(self.model(samples, output_hidden_states=True).hidden_states, self.steps)


def _pool(layers: Sequence[Tensor], steps: int) -> Tensor:
    """From each layer's (batch, times, channels) to their mean (batch, steps, channels)."""
    mean = torch.stack([F.layer_norm(layer.float(), layer.shape[-1:]) for layer in layers]).mean(0)
    return F.adaptive_avg_pool1d(mean.mT, steps).mT
