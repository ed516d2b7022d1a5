"""Every command and its function, on a small and a large input that nothing was tuned to.

The command is timed whole. The function is timed in this process, which has its imports and networks loaded. Beside
them stands a floor that no implementation on these libraries can pass, or a plain loop, from the same run.
"""

import logging
import re
import shutil
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
from common import MSF, arguments, scratch, show, timed
from generated import generated_store

from msf import decoders, pipeline
from msf.decoders.catalogue import DECODERS
from msf.pipeline.datasets.boxes.text import write_boxes
from msf.pipeline.datasets.synthetic import render_dataset
from msf.pipeline.media.boxes import Boxes
from msf.pipeline.recordings.synthetic import render_recordings
from msf.pipeline.system.spreadsheets import write_table

FUNCTIONS = {
    "track extract": "extract_sequences",
    "track run": "track",
    "track train": "train_gate",
    "track ablate": "ablate_gates",
}
WRITE_A_FILE = ("predict", "track run", "search", "suggest")


def ffmpeg(*words):
    return timed("ffmpeg", "-v", "error", "-y", *words).seconds


@cache
def importing(module):
    return f"importing {module}", min(timed(sys.executable, "-c", f"import {module}").seconds for _ in range(3))


@cache
def decoding(path):
    return "FFmpeg decoding it", ffmpeg("-i", path, "-f", "null", "-")


@cache
def reading(folder):
    return "hashing its files", timed("sh", "-c", 'find "$0" -type f -exec cksum {} +', folder).seconds


@cache
def plain_rate(*words):
    return float(timed(sys.executable, options.baselines / words[0], *words[1:]).output)


def plain_extraction(clips):
    return "the plain loop, paper's recipe", clips / plain_rate("plain_extract.py", "paper", *videos[:2])


def row(command, what, inputs, floor, *, keep=None, **given):
    """`keep` names the output, for later rows."""
    path = Path(keep or folder / ("out.txt" if command in WRITE_A_FILE else "out"))
    name = FUNCTIONS.get(command, command.replace("-", "_"))
    function = getattr(pipeline if name in pipeline.__all__ else decoders, name)
    outputs = [] if command in ("inspect", "doctor") else [path]
    if not re.search(options.only, f"{command} {what}"):
        return function(*inputs, *outputs, **given) if keep else None
    flags = [word for key, value in given.items() for word in (f"--{key}", value) if word is not True]
    whole = timed(MSF, *command.split(), *inputs, *flags, *(("-o", path) if outputs else ()))
    clear(path)
    started = time.perf_counter()
    function(*inputs, *outputs, **given)
    seconds = time.perf_counter() - started
    show(
        f"`{command}`",
        what,
        f"{whole.seconds:.1f}",
        f"{seconds:.1f}",
        f"{whole.peak_gb:.1f}",
        "{}: {:.1f}".format(*floor()),
    )
    return None if keep else clear(path)


def clear(path):
    for found in path.parent.glob(f"{path.stem}*" if path.suffix else path.name):
        shutil.rmtree(found) if found.is_dir() else found.unlink()


def crowd(path, frames, people):
    """Boxes that stroll over a square, a tenth of them missed."""
    random = np.random.default_rng(1)
    phases, speeds = random.uniform(0, 7, (people, 2)), random.uniform(0.002, 0.008, (people, 2))
    places = [900, 500] * (1 + np.sin(phases + speeds * np.arange(frames)[:, None, None]))
    rows = np.column_stack([np.arange(frames).repeat(people) + 1, np.zeros(frames * people), places.reshape(-1, 2)])
    rows = np.column_stack([rows, random.normal([40, 100], 1, (len(rows), 2))])
    write_boxes(path / "det/det.txt", Boxes.of(rows[random.random(len(rows)) > 0.1]))
    return path


def torch():
    return importing("torch")


