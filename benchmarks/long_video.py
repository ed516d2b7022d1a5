"""Timelines: speed and memory on six minutes of 1080p and on ten times that, and accuracy on joined test clips."""

import json
import random
import subprocess
from pathlib import Path

from accuracy import write_manifest
from common import arguments, msf, scratch, show, store_of

from msf.pipeline.readers import probe_duration_s


def join(paths: list[Path], output: Path, *options: str) -> Path:
    listing = output.with_suffix(".txt")
    listing.write_text("".join(f"file '{path.resolve()}'\n" for path in paths))
    subprocess.run(["ffmpeg", "-v", "error", "-f", "concat", "-safe", "0", "-i", listing, *options, output], check=True)
    return output


def main() -> None:
    options = arguments(__doc__, repeats="1,10", clips=60)
    with scratch(options) as name:
        folder = Path(name)
        lists = options.data / "ucf-lists" / "testlist01.txt"
        msf("train-decoder", store_of(options, "ucf12"), "-o", folder / "run", "--test-list", lists)
        (split,) = json.loads((folder / "run" / "splits.json").read_text()).values()
        clips = [options.data / "ucf12" / clip for clip in random.Random(0).sample(split["test"], options.clips)]
        joined, rows, start_s = (
            join(clips, folder / "joined.mp4", "-fps_mode", "vfr", "-crf", "18", "-preset", "veryfast"),
            [],
            0.0,
        )
        for clip in clips:
            rows.append((joined.name, clip.parent.name, start_s, start_s := start_s + probe_duration_s(clip)))
        truth = write_manifest(folder / "truth.csv", rows, "path", "label", "start_s", "end_s")
        print(
            msf("evaluate", folder / "run", truth, "-o", options.work / "timeline", "--timeline", "--overwrite").output
        )

        show("video, s", "predict --timeline, s", "times real time", "peak GB")
        for repeats in map(int, options.repeats.split(",")):
            video = join(
                [options.data / "odd-videos" / "long_1080p_videoonly_lowbitrate.mp4"] * repeats,
                folder / f"{repeats}.mp4",
                "-c",
                "copy",
            )
            timing = msf("predict", folder / "run", video, "-o", folder / f"{repeats}.csv", "--timeline")
            show(length_s := probe_duration_s(video), timing.seconds, length_s / timing.seconds, timing.peak_gb)


if __name__ == "__main__":
    main()
