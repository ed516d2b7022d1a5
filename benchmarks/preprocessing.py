"""The preprocessing versions: how close CLIP's features are for two copies of a picture, and what decoding costs."""

import subprocess
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import arguments, scratch, show

from msf.pipeline.encoder.task import WorkerTask, encode_task
from msf.pipeline.media.segment import Segment
from msf.pipeline.presets import RecipeOptions
from msf.pipeline.reader.decode import read_job
from msf.pipeline.reader.protocol import FileJob
from msf.pipeline.streams import DEFAULT_STREAMS

VERSIONS, FRAMES, REPEATS = (1, 2), 10, 5
VIDEOS = [
    "input_3sec.mp4",
    "input_3sec_rotation_90deg.mp4",
    "sampleMKV.mkv",
    "bbb_800x640_768kbps_30fps_avc_2b_firstpts_10_sec.mp4",
    "h265_10bits.mp4",
]


def job(path: Path, version: int, streams: list[str], **options: object) -> FileJob:
    recipes = RecipeOptions(**options).recipes(streams)
    return FileJob(path, (Segment(),), tuple(replace(recipe, version=version) for recipe in recipes))


def cosine(one: Path, other: Path, version: int) -> str:
    """The mean over the first frames."""
    jobs = tuple(job(path, version, ["rgb"], sampling="first", steps=FRAMES) for path in (one, other))
    a, b = (result["rgb"].values.astype(float) for (result,) in encode_task(WorkerTask(jobs, "cpu", 60)))
    return f"{np.mean((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)):.3f}"


def reading_ms(paths: list[Path], version: int) -> float:
    """CPU time a clip of the reader's share: decoding, scaling and flow."""
    started = time.process_time()
    for path in paths:
        list(read_job(job(path, version, list(DEFAULT_STREAMS["video"]))))
    return 1000 * (time.process_time() - started) / len(paths)


def main() -> None:
    options = arguments(__doc__)
    odd = [options.data / "odd-videos" / name for name in VIDEOS]
    show("video", *(f"cosine to {copy}, version {v}" for copy in ("PNG frames", "an upright copy") for v in VERSIONS))
    for path in odd:
        with scratch(options) as folder:
            copy = ["ffmpeg", "-v", "error", "-i", path, "-an", "-frames:v", str(FRAMES), "-fps_mode", "passthrough"]
            subprocess.run([*copy, f"{folder}/%d.png"], check=True)
            subprocess.run([*copy, "-c:v", "ffv1", f"{folder}/upright.mkv"], check=True)
            show(path.name, *(cosine(path, Path(folder, name), v) for name in ("", "upright.mkv") for v in VERSIONS))
    show("clips", *(f"reader's CPU ms a clip, version {version}" for version in VERSIONS))
    sets = {"ucf12": sorted((options.data / "ucf12").glob("*/*"))[::100], "720p": odd[:2], "10 bit": odd[4:]}
    for name, paths in sets.items():
        show(name, *np.min([[reading_ms(paths, v) for v in VERSIONS] for _ in range(REPEATS)], axis=0).tolist())


if __name__ == "__main__":
    main()
