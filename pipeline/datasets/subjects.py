"""A subject that appears in several files is a group, unless the user has named others."""

from collections import defaultdict
from dataclasses import replace

from msf.pipeline.datasets.clips import Clip, ReadOptions
from msf.pipeline.datasets.notes import Notes

FEWEST_SUBJECTS = 3


def grouped_by_subject(clips: list[Clip], options: ReadOptions, notes: Notes) -> list[Clip]:
    """Only where each labelled recording shows one subject: several in one are roles, such as "male" and "female".

    Nor where most classes have one subject, since then the subjects are what is classified.
    """
    if "group" in options.columns or any(clip.named_group for clip in clips):
        return clips
    in_recording, in_class = defaultdict(set), defaultdict(set)
    for clip in clips:
        if clip.labels or clip.subject:
            in_recording[clip.file].add(clip.subject)
        for label in clip.labels:
            in_class[label].add(clip.subject)
    if any(len(subjects) > 1 or None in subjects for subjects in in_recording.values()):
        return clips
    subject_in = {file: subject for file, (subject,) in in_recording.items()}
    lone_classes = sum(len(subjects) == 1 for subjects in in_class.values())
    if not FEWEST_SUBJECTS <= len(set(subject_in.values())) < len(subject_in) or 2 * lone_classes > len(in_class):
        return clips
    notes.say("Each subject is a group, and stays on one side of every split (--column group= undoes that).")
    return [replace(clip, group=subject_in.get(clip.file)) for clip in clips]
