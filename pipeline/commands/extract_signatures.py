"""The last step of `msf extract`: the signatures of extracted files that have none yet."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched

from msf.pipeline.cluster.compute import granted_cpus
from msf.pipeline.reader.signatures import signature_reader
from msf.pipeline.store.signatures import read_signatures, write_signatures
from msf.pipeline.store.store import Store, StoredClip
from msf.pipeline.system.kinds import kind_of
from msf.pipeline.system.log import progress

FILES_A_READER = 200  # starting one costs as much as reading a hundred signatures
FILES_A_WRITE = 2000


def extract_signatures(store: Store, clips: Sequence[StoredClip], *, timeout_s: float) -> None:
    """Of recordings, pass only those that are stored."""
    stored = read_signatures(store.path)
    paths = {
        clip.fingerprint: clip.path
        for clip in clips
        if clip.fingerprint
        and clip.fingerprint not in stored
        and kind_of(clip.clip.file) != "features"
        and (clip.listing.recordings or store.is_stored(clip))
    }
    if not (missing := list(paths)):
        return
    threads = ThreadPoolExecutor(min(granted_cpus(), 1 + len(missing) // FILES_A_READER))
    with signature_reader(timeout_s=timeout_s) as read, progress("Signatures", len(missing), "files") as advance:
        try:
            for batch in batched(missing, FILES_A_WRITE, strict=False):
                found = {}
                for fingerprint, signature in zip(batch, threads.map(read, map(paths.__getitem__, batch)), strict=True):
                    advance(1)
                    if signature:
                        found[fingerprint] = signature
                if found:
                    write_signatures(store.path, found)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
