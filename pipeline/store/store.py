"""Reading a store: its recipes, its clips, and the state of each."""

from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path

from msf.pipeline.recipes import Recipe
from msf.pipeline.store.clip import StoredClip
from msf.pipeline.store.listings import Listing, read_listings
from msf.pipeline.store.merging import merge_sources
from msf.pipeline.store.shards import FORMAT_VERSION, StreamIndex
from msf.pipeline.system.arguments import checked
from msf.pipeline.system.errors import MsfError, check_choice, preview
from msf.pipeline.system.files import PathLike, check_format_version, read_json

__all__ = ["MARKER", "Store", "StoredClip", "is_store"]

MARKER = "store.json"


def is_store(path: PathLike) -> bool:
    return Path(path, MARKER).is_file()


def _place(recipe: Recipe) -> tuple[bool, bool, bool, str]:
    """The first stream finds cuts and tells what is familiar, so those that show the scene come first."""
    return recipe.stream != "rgb", recipe.kind not in ("frames", "stacks"), recipe.kind == "waveform", recipe.name


class Store:
    """A snapshot: jobs may go on writing meanwhile."""

    @checked
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).absolute()
        if not is_store(path):
            raise MsfError(f"no store at {path}; `msf extract SOURCE -o STORE` makes one from your media.")
        self.format_version: int = read_json(self.path / MARKER)["format_version"]
        check_format_version(self.path, self.format_version, FORMAT_VERSION)
        self.listings = read_listings(self.path)  # first: all that a listing refers to is written before it
        described = {file.parent.name: read_json(file) for file in self.path.glob("streams/[!.]*/recipe.json")}
        recipes = sorted((Recipe.from_dict(content["recipe"]) for content in described.values()), key=_place)
        self.recipes = {recipe.name: recipe for recipe in recipes}
        self.made_with: dict[str, dict[str, object]] = {name: described[name]["made_with"] for name in self.recipes}
        self._indexes: dict[str, StreamIndex] = {}

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def streams(self) -> list[str]:
        """The streams of clips, without their extra views."""
        return [name for name, recipe in self.recipes.items() if recipe.view is None and not recipe.is_of_sequences]

    def filled(self, streams: Sequence[str] = ()) -> list[str]:
        """The streams that some clip has, among these or all. Silent videos, say, have no spectrogram."""
        for stream in streams:
            check_choice("stream", stream, self.streams)
            if not self._is_filled(stream):
                raise MsfError(f"no clip in {self.path} has {stream}.")
        if not (filled := [name for name in self.streams if name in (streams or [name]) and self._is_filled(name)]):
            advice = "if it was stopped, run `msf extract` again" if self.listings else "add some with `msf extract`"
            raise MsfError(f"{self.path} holds no features of clips; {advice}.")
        return filled

    def _is_filled(self, name: str) -> bool:
        """The features of a removed source stay in the shards, and do not count."""
        index = self.index(name)
        of_recordings = any(listing.recordings and name in listing.streams for listing in self.listings)
        return bool(index.dim) and (of_recordings or any(index.steps(clip.key) for clip in self.clips))

    def index(self, name: str) -> StreamIndex:
        if name not in self._indexes:
            check_choice("stream", name, self.recipes)
            self._indexes[name] = StreamIndex(self.path / "streams" / name, self.recipes[name])
        return self._indexes[name]

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        return self._merged("fingerprints")

    @cached_property
    def failures(self) -> dict[str, str]:
        return self._merged("failures")

    @cached_property
    def clips(self) -> list[StoredClip]:
        """Every listed clip, by id. If several sources list the same content, each column takes its newest value."""
        return merge_sources([self.clips_of(listing) for listing in self.listings if not listing.recordings])

    def clips_of(self, listing: Listing) -> list[StoredClip]:
        return [
            StoredClip(clip.id, clip, listing, self.fingerprints.get(listing.stamps[clip.file].token))
            for clip in listing.source.clips
        ]

    def is_stored(self, clip: StoredClip, streams: Collection[str] | None = None) -> bool:
        """Whether the clip is finished in those of `streams` that its source was extracted with."""
        key = clip.key
        return key is not None and all(
            name in self.recipes and key in self.index(name) for name in clip.requested_streams(streams)
        )

    def damage(self, clip: StoredClip, streams: Collection[str] | None = None) -> str:
        """Why a stored clip is only partly decoded, if it is."""
        return next(
            filter(None, (self.index(name).damage(clip.key or "") for name in clip.requested_streams(streams))), ""
        )

    def refuse_damaged(self, streams: Collection[str]) -> None:
        if damaged := [str(path) for name in streams for path in self.index(name).damaged]:
            raise MsfError(f"damaged shards: {preview(damaged)}. Run `msf extract` again; it redoes only their clips.")

    def _merged(self, kind: str) -> dict[str, str]:
        merged: dict[str, str] = {}
        for path in sorted(self.path.glob(f"jobs/[!.]*.{kind}.json")):  # names begin with the time
            merged |= read_json(path)
        return merged
