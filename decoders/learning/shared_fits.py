"""What needs no gradients depends only on the training clips, so all models of a fold can share it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from torch import Tensor

from msf.pipeline.system.hashing import digest_json
from msf.pipeline.system.tensors import read_tensors, write_tensors


@contextmanager
def shared_fits(parent: Path) -> Iterator[Path]:
    """A folder for one command's fits. It is on disk, so that its workers share them too."""
    parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".fits-", dir=parent, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def fit_once(folder: Path | None, key: object, fit: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
    if folder is None:
        return fit()
    path = folder / digest_json(key)
    if path.exists():
        return read_tensors(path)[0]
    write_tensors(path, tensors := fit())
    return tensors
