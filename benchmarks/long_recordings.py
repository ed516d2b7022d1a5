"""Recordings: what a second of video costs beside the plain loop, and time and memory from an hour to ten.

The long files repeat one joined file, so their scores mean nothing.
"""

import math
import shlex
import shutil
import sys
from argparse import Namespace
from pathlib import Path

from accuracy import write_manifest
from common import arguments, msf, scratch, show, timed
from long_video import ffmpeg

from msf.pipeline import fetch_weights
from msf.pipeline.datasets.sources import list_source
from msf.pipeline.presets import SPECTROGRAM
from msf.pipeline.reader.process import survey
from msf.pipeline.recordings.listed import rows_by_recording

PLAIN_FRAMES, PLAIN_CLIPS = 28, 4
RATE_HZ = 10
# The set that is joined, how it is encoded, and how it is extracted. The video is small, to take minutes.
KINDS = {
    "video": ("basketball", "-preset veryfast", "--rate 2 --backbone resnet18.a1_in1k --size 64"),
    "sound": ("finch", "-c:a flac -sample_fmt s16", "--streams spectrogram"),
}

Row = tuple[str, float, float]


def cost(options: Namespace, folder: Path) -> None:
    """The whole command, against the plain loop before and after it, which is spared its start-up."""
    videos = sorted((options.data / "recordings" / "basketball").glob("*.mp4"))[: options.files]
    surveys = [survey(video) for video in videos]
    length_s, frames = sum(each.end_s for each in surveys), sum(each.frames for each in surveys)
    fetch_weights()

    def plain_frame_s() -> float:
        clips_per_s = timed(sys.executable, options.baselines / "plain_extract.py", "paper", *videos[:PLAIN_CLIPS])
        return 1 / float(clips_per_s.output) / PLAIN_FRAMES

    source = write_manifest(folder / "videos.csv", [(video,) for video in videos], "path")
    before = plain_frame_s()
    ours_s = msf("extract", source, "-o", folder / "cost", "--recordings", "--rate", RATE_HZ).seconds / length_s
    frame_s = (before + plain_frame_s()) / 2
    show(f"a second of 320x240 video, of {length_s:.0f}", "seconds", "times msf's")
    show(f"msf extract --recordings --rate {RATE_HZ}", f"{ours_s:.4f}", 1)
    for name, plain_s in (("every frame", frame_s * frames / length_s), (f"{RATE_HZ} frames", frame_s * RATE_HZ)):
        show(f"plain_extract.py paper, {name}", plain_s, plain_s / ours_s)


def join(options: Namespace, kind: str, output: Path) -> tuple[list[Row], float]:
    """The set's files as one. Returns its rows and its length."""
    name, encoding, _ = KINDS[kind]
    source, rows, start_s = list_source(options.data / "recordings" / name), [], 0.0
    files = dict(list(rows_by_recording(source.clips).items())[: options.files])
    for file, clips in files.items():
        rows += [(clip.labels[0], start_s + clip.segment.start_s, start_s + clip.segment.end_s) for clip in clips]
        start_s += survey(source.root / file, (SPECTROGRAM,) if kind == "sound" else ()).end_s
    inputs = [word for file in files for word in ("-i", source.root / file)]
    graph = f"concat=n={len(files)}:v=0:a=1" if kind == "sound" else f"concat=n={len(files)},scale=160:120,fps=15"
    ffmpeg(*inputs, "-filter_complex", graph, *shlex.split(encoding), output)
    return rows, start_s


def growth(options: Namespace, kind: str, folder: Path) -> None:
    rows, joined_s = join(options, kind, joined := folder / f"{kind}.mkv")
    first = None
    for hours in map(float, options.hours.split(",")):
        (place := folder / f"{kind}-{hours:g}").mkdir()
        length_s, media = 3600 * hours, place / "long.mkv"
        ffmpeg("-stream_loop", -1, "-i", joined, "-t", length_s, "-c", "copy", media)
        repeated = [
            (media.name, label, f"{start_s + turn * joined_s:.4f}", f"{end_s + turn * joined_s:.4f}")
            for turn in range(math.ceil(length_s / joined_s))
            for label, start_s, end_s in rows
            if end_s + turn * joined_s < length_s
        ]
        labels = write_manifest(place / "labels.csv", repeated, "path", "label", "start_s", "end_s")
        store, run = place / "store", place / "run"
        timings = {
            "extract": msf("extract", labels, "-o", store, "--recordings", *shlex.split(KINDS[kind][2])),
            "train-decoder": msf("train-decoder", store, "-o", run, *shlex.split(options.training)),
            "predict": msf("predict", run, store, "-o", place / "bouts.csv"),
        }
        first = first or timings
        for step, timing in timings.items():
            ratios = timing.seconds / first[step].seconds, timing.peak_gb / first[step].peak_gb
            show(kind, step, f"{hours:g}", timing.seconds, timing.peak_gb, *ratios)
        shutil.rmtree(place)


def main() -> None:
    options = arguments(__doc__, cases="cost,video,sound", hours="1,10", files=1000, training="--epochs 2")
    cases = options.cases.split(",")
    with scratch(options) as name:
        folder = Path(name).resolve()
        if "cost" in cases:
            cost(options, folder)
        show("media", "command", "hours", "seconds", "peak GB", "time, to the first length", "memory, likewise")
        for kind in (kind for kind in KINDS if kind in cases):
            growth(options, kind, folder)


if __name__ == "__main__":
    main()
