"""Stage one: from media to a store of frozen features."""

from typing import TYPE_CHECKING

from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.lazy import lazy_exports

if TYPE_CHECKING:
    from msf.pipeline.commands.export import export
    from msf.pipeline.commands.extract import extract, fetch_weights
    from msf.pipeline.commands.extract_sequences import extract_sequences
    from msf.pipeline.commands.inspect import inspect
    from msf.pipeline.store.store import Store
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "commands.export": ("export",),
            "commands.extract": ("extract", "fetch_weights"),
            "commands.inspect": ("inspect",),
            "commands.extract_sequences": ("extract_sequences",),
            "store.store": ("Store",),
        },
    )

__all__ = ["MsfError", "Store", "export", "extract", "extract_sequences", "fetch_weights", "inspect"]
