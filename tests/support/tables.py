"""For tests of what msf reads: files to label, and what a source comes to."""

import wave

import numpy as np

from msf.pipeline.datasets.sources import list_source
from msf.pipeline.media.writing import write_video


def write(root, files):
    """`files` maps names to their text."""
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root / name


def touch(root, *names):
    write(root, dict.fromkeys(names, ""))
    return root


def blank_video(path, frames):
    """At 25 frames a second."""
    write_video(path, [np.zeros((32, 32, 3), np.uint8)] * frames)


def silence(path, seconds, rate=8000):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(bytes(2 * rate * seconds))


def rows(source, **options):
    """Each row as "file@start-end label;label subject", sorted."""
    clips = list_source(source, **options).clips
    return sorted(" ".join(filter(None, (clip.id, ";".join(clip.labels), clip.subject))) for clip in clips)


def scored(source, **options):
    clips = list_source(source, **options).clips
    return [(clip.scored_from_s, clip.scored_to_s) for clip in clips if clip.scored_from_s is not None]
