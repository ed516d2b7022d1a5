"""Stage one: from media to a store of frozen features."""

import lazy_loader

from msf.pipeline.system.allocator import spin_briefly

spin_briefly()

# The exports are listed in __init__.pyi and imported on first use, so a command loads only the libraries it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
