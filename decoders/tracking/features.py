"""The features of the sequence that is tracked: read from a store, or extracted into it."""

from dataclasses import replace

from msf.pipeline.cluster.compute import Compute
from msf.pipeline.commands.extract_sequences import cache_sequences
from msf.pipeline.presets import CROP_PRESETS
from msf.pipeline.recipes import Recipe
from msf.pipeline.sequences.cached import CachedSequence, stored_sequences
from msf.pipeline.sequences.sequence import MotSequence
from msf.pipeline.store.store import Store, is_store
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import log


def with_features(sequence: MotSequence, path: PathLike, recipe: Recipe | None, compute: Compute) -> CachedSequence:
    """Crops follow the gate's recipe, or else the store's. Stored features serve even if the footage is gone."""
    store = Store(path) if is_store(path) else None
    stored = store.recipes.get("detections") if store else None
    # Crops are cut at full size, where the preprocessing versions agree on all but frames of over 8 bits.
    if stored and recipe and replace(stored, version=recipe.version) != recipe:
        differences = replace(stored, version=recipe.version).differences(recipe)
        raise MsfError(f"{path} holds crops with another recipe than the gate: {differences}.")
    if not sequence.footage:
        for known in stored_sequences(store, sequence.name).values() if store else ():
            if (cached := replace(known, sequence=sequence)).has("detections"):
                return cached
        return CachedSequence(sequence)
    chosen = recipe or stored
    encoding = chosen.encoding if chosen and chosen.encoding else CROP_PRESETS["default"]
    found, result = cache_sequences([sequence], path, encoding, {}, compute)
    if result.failed:
        raise MsfError(f"cannot read {result.failed[0].path}: {result.failed[0].reason}.")
    for fault in result.partial:
        log.warning(f"{fault.path} is only partly decoded: {fault.reason}.")
    return found[0]
