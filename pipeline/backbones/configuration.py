"""What a network takes, as its configuration tells it. That needs no weights."""

from typing import Any

from msf.pipeline.recipes import Encoding, SoundEncoding
from msf.pipeline.system.errors import UsageError
from msf.pipeline.weights import Backbone

# By transformers' `model_type`. For a video network, the setting that holds its number of frames.
VIDEO_TYPES = {"xclip": "num_frames", "videomae": "num_frames", "vjepa2": "frames_per_clip"}
SOUND_TYPES = ("whisper", "wav2vec2", "hubert", "wavlm")
SOUND_RATE_HZ, SOUND_STEP_S = 16_000, 0.1
USUAL_SIDE_PX = 224
PRESET_RESNETS = ("resnet50_clip.openai", "resnet50.a1_in1k", "resnet18.a1_in1k")  # known without importing timm
IMAGENET_MEAN, IMAGENET_STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def own_encoding(backbone: Backbone) -> Encoding | SoundEncoding:
    """Refuses a network that is of none of the three kinds."""
    if backbone.name in PRESET_RESNETS:
        return Encoding(backbone, USUAL_SIDE_PX, USUAL_SIDE_PX)
    if is_of_timm(backbone):
        name, config, _ = timm_config(backbone)
        _, height, width = config["input_size"]
        # A CLIP ResNet's projection is a part of its pool, and fine-tuning replaces the others' with a classifier.
        is_clip = "clip" in name and "ft_" not in name and not name.startswith("resnet") and not backbone.weights_file
        return Encoding(backbone, height, width, projected=is_clip and config["num_classes"] > 0)
    config, preprocessor = backbone.config()
    kind, vision = config.get("model_type"), config.get("vision_config") or config
    if kind in SOUND_TYPES:
        return SoundEncoding(backbone, preprocessor.get("sampling_rate", SOUND_RATE_HZ), 0, 0).with_step(SOUND_STEP_S)
    if kind not in VIDEO_TYPES and not _takes_pictures(kind):
        raise UsageError(
            f'{backbone.weights_file or backbone.name} is a network of the type "{kind}". Choose one for pictures that '
            f"transformers or timm has built in, or one of these types: {', '.join((*VIDEO_TYPES, *SOUND_TYPES))}."
        )
    frames = vision.get(VIDEO_TYPES[kind]) if kind in VIDEO_TYPES else None
    # A video network has positions for one size only, and the preprocessor of any other tells how it is used.
    crop = preprocessor.get("crop_size") if preprocessor.get("do_center_crop", True) else None
    sizes = [crop, preprocessor.get("size"), vision.get("crop_size"), vision.get("image_size")]
    return Encoding(backbone, *_sides(next(filter(None, sizes[2:] if frames else sizes), USUAL_SIDE_PX)), frames=frames)


def normalisation(backbone: Backbone) -> tuple[list[float], list[float]]:
    """The mean and the standard deviation of each colour, for a network of transformers."""
    _, preprocessor = backbone.config()
    if not preprocessor.get("do_normalize", True):
        return [0.0] * 3, [1.0] * 3
    return preprocessor.get("image_mean", IMAGENET_MEAN), preprocessor.get("image_std", IMAGENET_STD)


def is_of_timm(backbone: Backbone) -> bool:
    return not backbone.has_config or "architecture" in backbone.config()[0]


def timm_config(backbone: Backbone) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """The name to create it by, its `pretrained_cfg`, and its constructor's arguments."""
    import timm

    saved = backbone.config()[0] if backbone.has_config else {}
    name = saved.get("architecture", backbone.name)
    if not timm.is_model(name):
        raise UsageError(f'{backbone.name} is a "{name}", which this version of timm lacks; upgrade timm.')
    usual = timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    config = usual.to_dict() | saved.get("pretrained_cfg", {})
    config = {key: value for key, value in config.items() if hasattr(usual, key) and key != "source"}
    return name, config, dict(saved.get("model_args", {}))


def _takes_pictures(kind: str | None) -> bool:
    from transformers.models.auto import modeling_auto as auto

    tasks = ("IMAGE", "IMAGE_CLASSIFICATION", "ZERO_SHOT_IMAGE_CLASSIFICATION")
    is_known = any(kind in getattr(auto, f"MODEL_FOR_{task}_MAPPING_NAMES") for task in tasks)
    others = auto.MODEL_FOR_OBJECT_DETECTION_MAPPING_NAMES | auto.MODEL_FOR_VIDEO_CLASSIFICATION_MAPPING_NAMES
    return (is_known and kind not in others) or kind == "clip_vision_model"


def _sides(size: int | list[int] | dict[str, int]) -> tuple[int, int]:
    """(height, width)"""
    if isinstance(size, dict):
        side = size.get("shortest_edge") or USUAL_SIDE_PX
        return size.get("height") or side, size.get("width") or side
    return (size, size) if isinstance(size, int) else (size[0], size[1])
