"""From an encoding to its network."""

from collections.abc import Callable
from typing import Any

from msf.pipeline.backbones.configuration import SOUND_TYPES, is_of_timm, normalisation
from msf.pipeline.backbones.network import Network
from msf.pipeline.backbones.picture_network import PictureNetwork
from msf.pipeline.backbones.sound_networks import Wav2Vec2, Whisper
from msf.pipeline.backbones.timm_network import PlainBackbone
from msf.pipeline.backbones.video_networks import Tubelets, XClip
from msf.pipeline.recipes import Encoding, SoundEncoding
from msf.pipeline.system.errors import MsfError, first_line, preview
from msf.pipeline.weights import Backbone

# By transformers' `model_type`; any other is a `PictureNetwork`.
NETWORKS: dict[str, Callable[[Any, Any], Network]] = {
    "xclip": XClip,
    "videomae": Tubelets,
    "vjepa2": Tubelets,
    **dict.fromkeys(SOUND_TYPES, Wav2Vec2),
    "whisper": Whisper,
}
# A checkpoint may lack these: they serve only training, or a pool that the features then do without.
UNUSED_WEIGHTS = ("mask_token", "masked_spec_embed", "pooler.", "predictor.")


def load_network(encoding: Encoding | SoundEncoding) -> Network:
    """On the CPU, and frozen."""
    backbone = encoding.backbone
    if isinstance(encoding, Encoding) and is_of_timm(backbone):
        return PlainBackbone(backbone, encoding.stage, (encoding.height_px, encoding.width_px), encoding.projected)
    model = load_transformers_model(backbone)
    network = NETWORKS.get(model.config.model_type, PictureNetwork)(model, encoding)
    network.mean, network.std = normalisation(backbone)
    return network.eval().requires_grad_(False)


def load_transformers_model(backbone: Backbone, kind: str = "AutoModel") -> Any:
    """In float32, by an Auto class. transformers would fill in missing weights at random, so they are refused."""
    import transformers
    from safetensors import SafetensorError
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    folder = backbone.locate()
    try:
        model, report = getattr(transformers, kind).from_pretrained(
            folder,
            dtype="float32",
            use_safetensors=True,
            trust_remote_code=False,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    except (OSError, RuntimeError, ValueError, SafetensorError) as error:
        raise MsfError(
            f"cannot load the network in {folder} ({first_line(error)}); save or download it anew."
        ) from error
    missing = sorted({*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])})
    if unfit := [name for name in missing if not any(part in name for part in UNUSED_WEIGHTS)]:
        raise MsfError(
            f"the weights in {folder} do not fit its config.json ({preview(unfit, limit=1)}); "
            "save both from one model, with `save_pretrained`."
        )
    if any(name.startswith("pooler.") for name in missing):
        model.pooler = None
    return model
