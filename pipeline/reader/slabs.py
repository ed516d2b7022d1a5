"""Pictures travel from a reader to its worker in shared memory, so the worker copies each only into its batch.

The memory has no name: it is not bound by the size of /dev/shm, and it goes with its two processes, however they end.
"""

import mmap
import os
import pickle
import tempfile
import weakref
from contextlib import suppress
from itertools import pairwise
from typing import IO, Any, NamedTuple

import numpy as np

SLABS, SLAB_BYTES = 16, 12 << 20  # only the pages that are written take up memory
PARCEL_BYTES = 8 << 20  # a reader sends when it has this much, and what it added last must fit too
FREE, TAKEN = b"\0", b"\1"


class Parcel(NamedTuple):
    """What goes through the pipe: a pickle without its pictures, which lie between the `edges` of a slab."""

    pickled: bytes
    slab: int
    edges: list[int]


def shared_file() -> IO[bytes]:
    """A page with a byte for each slab, which says whether it is taken, and then the slabs."""
    file = os.fdopen(os.memfd_create("msf"), "r+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()  # noqa: SIM115
    with suppress(OSError):  # a limit on the size of files, which leaves no slabs
        file.truncate(mmap.PAGESIZE + SLABS * SLAB_BYTES)
    return file


class Slabs:
    """The reader takes a slab for each parcel. The worker frees it by dropping the last picture that lies in it."""

    def __init__(self, descriptor: int) -> None:
        self.memory = mmap.mmap(descriptor, 0) if os.fstat(descriptor).st_size else bytearray()

    def pack(self, content: object) -> Parcel:
        """Pictures that find no room stay in the pickle, so a reader never waits for a batch that waits for it."""
        slab, edges = self.memory.find(FREE, 0, SLABS), [0]
        origin = mmap.PAGESIZE + slab * SLAB_BYTES

        def stays_in_pickle(buffer: pickle.PickleBuffer) -> bool:
            data, is_picture = buffer.raw(), memoryview(buffer).format == "B"  # other arrays are kept for long
            if slab < 0 or not is_picture or edges[-1] + len(data) > SLAB_BYTES:
                return True
            edges.append(edges[-1] + len(data))
            self.memory[origin + edges[-2] : origin + edges[-1]] = data
            self._mark(slab, TAKEN)
            return False

        return Parcel(pickle.dumps(content, 5, buffer_callback=stays_in_pickle), slab, edges)

    def unpack(self, parcel: Parcel) -> Any:
        if len(parcel.edges) == 1:
            return pickle.loads(parcel.pickled)
        slab = np.frombuffer(self.memory, np.uint8, SLAB_BYTES, mmap.PAGESIZE + parcel.slab * SLAB_BYTES)
        weakref.finalize(slab, self._mark, parcel.slab, FREE)
        whole = slab.data  # every picture refers to it, and so to the slab
        return pickle.loads(parcel.pickled, buffers=[whole[start:end] for start, end in pairwise(parcel.edges)])

    def _mark(self, slab: int, state: bytes) -> None:
        self.memory[slab : slab + 1] = state
