"""Finding a backbone's weights: in the Hugging Face cache, on the hub, or in a local safetensors file."""

import difflib
import re
from dataclasses import dataclass, field
from pathlib import Path

from msf.pipeline.system.errors import MsfError, UsageError, first_line
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.hashing import digest_files

WEIGHTS_FILE = "model.safetensors"
TORCHVISION_WEIGHTS = re.compile(r"(?P<architecture>\w+)_weights\.imagenet1k_v(?P<version>[12])")


@dataclass(frozen=True)
class Backbone:
    """A timm network. Local weights are identified by their content, so the file may move."""

    name: str
    weights_digest: str | None = None
    weights_file: str | None = field(default=None, compare=False)

    @classmethod
    def named(cls, name: str, weights: PathLike | None = None) -> "Backbone":
        """Takes timm's names (`resnet50.a1_in1k`, `resnet50`) and torchvision's (`ResNet50_Weights.IMAGENET1K_V2`)."""
        name = _full_name(name)
        if weights is None:
            return cls(name)
        path = Path(weights).resolve()
        if path.suffix.lower() != ".safetensors" or not path.is_file():
            raise UsageError(f"{weights} is not a .safetensors file (other formats are pickles, which can run code).")
        return cls(name, digest_files(path), str(path))

    def locate(self) -> Path:
        """The weights on this machine. The hub is asked only if they are not here yet."""
        if self.weights_file is None:
            return _cached(self.name) or _download(self.name)
        path = Path(self.weights_file)
        if not path.is_file() or digest_files(path) != self.weights_digest:
            raise MsfError(f"the weights of {self.name} are missing or changed; put the original file back at {path}.")
        return path


def _full_name(name: str) -> str:
    if match := TORCHVISION_WEIGHTS.fullmatch(name.lower()):
        name = f"{match['architecture']}.{'tv' if match['version'] == '1' else 'tv2'}_in1k"
    if re.fullmatch(r"\w+\.\w+", name) and _cached(name):
        return name
    import timm  # takes over a second, so only for a name that is new here

    known = timm.list_pretrained()
    if name in known:
        return name
    if "." not in name and timm.is_model(name) and (config := timm.get_pretrained_cfg(name)):
        return f"{name}.{config.tag}" if config.tag else name
    nearest = "".join(f' Did you mean "{other}"?' for other in difflib.get_close_matches(name, known, n=1))
    raise UsageError(f'unknown backbone "{name}".{nearest} For a local file, give its timm name and --weights FILE.')


def _cached(name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(f"timm/{name}", WEIGHTS_FILE)
    return Path(found) if isinstance(found, str) else None


def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError, RepositoryNotFoundError
    from huggingface_hub.utils import logging

    logging.set_verbosity_error()  # its retry notices would bury the one line that matters
    try:
        return Path(hf_hub_download(f"timm/{name}", WEIGHTS_FILE))
    except (RemoteEntryNotFoundError, RepositoryNotFoundError) as error:
        raise MsfError(f"the hub has no timm/{name} with a {WEIGHTS_FILE}; pass --weights FILE.") from error
    except Exception as error:  # the hub client raises its own, its HTTP library's and the system's errors
        raise MsfError(
            f"cannot download the weights of {name} ({first_line(error).partition('. ')[0]}). "
            "Run `msf fetch-weights` where there is a network, or pass --weights FILE."
        ) from error