options = arguments(__doc__, only="")
logging.getLogger("msf").setLevel("ERROR")
with scratch(options) as place:
    folder = Path(place).absolute()
    render_dataset(clips := folder / "clips", 16, seed=7)
    render_dataset(few := folder / "few", 2, seed=8)
    videos, long = sorted(few.glob("*/*")), options.data / "odd-videos/long_1080p_videoonly_lowbitrate.mp4"
    ffmpeg("-f", "lavfi", "-i", "testsrc2=1920x1080:30:10", "-preset", "veryfast", hd := folder / "hd.mp4")
    ffmpeg("-f", "lavfi", "-i", "anoisesrc=d=3600", "-ac", 2, hour := folder / "hour.flac")
    ffmpeg("-i", hour, "-t", 5, beep := folder / "short.wav")
    for video in sorted(clips.glob("*/*"))[::2]:
        (frames := folder / "frames" / video.parent.name / video.stem).mkdir(parents=True)
        ffmpeg("-i", video, frames / "%04d.jpg")
    shapes = {"rgb": (5, 1024), "flow_x": (15, 768), "flow_y": (15, 768)}
    large = generated_store(options.work / "ten-thousand", 10_000, 50, shapes, "default")
    store, run, sounds, crops = (folder / name for name in ("store", "run", "sounds", "crops"))
    decoders.predict(
        decoders.train_decoder(pipeline.extract(clips, folder / "warm") and folder / "warm", folder / "warm-run"),
        videos[0],
    )

    show("Command", "Input", "Command, s", "Function, s", "Peak GB", "Floor or baseline, s")
    show(
        "`--help`",
        "",
        min(timed(MSF, "--help").seconds for _ in range(3)),
        "",
        "",
        "{}: {:.2f}".format(*importing("click")),
    )
    for preset in ("default", "fast", "paper"):
        row("extract", f"1 clip, {preset}", [videos[0]], torch, preset=preset)
    row("extract", "96 clips, default", [clips], lambda: plain_extraction(96), keep=store)
    row("extract", "96 clips, fast", [clips], lambda: plain_extraction(96), preset="fast")
    row("extract", "12 clips, paper", [few], lambda: plain_extraction(12), preset="paper")
    for flow, source, number in (("farneback", few, 12), ("tvl1-torch", few, 12), ("tvl1", videos[0], 1)):
        row("extract", f"{number} of them, fast, {flow}", [source], torch, preset="fast", flow=flow)
    row("extract", "48 folders of frames", [folder / "frames"], lambda: plain_extraction(48))
    row("extract", "10 s of 1080p", [hd], lambda: decoding(hd))
    row("extract", "6 min of 1080p, a step a second", [long], lambda: decoding(long), rate=1)
    row("extract", "5 s of sound", [beep], torch)
    row("extract", "an hour of sound", [hour], lambda: decoding(hour), keep=sounds)
    for name, path in (("96 clips", store), ("10,000 clips", large)):
        row("inspect", name, [path], lambda path=path: reading(path))
        row("export", name, [path], lambda path=path: reading(path))
    for name in (name for name, entry in DECODERS.items() if not entry.kind.reads_images):
        row(
            "train-decoder", f"96 clips, {name}", [store], torch, decoder=name, keep=run if name == "anchored" else None
        )
    row("train-decoder", "10,000 clips, 2 epochs", [large], lambda: reading(large), epochs=2, keep=folder / "big-run")
    row("ablate", "96 clips, 45 trials", [store], torch)
    row(
        "ablate",
        "10,000 clips, 10 trials of 2 epochs",
        [large],
        lambda: reading(large),
        decoder="linear,anchored",
        epochs=2,
    )
    row("extract", "400 sounds of 5 s", [options.data / "esc10"], torch, keep=(heard := folder / "heard"))
    for name in ("square-cnn", "shaped-cnn"):
        row("train-decoder", f"400 sounds, {name}", [heard], torch, decoder=name)
    row("evaluate", "96 clips", [run, store], torch)
    row("evaluate", "10,000 clips", [folder / "big-run", large], lambda: reading(large))
    row("predict", "1 clip", [run, videos[0]], torch)
    row("predict", "96 clips", [run, clips], lambda: plain_extraction(96))
    row("predict", "a store of 10,000", [folder / "big-run", large], lambda: reading(large))
    row("predict", "timeline of 10 s of 1080p", [run, hd], lambda: decoding(hd), timeline=True)
    row("predict", "timeline of 6 min of 1080p", [run, long], lambda: decoding(long), timeline=True, window=5)
    row("search", "96 clips, by words", [store, "a triangle"], torch)
    labels = [{"path": str(video), "label": video.parent.name} for video in sorted(clips.glob("*/*"))[::4]]
    write_table(folder / "some.csv", ["path", "label"], labels)
    row("suggest", "96 clips, 24 labelled", [store], torch, manifest=folder / "some.csv")
    render_recordings(filmed := folder / "filmed", 10, seed=9, tested=2)
    steps, segmenter = folder / "steps", folder / "segmenter"
    row("extract", "10 recordings of 12 s", [filmed], torch, recordings=True, keep=steps)
    row("train-decoder", "10 recordings", [steps], torch, keep=segmenter)
    row("predict", "a store of 10 recordings", [segmenter, steps], torch)
    row("doctor", "", [], torch)
    row("explain", "96 clips, 6 classes", [run], torch)
    if re.search(options.only, "explain 573 photographs, 10 classes"):
        pipeline.extract(options.data / "cub10", birds := options.work / "cub10-default")
        row("explain", "573 photographs, 10 classes", [decoders.train_decoder(birds, folder / "birds").path], torch)
    row("shape-filters", "an hour of sound", [sounds], lambda: importing("sklearn.linear_model"))
    row("shape-filters", "96 clips' frames", [store], lambda: importing("sklearn.linear_model"))
    for frames, people in ((100, 10), (10_000, 10), (1000, 200)):
        sequence = crowd(folder / f"crowd-{frames}", frames, people)
        row("track run", f"{frames:,} frames of {people} boxes", [sequence], lambda: importing("scipy.optimize"))
    campus = options.data / "mot/TUD-Campus"
    row("track extract", "71 frames", [campus], torch, keep=crops)
    row("track train", "the same, appearance", [crops], torch)
    if re.search(options.only, "track ablate 250 frames, 11 trials"):
        pipeline.extract_sequences(options.data / "mot/TUD-Stadtmitte", crops)
        row("track ablate", "250 frames, 11 trials", [crops], torch, cue="appearance", tables="cell")
