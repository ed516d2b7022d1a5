"""Which files are media, and which images of a folder are the frames of one clip."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

SUFFIXES = {
    "video": "mp4 m4v mov qt avi divx mkv webm ts mts m2ts m2t flv f4v gif apng mpg mpeg mpe m1v m2v vob wmv asf wtv "
    "ogv ogm 3gp 3g2 mxf dv y4m nut ivf rm rmvb mj2 h261 h263 h264 264 avc h265 265 hevc h266 vvc vc1 obu "
    "mjpeg mjpg dav cine ser",
    "image": "jpg jpeg jpe jfif png bmp tif tiff btf webp avif ppm pgm pbm pnm pam pfm jp2 j2k tga pcx qoi exr dpx",
    "sound": "wav wave bwf rf64 w64 caf flac ogg oga opus spx mp3 mp2 mpa m4a m4b aac aif aiff aifc wma mka weba "
    "au snd amr 3ga ac3 eac3 dts ape wv tta tak mpc shn sph voc gsm dsf",
    "features": "npy npz",
}
MEDIA = ("video", "image", "sound")
KINDS = {suffix: kind for kind, suffixes in SUFFIXES.items() for suffix in suffixes.split()}
DIGITS = re.compile(r"(\d+)")
PRECOMPUTED_FLOW = ("flow_", "x_", "y_")  # what mmaction2 and denseflow put beside the frames


def kind_of(name: str) -> str | None:
    """By its suffix alone. media/probing.py looks inside a file."""
    stem, _, suffix = name.rpartition(".")
    return KINDS.get(suffix.lower()) if stem else None


def without_suffix(name: str) -> str:
    return name.rpartition(".")[0] if kind_of(name) else name


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts frame2 before frame10."""
    return [int(part) if index % 2 else part for index, part in enumerate(DIGITS.split(name))]


def numbered_frames(names: Iterable[str]) -> list[str]:
    """The longest series of images that differ only in their numbers, if it holds most of the images."""
    images = [name for name in names if kind_of(name) == "image" and not is_hidden(name)]
    images = [name for name in images if not name.startswith(PRECOMPUTED_FLOW)] or images
    series = defaultdict(list)
    for name in images:
        if DIGITS.search(name):
            series[DIGITS.sub("#", without_suffix(name).lower())].append(name)
    longest = max(series.values(), key=len, default=[])
    return sorted(longest, key=lambda name: natural_order(name.lower())) if 2 * len(longest) >= len(images) else []


def files_of(path: Path) -> list[Path]:
    """The files that make up a clip: itself, or the frames in it."""
    return [path / name for name in numbered_frames(os.listdir(path))] if path.is_dir() else [path]  # noqa: PTH208
