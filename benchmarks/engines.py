"""ResNet-50 on one thread in the engines that could run it. It needs a C++ compiler, onnx and onnxruntime."""

import time
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from common import arguments, scratch, show
from onnxruntime import quantization

from msf.pipeline.backbones.engines.choice import engine_for
from msf.pipeline.backbones.engines.samples import sample_inputs
from msf.pipeline.backbones.runner import blueprint_of, resize
from msf.pipeline.encoder.pictures import pictures_of
from msf.pipeline.media.segment import Segment
from msf.pipeline.presets import RecipeOptions

(RECIPE,) = RecipeOptions(preset="paper", sampling="spread", steps=1).recipes(["rgb"])
BLUEPRINT = blueprint_of(RECIPE.encoding)


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = iter(sample_inputs(BLUEPRINT, pictures=16, seed=0).split(1))

    def get_next(self):
        batch = next(self.batches, None)
        return None if batch is None else {"pixels": batch.numpy()}


def compiled_in_bfloat16(network):
    compiled = torch.compile(network, options={"freezing": True})
    return torch.autocast("cpu", torch.bfloat16)(compiled)


def in_onnx_runtime(network, path, *, integers):
    example = torch.zeros(1, *BLUEPRINT.shape, dtype=torch.uint8)
    torch.onnx.export(network, (example,), path, input_names=["pixels"], dynamo=False)
    if integers:
        kinds = {"activation_type": quantization.QuantType.QUInt8, "per_channel": True}
        quantization.quantize_static(path, path := path.with_suffix(".int8"), Samples(), **kinds)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, settings)
    return lambda batch: torch.from_numpy(session.run(None, {"pixels": batch.numpy()})[0])


@torch.no_grad()
def main() -> None:
    options = arguments(__doc__, pictures=24)
    onnxruntime.disable_telemetry_events()
    torch.set_num_threads(1)
    videos = sorted((options.data / "ucf12").glob("*/*"))
    videos = videos[:: len(videos) // options.pictures]
    pixels = resize([pictures_of(video, Segment(), [RECIPE])["rgb"][1][0] for video in videos], RECIPE.encoding)
    network = BLUEPRINT.build()
    expected = network(pixels)
    show("Engine", "ms a picture", "Mean cosine", "Lowest")
    with scratch(options) as folder:
        path = Path(folder, "network.onnx")
        for name, make in {
            "torch, float32": lambda: network,
            "`torch.compile`, bfloat16": lambda: compiled_in_bfloat16(network),
            "ONNX Runtime, float32": lambda: in_onnx_runtime(network, path, integers=False),
            "ONNX Runtime, its own int8": lambda: in_onnx_runtime(network, path, integers=True),
            "OpenVINO, float32": lambda: engine_for(BLUEPRINT, torch.device("cpu"), "float32"),
            "OpenVINO, as `msf` prepares it": lambda: engine_for(BLUEPRINT, torch.device("cpu")),
        }.items():
            engine, seconds, features = make(), [], []
            for picture in pixels.split(1):
                started = time.process_time()
                features.append(engine(picture).float())
                seconds.append(time.process_time() - started)
            cosines = torch.cosine_similarity(torch.cat(features), expected)
            show(name, f"{1000 * np.median(seconds):.0f}", f"{cosines.mean():.4f}", f"{cosines.min():.4f}")


if __name__ == "__main__":
    main()
