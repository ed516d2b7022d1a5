"""The sequences of a store that a gate can learn from."""

from collections.abc import Sequence

from msf.pipeline.sequences.cached import CachedSequence, stored_sequences
from msf.pipeline.store.store import Store
from msf.pipeline.system.arguments import split_names
from msf.pipeline.system.errors import MsfError, check_choice, preview
from msf.pipeline.system.hashing import digest_json
from msf.pipeline.system.log import count, log


def labelled_sequences(store: Store, names: str | Sequence[str] | None) -> list[CachedSequence]:
    stored, wanted = stored_sequences(store), split_names(names)
    if not stored:
        raise MsfError(f"{store.path} has no sequences; add some with `msf track extract`.")
    for name in wanted:
        check_choice("sequence", name, stored)
    chosen = [cached for name, cached in stored.items() if name in wanted or not wanted]
    labelled = [cached for cached in chosen if len(cached.boxes("truth"))]
    if not labelled:
        raise MsfError(f"no sequence in {store.path} has ground truth, which is gt/gt.txt or `--truth FILE`.")
    if len(labelled) < len(chosen):
        log.info(f"Left out {count(len(chosen) - len(labelled), 'sequence')} without ground truth.")
    return labelled


def with_crops_only(sequences: Sequence[CachedSequence]) -> list[CachedSequence]:
    filmed = [cached for cached in sequences if cached.fingerprint and len(cached.sequence.detections)]
    if not filmed:
        raise MsfError("appearance needs sequences with footage, and these have only boxes; try --cue motion.")
    if lacking := [c.sequence.name for c in filmed if not (c.has("detections") and c.has("truth"))]:
        raise MsfError(f"the store lacks some features of {preview(lacking)}; run `msf track extract` again.")
    return filmed


def content_hashes(cached: CachedSequence) -> list[str]:
    """Hashes of its footage and of its ground truth. Sequences that share either show the same scene."""
    return [digest for digest in (cached.fingerprint, cached.boxes("truth").digest()) if digest]


def inputs_digest(sequences: Sequence[CachedSequence]) -> str:
    facts = []
    for cached in sequences:
        sequence, recipe = cached.sequence, cached.store.recipes["detections"] if cached.store else None
        boxes = [table.digest() for table in (sequence.detections, sequence.truth) if table]
        crops = cached.fingerprint and [cached.fingerprint, recipe and recipe.identity()]
        facts.append([sequence.size, sequence.fps, sequence.frames, boxes, crops])
    return digest_json(facts)
