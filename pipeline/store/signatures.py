"""The signatures of a store's files, by fingerprint, in immutable files that are named by their checksum."""

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from msf.pipeline.media.signature import FIRST_FRAME_PX, THUMBNAIL_PX, Signature
from msf.pipeline.system.files import write_bytes
from msf.pipeline.system.hashing import digest_bytes, digest_files

FOLDER = "signatures"
ROW = np.dtype(  # zero stands for unknown
    [
        ("fingerprint", "S32"),
        ("format", "S128"),
        ("created_at", "<f8"),
        ("background", "u1", (THUMBNAIL_PX, THUMBNAIL_PX, 3)),
        ("first_frame", "u1", (FIRST_FRAME_PX, FIRST_FRAME_PX)),
        ("duration_s", "<f8"),
    ]
)


def write_signatures(store: Path, signatures: Mapping[str, Signature]) -> None:
    table = np.zeros(len(signatures), ROW)
    for row, (fingerprint, signature) in zip(table, signatures.items(), strict=True):
        row["fingerprint"], row["format"] = fingerprint, signature.format.encode("ascii", "replace")
        for name in ("created_at", "background", "first_frame", "duration_s"):
            if (value := getattr(signature, name)) is not None:
                row[name] = value
    np.save(content := io.BytesIO(), table)
    write_bytes(store / FOLDER / f"{digest_bytes(content.getvalue())}.npy", content.getvalue())


def read_signatures(store: Path) -> dict[str, Signature]:
    """A damaged file is passed over, so the next `extract` reads its signatures again."""
    return {
        row["fingerprint"].decode(): Signature(
            row["format"].decode(),
            float(row["created_at"]) or None,
            row["background"] if row["background"].any() else None,
            row["first_frame"] if row["first_frame"].any() else None,
            float(row["duration_s"]) or None,
        )
        for path in sorted((store / FOLDER).glob("[!.]*.npy"))
        if digest_files(path) == path.stem
        for row in np.load(path)
    }
