"""Whole `msf extract` commands against the plain loop, timed before and after each and spared its start-up.

Both sides are held to the same instructions. Each network is prepared before the clock starts.
"""

import os
import shutil
import sys
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from common import arguments, msf, show, timed

from msf.pipeline import Store

INSTRUCTIONS = {
    "all": {},
    "vnni": {"ONEDNN_MAX_CPU_ISA": "AVX512_CORE_VNNI", "MKL_ENABLE_INSTRUCTIONS": "AVX512_E1"},
    "avx2": {"ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"},
}


class Case(NamedTuple):
    options: str
    plain: str  # a script, and its first arguments
    plain_clips: int
    instructions: str = "all"


PAPER_RGB = Case("--preset paper --streams rgb", "plain_extract.py rgb", 16)
CASES = {
    "paper-rgb": PAPER_RGB,
    "paper-rgb-vnni": PAPER_RGB._replace(instructions="vnni"),
    "paper-rgb-avx2": PAPER_RGB._replace(instructions="avx2"),
    "video": Case("--streams video", "plain_video_model.py", 48),
    "dino": Case("--streams dino=facebook/dinov2-small --sampling first --steps 28", "plain_picture_model.py", 12),
    "default": Case("", "plain_extract.py paper", 4),
    "fast": Case("--preset fast", "plain_extract.py paper", 4),
}


def spread(videos: list[Path], number: int) -> list[Path]:
    return [videos[at * len(videos) // number] for at in range(number)] if number < len(videos) else videos


def extract(videos: list[Path], store: Path, *words: str) -> tuple[float, float]:
    """Seconds, and peak GB."""
    shutil.rmtree(store, ignore_errors=True)
    (manifest := store.with_suffix(".csv")).write_text("\n".join(["path", *map(str, videos)]))
    timing = msf("extract", manifest, "-o", store, *words)
    return timing.seconds, timing.peak_gb


def cosines(path: Path, exact: Path) -> np.ndarray:
    """Of each step of the second store's clips."""
    ours, theirs = Store(path), Store(exact)
    pairs = [
        [each.index(name).read(clip.key).values for clip in theirs.clips for name in theirs.recipes]
        for each in (ours, theirs)
    ]
    return np.array([cosine(a, b) for clip in zip(*pairs, strict=True) for a, b in zip(*clip, strict=True)])


def cosine(a: np.ndarray, b: np.ndarray) -> float:
    a, b = a.astype(float), b.astype(float)
    return float(a @ b / np.linalg.norm(a) / np.linalg.norm(b))


def main() -> None:
    options = arguments(__doc__, source="ucf12", cases=",".join(CASES), clips=1000, plain_share=1.0, exact_clips=12)
    videos = spread(sorted((options.data / options.source).glob("*/*")), options.clips)

    def plain(case: Case) -> float:
        script, *words = case.plain.split()
        folder = options.baselines if (options.baselines / script).exists() else Path(__file__).parent
        sample = spread(videos, max(1, round(options.plain_share * case.plain_clips)))
        return float(timed(sys.executable, folder / script, *words, *sample).output)

    show("case", "clips", "seconds", "clips/s", "plain clips/s", "ratio", "peak GB")
    for name in options.cases.split(","):
        case, store = CASES[name], options.work / f"{options.source}-{name}"
        with patch.dict(os.environ, INSTRUCTIONS[case.instructions]):
            extract(videos[:1], store, *case.options.split())
            before, (seconds, peak_gb), after = plain(case), extract(videos, store, *case.options.split()), plain(case)
        rate, baseline = len(videos) / seconds, (before + after) / 2
        show(name, len(videos), seconds, rate, f"{baseline:.3f}", rate / baseline, peak_gb)
        if options.exact_clips:
            exact = options.work / "exact"
            extract(spread(videos, options.exact_clips), exact, *case.options.split(), "--precision", "float32")
            found = cosines(store, exact)
            print(f"cosine to float32 over {len(found)} steps: mean {found.mean():.4f}, lowest {found.min():.4f}")


if __name__ == "__main__":
    main()
