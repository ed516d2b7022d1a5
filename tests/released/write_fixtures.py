"""Writes the fixtures of a release: `python write_fixtures.py FOLDER`, with that release installed.

It follows the manual and the tests of c0e923b, so it runs with that commit only. FOLDER's path is recorded in the
store and in the runs, so choose a neutral one, and copy the folder here afterwards.
"""

import os
import shutil
import sys
import wave
from pathlib import Path

import numpy as np
from scenes import detected, walkers, write_sequence

from msf.decoders import ablate, predict, track, train_decoder, train_gate
from msf.pipeline import extract, extract_sequences
from msf.pipeline.media.writing import write_video
from msf.pipeline.synthetic import CLASSES, draw_clip

NETWORK = "resnet18.a1_in1k"
SMALL = {"embed": 4, "hidden": 4}

os.chdir(sys.argv[1])
for number, label in enumerate(("disc_left", "disc_up")):
    for clip in range(4):
        frames, _ = draw_clip(CLASSES[label], np.random.default_rng([number, clip]))
        write_video(Path(f"videos/{label}/{clip}.mp4"), [frame[::2, ::2].copy() for frame in frames[:16]])
extract("videos", "store", preset="fast", backbone=NETWORK, size=112)
predict(train_decoder("store", "run", settings=SMALL), "store", "run.csv", probabilities=True)
ablation = ablate("store", "ablation", decoder="linear,stochastic", folds=2, settings=SMALL)
predict(ablation, "store", "ablation.csv", probabilities=True)

for label, pitch_hz in (("low", 400), ("high", 3000)):
    Path("sounds", label).mkdir(parents=True)
    for clip in range(4):
        noise = np.random.default_rng([pitch_hz, clip]).standard_normal(2400)
        tone = np.sin(2 * np.pi * pitch_hz * (1 + clip / 20) * np.arange(2400) / 8000)
        with wave.open(f"sounds/{label}/{clip}.wav", "wb") as file:
            file.setparams((1, 2, 8000, 0, "NONE", ""))
            file.writeframes((8000 * tone + 2000 * noise).astype("<i2").tobytes())
extract("sounds", "sound-store")
sound_run = train_decoder("sound-store", "sound-run", epochs=20, settings={"hidden": 8, "channels": 4, "layers": 2})
predict(sound_run, "sound-store", "sound-run.csv", probabilities=True)

truth = walkers(12, people=5)
write_sequence(Path("scene"), truth, detected(truth))
extract_sequences("scene", "crops", backbone=NETWORK)
gate_settings = {"state": 16, "embed": 8, "batches": 25, "n_max": 10, "learning_rate": 0.005}
train_gate("crops", "gate", cue="joint", epochs=4, settings=gate_settings)
track("scene", "tracks.txt", store="crops", gate="gate")

for pattern in ("**/figures", "**/tables"):  # no command reads a report
    for folder in list(Path().glob(pattern)):
        shutil.rmtree(folder)
for page in Path().glob("**/report.html"):
    page.unlink()
