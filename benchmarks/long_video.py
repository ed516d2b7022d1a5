"""Timelines: speed and memory on six minutes of 1080p and on ten times that, and accuracy on joined test clips."""

import json
import random
import subprocess
from pathlib import Path

from accuracy import write_manifest
from common import arguments, msf, scratch, show, store_of

from msf.pipeline.reader.process import survey


def ffmpeg(*words: object) -> None:
    subprocess.run(["ffmpeg", "-v", "error", *map(str, words)], check=True)


def join(paths: list[Path], output: Path) -> Path:
    """Through the concat filter, since the clips differ in their sizes and frame rates."""
    inputs = [word for path in paths for word in ("-i", path)]
    scaled = "".join(f"[{n}]scale=320:240,setsar=1[v{n}];" for n in range(len(paths)))
    graph = scaled + "".join(f"[v{n}]" for n in range(len(paths))) + f"concat=n={len(paths)},fps=30"
    ffmpeg(*inputs, "-filter_complex", graph, "-crf", 18, "-preset", "veryfast", output)
    return output


def main() -> None:
    options = arguments(__doc__, repeats="1,10", clips=60)
    with scratch(options) as name:
        folder = Path(name)
        lists = options.data / "ucf-lists" / "testlist01.txt"
        msf("train-decoder", store_of(options, "ucf12"), "-o", folder / "run", "--test-list", lists)
        (split,) = json.loads((folder / "run" / "splits.json").read_text()).values()
        clips = [options.data / "ucf12" / clip for clip in random.Random(0).sample(split["test"], options.clips)]
        joined, rows, start_s = join(clips, folder / "joined.mp4"), [], 0.0
        for clip in clips:
            rows.append((joined.name, clip.parent.name, start_s, start_s := start_s + survey(clip).end_s))
        truth = write_manifest(folder / "truth.csv", rows, "path", "label", "start_s", "end_s")
        print(
            msf("evaluate", folder / "run", truth, "-o", options.work / "timeline", "--timeline", "--overwrite").output
        )

        show("video, s", "predict --timeline, s", "times real time", "peak GB")
        for repeats in map(int, filter(None, options.repeats.split(","))):
            source = options.data / "odd-videos" / "long_1080p_videoonly_lowbitrate.mp4"
            ffmpeg("-stream_loop", repeats - 1, "-i", source, "-c", "copy", video := folder / f"{repeats}.mp4")
            timing = msf("predict", folder / "run", video, "-o", folder / f"{repeats}.csv", "--timeline")
            show(length_s := survey(video).end_s, timing.seconds, length_s / timing.seconds, timing.peak_gb)


if __name__ == "__main__":
    main()
