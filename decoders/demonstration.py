"""`msf demo`: the whole job on a small synthetic data set, with real pretrained weights."""

from dataclasses import dataclass
from pathlib import Path

from msf.decoders.ablation import Ablation, ablate
from msf.decoders.prediction import Predictions, predict
from msf.decoders.run import Run
from msf.decoders.training import train_decoder
from msf.pipeline.arguments import command
from msf.pipeline.extraction import extract
from msf.pipeline.files import PathLike, refuse_to_replace
from msf.pipeline.messages import log
from msf.pipeline.synthetic import render_dataset

CLIPS_A_CLASS = 20


@dataclass(frozen=True)
class Demo:
    run: Run
    ablation: Ablation
    predictions: Predictions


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
    return Demo(run, ablation, predict(run, folder / "synthetic-new", folder / "predictions.csv", overwrite=True))
