"""Stage one: from media to a store of frozen features."""

from typing import TYPE_CHECKING

from msf.pipeline.errors import MsfError
from msf.pipeline.lazy import lazy_exports

if TYPE_CHECKING:
    from msf.pipeline.exporting import export
    from msf.pipeline.extraction import extract, fetch_weights
    from msf.pipeline.inspection import inspect
    from msf.pipeline.sequences.extraction import extract_sequences
    from msf.pipeline.store.store import Store
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "exporting": ("export",),
            "extraction": ("extract", "fetch_weights"),
            "inspection": ("inspect",),
            "sequences.extraction": ("extract_sequences",),
            "store.store": ("Store",),
        },
    )

__all__ = ["MsfError", "Store", "export", "extract", "extract_sequences", "fetch_weights", "inspect"]
