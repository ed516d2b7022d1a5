"""`msf demo`: the whole job on a small synthetic data set, with real pretrained weights."""

from dataclasses import dataclass
from pathlib import Path

from msf.decoders.commands.ablate import Ablation, ablate
from msf.decoders.commands.demo_recordings import demo_recordings
from msf.decoders.commands.predict import predict
from msf.decoders.commands.train import train_decoder
from msf.decoders.runs.inference import Predictions
from msf.decoders.runs.run import Run
from msf.decoders.segmentation.run import RecordingRun
from msf.pipeline.commands.extract import extract
from msf.pipeline.datasets.synthetic import render_dataset
from msf.pipeline.recordings.bouts import Bout
from msf.pipeline.system.arguments import command
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import log
from msf.pipeline.system.outputs import refuse_to_replace

CLIPS_A_CLASS = 20


@dataclass(frozen=True)
class Demo:
    run: Run | RecordingRun
    ablation: Ablation
    predictions: Predictions
    bouts: Predictions  # of a new recording
    true_bouts: list[Bout]


@command
def demo(output: PathLike = "msf-demo", *, overwrite: bool = False) -> Demo:
    """Render, extract, train, ablate, and predict on fresh clips. A second call finds most of that done."""
    folder = Path(output)
    if not (folder / "synthetic").is_dir():
        refuse_to_replace(folder, overwrite=overwrite)
    log.info(
        "Rendering a synthetic data set: two classes differ in looks, two in horizontal and two in vertical motion."
    )
    render_dataset(folder / "synthetic", CLIPS_A_CLASS)
    render_dataset(folder / "synthetic-new", 1, seed=1)
    extract(folder / "synthetic", folder / "store", overwrite=overwrite)
    run = train_decoder(folder / "store", folder / "run", overwrite=overwrite)
    ablation = ablate(folder / "store", folder / "ablation")
    predictions = predict(run, folder / "synthetic-new", folder / "predictions.csv", overwrite=True)
    return Demo(run, ablation, predictions, *demo_recordings(folder / "recordings", overwrite=overwrite))
