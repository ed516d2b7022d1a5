"""Data sets made by cutting recordings into files of their own, as users do before they sort them into classes."""

import argparse
import csv
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import av
import numpy as np
from common import msf
from PIL import Image
from scipy.io import wavfile

from msf.pipeline import Store
from msf.pipeline.datasets.synthetic import CLASSES, draw_clip
from msf.pipeline.media.sound import Sound
from msf.pipeline.media.writing import write_video

Row = tuple[str, str, str]  # file, label, group
VIDEOS_A_CLASS, FRAMES_A_VIDEO = 8, 6
DRAWN_CLIPS_A_CLASS = 12
SOUND_HZ, PIECE_S = 32_000, 1


def pieces_store(options: argparse.Namespace, name: str) -> Store:
    """The store of one of `MAKERS`. It is made unless it is there."""
    folder, store = options.work / f"{name}-media", options.work / name
    if not store.exists():
        folder.mkdir(exist_ok=True)
        with (folder / "manifest.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("path", "label", "group"), *MAKERS[name](options.data, folder)])
        msf("extract", folder, "-o", store, "--workers", 1)
    return Store(store)


def _decode(path: Path) -> tuple[np.ndarray, list[np.ndarray]]:
    with av.open(str(path)) as container:
        frames = list(container.decode(video=0))
    return np.array([frame.time for frame in frames]), [frame.to_ndarray(format="rgb24") for frame in frames]


def _golf_phases(data: Path, folder: Path) -> Iterator[Row]:
    phases = defaultdict(list)
    with (data / "recordings/golf/manifest.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            phases[row["path"]].append(row)
    for swing, rows in phases.items():
        times_s, frames = _decode(data / "recordings/golf" / swing)
        for row in rows:
            first, stop = np.searchsorted(times_s, [float(row["start_s"]), float(row["end_s"])])
            write_video(folder / (name := f"{row['label']}-{swing}"), frames[first:stop])
            yield name, row["label"], row["group"]


def _frames(data: Path, folder: Path) -> Iterator[Row]:
    for label in sorted(path.name for path in (data / "ucf12").iterdir() if path.is_dir()):
        for video in sorted((data / "ucf12" / label).glob("*_c01.mp4"))[-VIDEOS_A_CLASS:]:
            frames = _decode(video)[1]
            for at in np.linspace(0, len(frames) - 1, FRAMES_A_VIDEO, dtype=int):
                Image.fromarray(frames[at]).save(folder / (name := f"{video.stem}-{at}.jpg"))
                yield name, label, video.stem


def _song_pieces(data: Path, folder: Path) -> Iterator[Row]:
    for song in sorted((data / "birdsong").glob("*/*.ogg")):
        samples = np.concatenate(list(Sound(song, SOUND_HZ, lambda: None).blocks()))
        for at in range(len(samples) // (size := PIECE_S * SOUND_HZ)):
            wavfile.write(folder / (name := f"{song.stem}-{at}.wav"), SOUND_HZ, samples[at * size : (at + 1) * size])
            yield name, song.parent.name, song.stem


def _drawn(data: Path, folder: Path, *, one_camera: bool) -> Iterator[Row]:
    """The demo's clips, which are all independent. With `one_camera` they share a background."""
    frames, masks = draw_clip(CLASSES["still_square"], np.random.default_rng(0))
    ground = np.where(masks[0][..., None], np.roll(frames[0], frames[0].shape[1] // 2, axis=1), frames[0])
    for number, (label, kind) in enumerate(CLASSES.items()):
        for clip in range(DRAWN_CLIPS_A_CLASS):
            frames, masks = draw_clip(kind, np.random.default_rng([1, number, clip]))
            if one_camera:
                frames = [np.where(mask[..., None], frame, ground) for frame, mask in zip(frames, masks, strict=True)]
            write_video(folder / (name := f"{label}-{clip}.mp4"), frames)
            yield name, label, name


MAKERS = {
    "golf-files": _golf_phases,
    "photographs": _frames,
    "birdsong-pieces": _song_pieces,
    "synthetic": partial(_drawn, one_camera=False),
    "one-camera": partial(_drawn, one_camera=True),
}
