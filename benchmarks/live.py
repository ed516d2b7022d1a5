"""Frames in memory against their files, and `predict --live` through a pipe: its delay, its drops and its memory.

The runs are trained once and kept under --work. `--part` is memory, swings, delay or hour; all by default.
"""

import argparse
import json
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import cycle, islice, pairwise
from pathlib import Path

import av
import cv2
import numpy as np
import psutil
from common import MSF, arguments, msf, scratch, show, store_of

from msf.decoders import load_run, predict, train_decoder
from msf.decoders.runs.run import Run
from msf.decoders.scores.segmentation import Segmentation
from msf.decoders.scores.segments import Agreement, SegmentScores
from msf.decoders.segmentation.excerpts import scored_excerpts
from msf.pipeline import extract
from msf.pipeline.encoder.task import WorkerTask, encode_task
from msf.pipeline.media.sampling import spread_over
from msf.pipeline.media.segment import Segment
from msf.pipeline.media.writing import write_video
from msf.pipeline.reader.protocol import FileJob
from msf.pipeline.recordings.stored import stored_recordings

FPS = 25


def decoded(path: Path) -> tuple[np.ndarray, float]:
    with av.open(str(path)) as container:
        fps = float(container.streams.video[0].guessed_rate or FPS)
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]), fps


def scaled(paths: list[Path], size: tuple[int, int]) -> Iterator[np.ndarray]:
    return (cv2.resize(frame, size) for path in paths for frame in decoded(path)[0])


def held_out_clips(run: Run, most: int) -> list[Path]:
    """Training clips get probabilities near 1, which would hide a gap."""
    split, *_ = json.loads((run.path / "splits.json").read_text()).values()
    return spread_over([clip.path for clip in run.open_store().clips if clip.id in split["test"]], most)


def memory(run: Run, paths: list[Path], title: str) -> None:
    """A file goes through `encode_task`, whose reader stays up, and through `predict`, which starts one."""
    gaps, same, file_s, memory_s, predict_s = [], 0, [], [], []
    for path in paths[:1] + paths:
        (frames, fps), started = decoded(path), time.perf_counter()
        ((streams,),) = encode_task(WorkerTask((FileJob(path, (Segment(),), tuple(run.recipes)),), "auto", 60))
        assert not isinstance(streams, str), streams
        (of_file,) = run.classifier.probabilities(run.classifier.predict_logits([run.align(streams)]).logits)
        file_s.append(time.perf_counter() - started)
        label = run.predict_frames(frames, fps)
        memory_s.append(time.perf_counter() - started - file_s[-1])
        gaps.append(np.abs(of_file - list(label["probabilities"].values())).max())
        same += len(gaps) > 1 and label["label"] == run.classes[of_file.argmax()]
    for path in paths[:4]:
        started = time.perf_counter()
        predict(run, path)
        predict_s.append(time.perf_counter() - started)
    times = (f"{1000 * np.median(seconds[1:]):.0f} ms" for seconds in (memory_s, file_s, predict_s))
    show(
        title,
        f"{same} of {len(paths)}",
        f"{np.median(gaps[1:]):.4f}",
        f"{max(gaps):.4f}",
        sum(gap > 0.02 for gap in gaps[1:]),
        *times,
    )


def pipe(
    run: Path, film: Path, seconds: float, *, real_time: bool, on_line: Callable[[float, psutil.Process], None]
) -> tuple[list[float], str]:
    """Sends the film's packets over and over. Returns when each frame was sent, and what the command said."""
    command = [MSF, "predict", run, "--live", "-", "--every-label"]
    process = psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0)
    assert any(line.startswith(b"Reading") for line in process.stderr), "the command failed"
    reader = threading.Thread(target=lambda: [on_line(json.loads(x)["time_s"], process) for x in process.stdout])
    reader.start()
    sent_at = []
    with av.open(str(film)) as source, av.open(process.stdin, "w", "nut", {"flush_packets": "1"}) as sink:
        stream, started = sink.add_stream_from_template(source.streams.video[0]), time.perf_counter()
        packets = [(bytes(packet), packet.is_keyframe) for packet in source.demux(video=0) if packet.size]
        for number, (content, is_keyframe) in enumerate(islice(cycle(packets), round(seconds * FPS))):
            packet = av.Packet(content)
            packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, FPS), is_keyframe
            packet.pts = packet.dts = number
            time.sleep(max(0, started + number / FPS - time.perf_counter()) * real_time)
            sent_at.append(time.perf_counter())
            sink.mux(packet)
    process.stdin.close()
    reader.join()
    said = process.stderr.read().decode()
    assert not process.wait(), said
    return sent_at, said


