"""Folders of .npy and .npz files: which files belong to one clip."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from msf.pipeline.datasets.clips import Clip, Source
from msf.pipeline.datasets.folders import walk
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.kinds import MEDIA, kind_of, without_suffix

VIDEO_FEATURES_NAME = re.compile(r"(.+?)_(timestamps_ms|fps|rgb|flow|resnet|r21d|s3d|i3d|clip|timm|vggish)")
UNNAMED = "features"


@dataclass
class Bundle:
    """The files of one clip, each under the name of its array; an .npz file names its own."""

    clip: Clip
    files: dict[str, Path] = field(default_factory=dict)

    @property
    def paths(self) -> list[Path]:
        return [path for _, path in sorted(self.files.items())]


def holds_features(folder: Path) -> bool:
    """Whether the folder has feature files and no media."""
    found = False
    for kind in (kind_of(name) for _, names in walk(folder) for name in names):
        if kind in MEDIA:
            return False
        found |= kind == "features"
    return found


def bundles_of(source: Source) -> dict[str, Bundle]:
    """The bundles of arrays, by the name that their files share."""
    source = source.merged()
    stems = [without_suffix(clip.file) for clip in source.clips]
    suffixed = all(VIDEO_FEATURES_NAME.fullmatch(stem) for stem in stems)
    bundles: dict[str, Bundle] = {}
    for clip, stem in zip(source.clips, stems, strict=True):
        name, array = match.groups() if suffixed and (match := VIDEO_FEATURES_NAME.fullmatch(stem)) else (stem, UNNAMED)
        bundle = bundles.setdefault(name, Bundle(replace(clip, file=name)))
        if bundle.files.setdefault(array, source.root / clip.file) != source.root / clip.file:
            raise MsfError(
                f"{bundle.files[array]} and {source.root / clip.file} are both features of {name}; keep one."
            )
        if bundle.clip.segment != clip.segment:
            raise MsfError(f"{source.location} cuts {clip.file} into segments, but a file of features is one clip.")
    return bundles
