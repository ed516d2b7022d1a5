"""The part of `msf demo` that labels every moment of a synthetic recording."""

from pathlib import Path

from msf.decoders.commands.predict import predict
from msf.decoders.commands.train import train_decoder
from msf.decoders.runs.inference import Predictions
from msf.pipeline.commands.extract import extract
from msf.pipeline.recordings.bouts import Bout
from msf.pipeline.recordings.synthetic import render_recordings
from msf.pipeline.system.log import log

RECORDINGS, TESTED = 10, 2
STREAMS = "flow_x,flow_y"  # the frames show only each recording's colours


def demo_recordings(folder: Path, *, overwrite: bool) -> tuple[Predictions, list[Bout]]:
    """The predicted and the true bouts of a new recording."""
    log.info("Rendering synthetic recordings, in which a disc rests and now and then moves right or down.")
    render_recordings(folder / "synthetic", RECORDINGS, tested=TESTED)
    ((name, bouts),) = render_recordings(folder / "synthetic-new", 1, seed=1).items()
    extract(folder / "synthetic", folder / "store", recordings=True, streams=STREAMS, overwrite=overwrite)
    run = train_decoder(folder / "store", folder / "run", overwrite=overwrite)
    return predict(run, folder / "synthetic-new" / name, folder / "bouts.csv", overwrite=True), bouts
