"""128-bit hashes of bytes, JSON and files."""

import json
from pathlib import Path
from typing import Any

import xxhash


def digest_bytes(content: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(content)


def digest_json(content: Any) -> str:
    return digest_bytes(json.dumps(content, sort_keys=True).encode())


def digest_files(*paths: Path) -> str:
    """A 128-bit hash of every byte of the files, in order."""
    digest = xxhash.xxh3_128()
    for path in paths:
        with path.open("rb", buffering=0) as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()
