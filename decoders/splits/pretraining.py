"""A leak that no split can close: a frozen network may have learned from the test clips."""

import re
from collections.abc import Iterable

from msf.pipeline.recipes import Recipe
from msf.pipeline.store.store import Store, StoredClip
from msf.pipeline.system.log import count, log

KINETICS_NETWORKS = re.compile(r"xclip|videomae|vjepa", re.IGNORECASE)
KINETICS_FOLDER = re.compile(r"(mini|tiny)?[-_ ]?(kinetics|k(inetics)?[-_ ]?[467]00(\D.*)?)", re.IGNORECASE)
KINETICS_FILE = re.compile(r"[\w-]{11}_\d{6}_\d{6}")  # a YouTube id, and the seconds of the cut


def pretraining_note(recipes: Iterable[Recipe]) -> str:
    """A sentence for a report, with a space before it, or nothing."""
    names = _trained_on_kinetics(recipes)
    return f" {names} learned from Kinetics-400, so a score on clips of Kinetics is not held out." if names else ""


def pretraining_facts(store: Store, streams: Iterable[str], tested: Iterable[StoredClip]) -> dict[str, int]:
    """For the metrics, with a warning: how many test clips a network may have learned from, if any."""
    names = _trained_on_kinetics(store.recipes[stream] for stream in streams)
    if not (found := len({clip.id for clip in tested if names and _is_of_kinetics(clip)})):
        return {}
    log.warning(
        f"these scores are not held out: {names} learned from Kinetics, and the names of {count(found, 'test clip')} "
        "are those of Kinetics. For a held-out score, leave that stream out with --streams."
    )
    return {"test_clips_from_pretraining": found}


def _trained_on_kinetics(recipes: Iterable[Recipe]) -> str:
    names = {recipe.encoding.backbone.name for recipe in recipes if recipe.encoding}
    return " and ".join(sorted(filter(KINETICS_NETWORKS.search, names)))


def _is_of_kinetics(clip: StoredClip) -> bool:
    return bool(KINETICS_FILE.fullmatch(clip.path.stem)) or any(map(KINETICS_FOLDER.fullmatch, clip.path.parts[:-1]))
