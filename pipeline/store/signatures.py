"""The signatures of a store's files, by fingerprint, in immutable files that are named by their checksum."""

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from msf.pipeline.media.signature import THUMBNAIL_PX, Signature
from msf.pipeline.system.files import write_bytes
from msf.pipeline.system.hashing import digest_bytes, digest_files

FOLDER = "signatures"


def write_signatures(store: Path, signatures: Mapping[str, Signature]) -> None:
    blank = np.zeros((THUMBNAIL_PX, THUMBNAIL_PX, 3), np.uint8)
    rows = signatures.values()
    content = io.BytesIO()
    np.savez(
        content,
        fingerprints=np.array([fingerprint.encode() for fingerprint in signatures]),
        formats=np.array([row.format.encode(errors="replace") for row in rows]),
        created_at=np.array([row.created_at or 0 for row in rows], np.float64),
        backgrounds=np.array([blank if row.background is None else row.background for row in rows]),
    )
    write_bytes(store / FOLDER / f"{digest_bytes(content.getvalue())}.npz", content.getvalue())


def read_signatures(store: Path) -> dict[str, Signature]:
    """A damaged file is passed over, so the next `extract` reads its signatures again."""
    signatures = {}
    for path in sorted((store / FOLDER).glob("[!.]*.npz")):
        if digest_files(path) == path.stem:
            with np.load(path) as file:
                columns = (file[name] for name in ("fingerprints", "formats", "created_at", "backgrounds"))
                for fingerprint, format_, created_at, background in zip(*columns, strict=True):
                    signatures[fingerprint.decode()] = Signature(
                        format_.decode(), float(created_at) or None, background if background.any() else None
                    )
    return signatures
