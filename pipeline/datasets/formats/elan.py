"""ELAN's .eaf files. An annotation's text is its label, and its tier's participant the subject."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from msf.pipeline.datasets.clips import Clip
from msf.pipeline.datasets.label_file import LabelFile
from msf.pipeline.media.segment import Segment
from msf.pipeline.system.arguments import split_names
from msf.pipeline.system.errors import MsfError, check_choice, first_line

FREE_TEXT_VALUES = 20  # with more different texts than this, most of them used once, a tier is a transcript


@dataclass(frozen=True)
class Tier:
    name: str
    participant: str | None
    is_dependent: bool
    annotations: list[tuple[int | None, int | None, str]]  # start and end in ms, unless they are not aligned; text

    @property
    def is_transcript(self) -> bool:
        return len({text for _, _, text in self.annotations}) > max(FREE_TEXT_VALUES, len(self.annotations) / 2)


def read(file: LabelFile) -> None:
    from pympi.Elan import Eaf

    try:
        document = Eaf(str(file.path), suppress_version_warning=True)
        tiers = _tiers(document)
    except Exception as error:  # pympi raises nothing more specific
        raise MsfError(f"{file.path} cannot be read as an ELAN file: {first_line(error)}") from error
    media, origin_ms = _recording(file, document.media_descriptors)
    if media and not any(tier.annotations for tier in tiers):
        file.add_without_events(media)
    for tier in _chosen(file, tiers) if media else ():
        place = f'tier "{tier.name}"'
        for start_ms, end_ms, text in tier.annotations:
            if start_ms is None or end_ms is None:
                file.notes.count("left out {} without times", "annotation", place, warn=True)
            else:
                segment = Segment((start_ms + origin_ms) / 1000, (end_ms + origin_ms) / 1000)
                file.add(place, Clip(media or "", segment, (text.strip() or tier.name,), subject=tier.participant))


def _tiers(document: Any) -> list[Tier]:
    """An annotation that refers to another has that one's times."""
    slots = document.timeslots
    spans: dict[str, tuple[int | None, int | None]] = {}
    parents: dict[str, str] = {}
    for aligned, referring, _, _ in document.tiers.values():
        spans |= {key: (slots[start], slots[end]) for key, (start, end, *_) in aligned.items()}
        parents |= {key: parent for key, (parent, *_) in referring.items()}
    for _ in document.tiers:  # a chain of references is no longer than the number of tiers
        spans |= {key: spans[parent] for key, parent in parents.items() if parent in spans}
    tiers = []
    for name, (aligned, referring, attributes, _) in document.tiers.items():
        texts = {key: fields[2] for key, fields in aligned.items()} | {
            key: fields[1] for key, fields in referring.items()
        }
        annotations = [(*spans[key], text) for key, text in texts.items()]
        tiers.append(Tier(name, attributes.get("PARTICIPANT") or None, "PARENT_REF" in attributes, annotations))
    return tiers


def _chosen(file: LabelFile, tiers: list[Tier]) -> list[Tier]:
    """The tiers that the user names, or else the independent ones that are no transcripts."""
    names = [tier.name for tier in tiers]
    if given := file.options.columns.get("label"):
        wanted = [given] if given in names else split_names(given)
        if not file.in_folder:  # there, files may differ in their tiers
            for name in wanted:
                check_choice("tier", name, names)
    else:
        wanted = [tier.name for tier in tiers if not tier.is_dependent and not tier.is_transcript]
    for tier in (tier for tier in tiers if tier.annotations):
        if tier.name in wanted:
            file.notes.count("Took the labels from {}", "ELAN tier", tier.name)
        else:
            file.notes.count("Left out {} (--column label=TIER,TIER chooses)", "ELAN tier", tier.name)
    return [tier for tier in tiers if tier.name in wanted]


def _recording(file: LabelFile, descriptors: list[dict[str, str]]) -> tuple[str | None, int]:
    """The first linked file that is found, and the time in it at which ELAN's clock starts."""
    names = []
    for descriptor in descriptors:
        urls = filter(None, (descriptor.get("RELATIVE_MEDIA_URL"), descriptor.get("MEDIA_URL")))
        for name in (unquote(url).removeprefix("file://").removeprefix("file:") for url in urls):
            if media := file.linked_file(name):
                return media, int(descriptor.get("TIME_ORIGIN") or 0)
            names.append(name)
    if media := file.finder.named_like(file.path) if names else file.implied_recording():
        return media, int(descriptors[0].get("TIME_ORIGIN") or 0) if descriptors else 0
    file.skip_missing(names[0])
    return None, 0
