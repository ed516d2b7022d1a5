"""ActivityNet's JSON, which THUMOS and other benchmarks use too: segments and a subset for each video id."""

import math

import msgspec

from msf.pipeline.datasets.clips import SPLIT_NAMES, Clip
from msf.pipeline.datasets.label_file import LabelFile
from msf.pipeline.media.segment import Segment


class Annotation(msgspec.Struct):
    segment: tuple[float, float]
    label: str | int


class AnnotatedVideo(msgspec.Struct):
    annotations: list[Annotation] = []
    subset: str = ""


class Benchmark(msgspec.Struct):
    database: dict[str, AnnotatedVideo]


def recognises(file: LabelFile) -> bool:
    content = file.path.read_bytes()
    return b'"annotations"' in content and b'"segment"' in content


def read(file: LabelFile) -> None:
    """mmaction2 keeps the videos at the top, without "database" above them."""
    if b'"database"' in file.path.read_bytes():
        videos = file.read_json(Benchmark, "ActivityNet JSON").database
    else:
        videos = file.read_json(dict[str, AnnotatedVideo], "ActivityNet JSON")
    for name, video in videos.items():
        place, split = f'video "{name}"', SPLIT_NAMES.get(video.subset.strip().lower())
        if video.subset and not split:
            file.problems.append(f'{place}: the subset is "{video.subset}", not training, validation or testing')
        if not (media := file.finder.by_name(f"v_{name}") or file.linked_file(name)):
            file.skip_missing(name)
            continue
        for annotation in video.annotations:
            if not all(map(math.isfinite, annotation.segment)) or annotation.label == "":
                file.problems.append(f"{place}: an annotation lacks its label, its start or its end")
                continue
            start_s, end_s = (round(max(0, time_s), 6) for time_s in annotation.segment)
            file.add(place, Clip(media, Segment(start_s, end_s), (str(annotation.label),), split=split))
        if not video.annotations:
            file.add(place, Clip(media, split=split))
