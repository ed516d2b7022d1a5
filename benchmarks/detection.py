"""From video alone to tracks: the default against detecting on every frame, and against an older checkout's speed.

`scores` runs the detector once on each of the first `--frames` frames, and keeps the boxes. `speed` times the first
`--timed` frames. `--before` names a folder that holds the older checkout as `msf`; it is timed on two short cuts of
the video, whose difference gives its cost for a frame.
"""

import subprocess
from pathlib import Path

import numpy as np
from common import MSF, arguments, msf, scratch, show, timed

from msf.decoders import track
from msf.decoders.tracking.metrics import score_tracks
from msf.pipeline.datasets.boxes.text import read_boxes
from msf.pipeline.reader.process import survey
from msf.pipeline.sequences.detector import NetworkDetector

CUTS = (2, 14)  # frames


def cut(frames: int) -> Path:
    if not (path := options.work / f"{options.sequence}-{frames}.mp4").exists():
        subprocess.run(["ffmpeg", "-v", "error", "-i", video, "-frames:v", str(frames), "-c", "copy", path], check=True)
    return path


def scores_of(tracks, frames: int) -> list[float]:
    scores = score_tracks(tracks[tracks.frames <= frames], truth[truth.frames <= frames]).summary()
    return [100 * scores[name] for name in ("IDF1", "HOTA", "MOTA")]


def scores() -> None:
    """The default is scored from each of three first frames, since that alone moves IDF1 by some points."""
    part = cut(options.frames)
    if not (output := part.with_suffix(".txt")).exists():
        track(part, output, detect_every=1, overwrite=True)
    show("Every frame", *scores_of(read_boxes(output, is_truth=True), options.frames), "")
    boxes, every = read_boxes(output.with_suffix(".det.txt")), round(fps / NetworkDetector.looks_a_second)
    for first in np.unique(np.arange(3) * every // 3).tolist():
        tracks = track(part, detections=boxes[(boxes.frames - 1) % every == first]).tracks
        show(f"Every {every} frames, from frame {first + 1}", *scores_of(tracks, options.frames), "")


def speed(*words: str) -> None:
    with scratch(options) as folder:
        timing = msf("track", "run", cut(options.timed), "-o", output := Path(folder, "tracks.txt"), *words)
        show(
            " ".join(("track run", *words)),
            *scores_of(read_boxes(output, is_truth=True), options.timed),
            timing.seconds,
        )


def before() -> None:
    with scratch(options) as folder:
        command = ("env", f"PYTHONPATH={options.before}", MSF, "track", "run")
        short_s, long_s = (timed(*command, cut(frames), "-o", Path(folder, f"{frames}.txt")).seconds for frames in CUTS)
    frame_s = (long_s - short_s) / (CUTS[1] - CUTS[0])
    show(f"Before, at {frame_s:.2f} s a frame", "", "", "", short_s + frame_s * (options.timed - CUTS[0]))


if __name__ == "__main__":
    options = arguments(__doc__, sequence="MOT17-11", frames=300, timed=900, parts="scores,speed", before="")
    sequence = options.data / "mot" / options.sequence
    video, truth = sequence / "video.mp4", read_boxes(sequence / "gt/gt.txt", is_truth=True)
    found = survey(video)
    fps = found.frames / found.end_s
    parts = {"scores": scores, "speed": speed, "background": lambda: speed("--detector", "background")}
    show("", "IDF1", "HOTA", "MOTA", "Seconds")
    for name in filter(None, options.parts.split(",")):
        parts[name]()
    if options.before:
        before()
