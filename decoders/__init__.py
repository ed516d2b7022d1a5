"""Stage two: everything that learns from a store."""

import lazy_loader

import msf.pipeline  # noqa: F401 (it tunes OpenMP, which must happen before torch loads)

# The exports are listed in __init__.pyi and imported on first use, so a command loads only the libraries it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