def camera_film(path: Path, clips: list[Path], size: tuple[int, int]) -> Path:
    """H.264 as cameras send it, without B-frames."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=FPS, options={"preset": "veryfast", "tune": "zerolatency"})
        stream.codec_context.width, stream.codec_context.height = size
        for frame in scaled(clips, size):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
    return path


def delay(run: Path, film: Path, seconds: float) -> None:
    """From sending a window's last frame to reading its line. On recordings: from the step's own last frame."""
    lines: list[tuple[float, float]] = []
    sent_at, said = pipe(
        run, film, seconds, real_time=True, on_line=lambda s, _: lines.append((s, time.perf_counter()))
    )
    delays_s = [read_at - sent_at[int(np.ceil(time_s * FPS - 0.03)) - 1] for time_s, read_at in lines if time_s > 3]
    show(run.name, len(delays_s), f"{np.median(delays_s):.3f}", f"{max(delays_s):.3f}", said.strip() or "nothing")


def hour(run: Path, film: Path, seconds: float) -> None:
    megabytes = {}

    def weigh(time_s: float, process: psutil.Process) -> None:
        if (twelfths := int(12 * time_s / seconds)) % 2 and (minute := twelfths * seconds / 720) not in megabytes:
            megabytes[minute] = sum(each.memory_info().rss for each in (process, *process.children())) / 1e6

    sent_at, said = pipe(run, film, seconds, real_time=False, on_line=weigh)
    show(f"{run.name}: minute", *megabytes, "Took, s", "Dropped")
    show(
        "Resident MB", *(f"{mb:.1f}" for mb in megabytes.values()), sent_at[-1] - sent_at[0], said.strip() or "nothing"
    )


def swings(path: Path, most: int) -> None:
    """Held-out recordings, from the store and frame by frame, against their labels."""
    run = load_run(path)
    split, *_ = json.loads((path / "splits.json").read_text()).values()
    held_out = [each for each in stored_recordings(run.open_store(), quiet=True) if each.id in split["test"]]
    sides: dict[str, list[Agreement]] = {"file": [], "live": []}
    for excerpt in scored_excerpts(spread_over(held_out, most), {name: at for at, name in enumerate(run.classes)}):
        frames, fps = decoded(excerpt.recording.path)
        labels = {x["time_s"]: x["label"] for x in map(run.live(fps, drop=False).push, frames) if x}
        spans = zip(labels.values(), pairwise([0, *labels]), strict=True)
        rows = [(run.classes.index(label), *span, 1.0) for label, span in spans if label]
        found = {"file": run.segmenter.label(excerpt).found, "live": Segmentation.of(rows, 0, excerpt.truth.end_s)}
        for side, agreements in sides.items():
            agreements.append(Agreement(excerpt.truth, found[side], len(run.classes)))
    for side, scores in zip(sides, map(SegmentScores, sides.values()), strict=True):
        show(f"{path.name}, {side}", len(sides[side]), 100 * scores.accuracy()[0], 100 * scores.segment_f1()[0])


def runs_on_golf(options: argparse.Namespace) -> list[Path]:
    """The default decoder, and the causal one."""
    paths = [options.work / name for name in ("golf-default", "golf-causal")]
    for path in (path for path in paths if not path.exists()):
        extract(options.data / "recordings/golf", store := options.work / "golf-store", recordings=True, rate=15)
        train_decoder(store, path, settings={"causal": path.name == "golf-causal"})
    return paths


def main() -> None:
    options = arguments(__doc__, part="", clips=24, seconds=40.0, minutes=60.0, run="")
    clips = sorted((options.data / "ucf12").glob("[BJ]*/*_g0[1-5]_c01.mp4"))
    run = Path(options.run) if options.run else options.work / "live-run"
    if not run.exists():
        msf("train-decoder", store_of(options, "ucf12"), "-o", run)
    with scratch(options) as folder:
        if options.part in ("", "memory"):
            model = load_run(run)
            assert isinstance(model, Run)
            tested = held_out_clips(model, options.clips)
            large = [Path(folder, f"{clip.stem}.mp4") for clip in tested[::3]]
            for path, clip in zip(large, tested[::3], strict=True):
                write_video(path, scaled([clip], (854, 480)))
            show("Clips", "Same label", "Median gap", "Largest gap", "Over 0.02", "Memory", "File", "`predict`")
            memory(model, tested, "As they are")
            memory(model, large, "Scaled to 854x480")
        if options.part in ("", "swings"):
            show("Run", "Swings", "Accuracy, %", "Segment F1, %")
            for path in runs_on_golf(options):
                swings(path, options.clips)
        if options.part in ("", "delay"):
            film = camera_film(Path(folder, "480p.mp4"), clips[:4], (854, 480))
            show("Run", "Labels", "Median delay, s", "Longest, s", "Dropped")
            for path in (run, *runs_on_golf(options)):
                delay(path, film, options.seconds)
        if options.part in ("", "hour"):
            film = camera_film(Path(folder, "120p.mp4"), clips[:4], (160, 120))
            hour(run, film, 3600)
            hour(runs_on_golf(options)[0], film, 60 * options.minutes)


if __name__ == "__main__":
    main()
