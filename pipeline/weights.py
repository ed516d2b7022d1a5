"""Finding a network's files: in the Hugging Face cache, on the hub, or on this machine. None of them is ever code."""

import difflib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from msf.pipeline.system.errors import MsfError, UsageError, first_line
from msf.pipeline.system.files import PathLike, read_json
from msf.pipeline.system.hashing import digest_files

WEIGHTS_FILE, SHARDS, SHARD_INDEX = "model.safetensors", "model-*-of-*.safetensors", "model.safetensors.index.json"
CONFIG_FILE, PREPROCESSOR_FILES = "config.json", ("preprocessor_config.json", "video_preprocessor_config.json")
SETTINGS_FILES = [CONFIG_FILE, *PREPROCESSOR_FILES]
TORCHVISION_WEIGHTS = re.compile(r"(?P<architecture>\w+)_weights\.imagenet1k_v(?P<version>[12])")
PICKLES = "other formats are pickles, which can run code"
LONGEST_TIMEOUT_S = 86_400  # one that is set to "never" overflows the milliseconds in the hub client's epoll


@dataclass(frozen=True)
class Backbone:
    """A network of timm's list, a repository of the hub (`owner/name`), or a local folder (`local/architecture`).

    Local weights are identified by their content, so the file or folder may move.
    """

    name: str
    weights_digest: str | None = None
    weights_file: str | None = field(default=None, compare=False)

    @classmethod
    def named(cls, name: PathLike, weights: PathLike | None = None) -> Backbone:
        """Also takes timm's short names (`resnet50`) and torchvision's (`ResNet50_Weights.IMAGENET1K_V2`)."""
        name, folder = str(name).removeprefix("hf-hub:"), Path(name).expanduser()
        is_hub_name = bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", name))
        is_folder = (folder / CONFIG_FILE).is_file() or ("/" in name and (folder.exists() or not is_hub_name))
        if not is_folder and (not is_hub_name or name.startswith("timm/")):
            return cls._of_timm(_full_name(name.removeprefix("timm/")), weights)
        if weights is not None:
            raise UsageError(f"--weights goes with timm's names. Put {weights} in a folder with its {CONFIG_FILE}.")
        return cls._of_folder(folder.resolve()) if is_folder else cls(name)

    @classmethod
    def _of_timm(cls, name: str, weights: PathLike | None) -> Backbone:
        if weights is None:
            return cls(name)
        path = Path(weights).resolve()
        if path.suffix.lower() != ".safetensors" or not path.is_file():
            raise UsageError(f"{weights} is not a .safetensors file ({PICKLES}).")
        return cls(name, _digest(path), str(path))

    @classmethod
    def _of_folder(cls, folder: Path) -> Backbone:
        if not (folder / CONFIG_FILE).is_file() or not _has_weights(folder):
            raise UsageError(
                f"{folder} is no folder with a {CONFIG_FILE} and a {WEIGHTS_FILE}, as `save_pretrained` writes them "
                f"({PICKLES})."
            )
        config = read_json(folder / CONFIG_FILE)
        return cls(f"local/{config.get('architecture') or config.get('model_type')}", _digest(folder), str(folder))

    @property
    def has_config(self) -> bool:
        """Whether it is a folder or repository that describes itself. timm knows the others by name."""
        return "/" in self.name

    def config(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The network's settings and its preprocessor's, if it has one. No weights are downloaded for them."""
        folder = Path(self.weights_file) if self.weights_file else _configured(self.name)
        folder = folder if (folder / CONFIG_FILE).is_file() else self.locate()  # which says what is missing
        preprocessors = (read_json(folder / name) for name in PREPROCESSOR_FILES if (folder / name).is_file())
        return read_json(folder / CONFIG_FILE), next(preprocessors, {})

    def locate(self) -> Path:
        """The weights' file or, with `has_config`, their folder. The hub is asked only if they are not here yet."""
        if self.weights_file is None:
            return _repository(self.name) if self.has_config else _timm_weights(self.name)
        path = Path(self.weights_file)
        if not path.exists() or _digest(path) != self.weights_digest:
            raise MsfError(f"the weights of {self.name} are missing or changed; put the original back at {path}.")
        return path


def _has_weights(folder: Path) -> bool:
    return (folder / WEIGHTS_FILE).is_file() or (folder / SHARD_INDEX).is_file()


def _digest(path: Path) -> str:
    if path.is_file():
        return digest_files(path)
    settings = (path / name for name in SETTINGS_FILES)
    return digest_files(*filter(Path.is_file, settings), *sorted(path.glob("model*.safetensors")))


def _full_name(name: str) -> str:
    if match := TORCHVISION_WEIGHTS.fullmatch(name.lower()):
        name = f"{match['architecture']}.{'tv' if match['version'] == '1' else 'tv2'}_in1k"
    if re.fullmatch(r"\w+\.\w+", name) and _cached(f"timm/{name}", WEIGHTS_FILE):
        return name
    import timm  # takes over a second, so only for a name that is new here

    known = timm.list_pretrained()
    if name in known:
        return name
    if "." not in name and timm.is_model(name) and (config := timm.get_pretrained_cfg(name)):
        return f"{name}.{config.tag}" if config.tag else name
    nearest = "".join(f' Did you mean "{other}"?' for other in difflib.get_close_matches(name, known, n=1))
    raise UsageError(
        f'unknown backbone "{name}".{nearest} Give a name of timm\'s, OWNER/NAME on the Hugging Face hub, or a folder.'
    )


def _timm_weights(name: str) -> Path:
    if found := _cached(f"timm/{name}", WEIGHTS_FILE):
        return found
    from timm import get_pretrained_cfg

    config = get_pretrained_cfg(name)
    if not config or not (repository := config.hf_hub_id):
        raise MsfError(f"the hub has no weights for {name}; convert yours to safetensors, and pass --weights FILE.")
    return hub_file(repository, WEIGHTS_FILE)


@cache
def _configured(repository: str) -> Path:
    """Its folder in the cache, with its settings. Another program may have left only the network's there."""
    found = _cached(repository, CONFIG_FILE)
    if found and any(found.with_name(name).is_file() for name in PREPROCESSOR_FILES):
        return found.parent
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    with _hub_errors(repository), disable_progress_bars():
        folder = Path(snapshot_download(repository, allow_patterns=SETTINGS_FILES))
    if not (folder / CONFIG_FILE).is_file():
        raise UsageError(f"the hub's {repository} has no {CONFIG_FILE}, so it is no network of transformers or timm.")
    return folder


def _repository(repository: str) -> Path:
    if (folder := _configured(repository)).joinpath(WEIGHTS_FILE).is_file():
        return folder
    from huggingface_hub import snapshot_download

    with _hub_errors(repository):
        folder = Path(
            snapshot_download(repository, allow_patterns=[*SETTINGS_FILES, WEIGHTS_FILE, SHARDS, SHARD_INDEX])
        )
    if not _has_weights(folder):
        raise MsfError(
            f"cannot get a {WEIGHTS_FILE} of {repository} ({PICKLES}). If the hub has one, run `msf fetch-weights` "
            "where there is a network; else save one, and name its folder."
        )
    return folder


def hub_file(repository: str, file: str) -> Path:
    """The hub is asked only if the file is not here yet."""
    from huggingface_hub import hf_hub_download

    with _hub_errors(repository):
        return _cached(repository, file) or Path(hf_hub_download(repository, file))


def _cached(repository: str, file: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(repository, file)
    return Path(found) if isinstance(found, str) else None


@contextmanager
def _hub_errors(repository: str) -> Iterator[None]:
    from huggingface_hub import constants
    from huggingface_hub.errors import RemoteEntryNotFoundError, RepositoryNotFoundError
    from huggingface_hub.utils import logging

    logging.set_verbosity_error()  # its retry notices would bury the one line that matters
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_TIMEOUT_S)
    try:
        yield
    except RemoteEntryNotFoundError as error:
        raise MsfError(f"the hub's {repository} has no weights as safetensors; give local ones.") from error
    except RepositoryNotFoundError as error:
        raise UsageError(
            f"{repository} is neither a folder here nor open to you on the hub; check the name, or run `hf auth login`."
        ) from error
    except Exception as error:  # the hub client raises its own, its HTTP library's and the system's errors
        raise MsfError(
            f"cannot download the weights of {repository.removeprefix('timm/')} "
            f"({first_line(error).partition('. ')[0]}). Check the name, run `msf fetch-weights` where there is a "
            "network, or give local weights."
        ) from error
