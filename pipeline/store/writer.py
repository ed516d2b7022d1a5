"""One job's writes to a store. Every file appears whole or not at all, and none is shared, so jobs need no locks."""

import shutil
import time
import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import TracebackType

from msf.pipeline.features import Features
from msf.pipeline.recipes import Recipe
from msf.pipeline.store.listings import Listing
from msf.pipeline.store.shards import FORMAT_VERSION, write_shard
from msf.pipeline.store.store import MARKER, Store, is_store
from msf.pipeline.store.succession import inherit, predecessors
from msf.pipeline.system.errors import MsfError, preview
from msf.pipeline.system.files import PathLike, write_bytes, write_json
from msf.pipeline.system.log import count, log

FLUSH_AFTER_S = 20
FLUSH_AFTER_BYTES = 128 << 20
ABANDONED_AFTER_S = 3600
KEEP_TABLE_FROM_SHARE = 0.1  # of a source's files that have gone


def precision_for(path: PathLike, recipes: Sequence[Recipe], asked: str, *, overwrite: bool) -> str:
    """A stream that was asked for in float32 stays so. One with fewer bits is not passed off as float32."""
    if not is_store(path):
        return asked
    store = Store(path)
    if asked == "float32" and not overwrite and (rounded := [recipe.name for recipe in _rounded(store, recipes)]):
        raise MsfError(
            f"{path} holds {preview(rounded)} with fewer bits than float32; choose another store, or pass --overwrite."
        )
    kept = [recipe.name for recipe in recipes if store.recipes.get(recipe.name) == recipe]
    return "float32" if any(store.made_with[name].get("precision") == "float32" for name in kept) else asked


def _rounded(store: Store, recipes: Sequence[Recipe]) -> list[Recipe]:
    """The streams that the store holds, and that may have been computed in fewer bits than float32."""
    stored = [(recipe, store.index(recipe.name)) for recipe in recipes if recipe.name in store.recipes]
    return [recipe for recipe, index in stored if recipe.network and index.shards and index.precisions() != ["float32"]]


def check_destination(path: PathLike, recipes: Sequence[Recipe], *, overwrite: bool) -> None:
    """Refuse a folder that is something else, and a stream that is stored with another recipe."""
    folder = Path(path)
    # The marker is a store's first visible file, so look for it last: another job may be creating it now.
    is_taken = folder.is_file() or (folder.is_dir() and any(folder.glob("[!.]*")))
    if not is_store(folder):
        if is_taken:
            raise MsfError(f"{path} exists and is not a store; choose a new or empty folder.")
        return
    store = Store(folder)
    for recipe in recipes:
        if not overwrite and (stored := store.recipes.get(recipe.name, recipe)) != recipe:
            made_with = store.made_with[recipe.name].items()
            options = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in made_with)
            raise MsfError(
                f"{path} holds {recipe.name} with another recipe ({stored.differences(recipe)}); it was made with "
                f"`{options}`. Repeat those options, choose another store, or pass --overwrite."
            )


class StoreWriter:
    """Collects finished clips, and writes them as shards now and then and on the way out, whatever the reason.

    Its `store` is kept up to date with the shards, fingerprints and failures that it writes.
    """

    def __init__(
        self, path: PathLike, recipes: Sequence[Recipe], made_with: Mapping[str, object], *, overwrite: bool
    ) -> None:
        check_destination(path, recipes, overwrite=overwrite)
        self.path = Path(path).absolute()
        self.recipes = {recipe.name: recipe for recipe in recipes}
        self.job = f"{time.time_ns()}-{uuid.uuid4().hex[:8]}"
        self.finished: defaultdict[str, dict[str, Features]] = defaultdict(dict)
        self.fingerprints: dict[str, str] = {}
        self.failures: dict[str, str] = {}
        self.failures_written = self.bytes_waiting = 0
        self.flushed_at = time.monotonic()

        # Format 2 only adds to format 1, so older files stay as they are. The marker makes an older msf refuse them.
        if not is_store(self.path) or Store(self.path).format_version < FORMAT_VERSION:
            write_json(self.path / MARKER, {"format": "msf store", "format_version": FORMAT_VERSION})
        before = Store(self.path)
        stored = before.recipes
        changed = [recipe for recipe in recipes if stored.get(recipe.name, recipe) != recipe]
        if made_with.get("precision") == "float32":
            changed += _rounded(before, recipes)
        replaced = {recipe.stream for recipe in changed if overwrite}
        for name in (name for name, recipe in stored.items() if recipe.stream in replaced):  # its views too
            shutil.rmtree(self.path / "streams" / name)
        for name, recipe in self.recipes.items():
            content = {"recipe": recipe.to_dict(), "made_with": made_with}
            write_json(self.path / "streams" / name / "recipe.json", content, exclusive=True)
        check_destination(path, recipes, overwrite=False)  # a job with other options may have won the race
        self.store = Store(self.path)
        self._tidy()

    def add_fingerprints(self, fingerprints: Mapping[str, str]) -> None:
        if fingerprints:
            self.fingerprints |= fingerprints
            write_json(self.path / "jobs" / f"{self.job}.fingerprints.json", self.fingerprints, indent=None)
            self.store.fingerprints.update(fingerprints)

    def add_listing(self, listing: Listing) -> Listing:
        """Replace the source's table, also if the source has moved. No other table is ever dropped."""
        replaced = predecessors(self.store, listing)
        listing = inherit(self.store, listing, replaced)
        for old in replaced:
            self._note_dropped(old, listing)
        listing.write(self.path)
        for old in replaced:
            if old.source.location != listing.source.location:
                log.info(f"{old.source.location} has moved to {listing.source.location}.")
            if old.file and old.file != listing.path_in(self.path):
                old.file.unlink(missing_ok=True)
        return listing

    def add(self, key: str, streams: Mapping[str, Features]) -> None:
        for name, features in streams.items():
            self.finished[name][key] = features
            self.bytes_waiting += features.values.nbytes

    def flush_if_due(self) -> None:
        if self.bytes_waiting > FLUSH_AFTER_BYTES or time.monotonic() - self.flushed_at > FLUSH_AFTER_S:
            self.flush()

    def flush(self) -> None:
        for name in list(self.finished):
            shard = write_shard(self.path / "streams" / name, self.recipes[name], self.finished[name])
            self.store.index(name).add([shard])
            del self.finished[name]
        if len(self.failures) > self.failures_written:
            write_json(self.path / "jobs" / f"{self.job}.failures.json", self.failures)
            self.store.failures.update(self.failures)
        self.failures_written, self.bytes_waiting, self.flushed_at = len(self.failures), 0, time.monotonic()

    def __enter__(self) -> StoreWriter:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self.flush()

    def _note_dropped(self, old: Listing, new: Listing) -> None:
        """If many files have gone, the source may be another one after all, so a copy of its labels is kept."""
        known = self.store.fingerprints
        contents = {known.get(stamp.token) for stamp in new.stamps.values()}
        unread = {file for file, stamp in new.stamps.items() if stamp.token not in known}

        def is_dropped(file: str) -> bool:
            content = known.get(old.stamps[file].token)
            return (content not in contents and file not in unread) if content else file not in new.stamps

        if not (dropped := list(filter(is_dropped, old.stamps))):
            return
        log.info(f"Gone from {new.source.location}, or changed: {count(len(dropped), 'file')} ({preview(dropped)}).")
        if old.file and len(dropped) >= KEEP_TABLE_FROM_SHARE * len(old.stamps):
            with suppress(FileNotFoundError):  # another job has just replaced it
                write_bytes(copy := self.path / "sources" / "replaced" / f"{self.job}.json", old.file.read_bytes())
                log.info(f"Their labels are kept in {copy}.")

    def _tidy(self) -> None:
        for name in self.recipes:
            for shard in self.store.index(name).damaged:
                log.warning(f"{shard} is damaged; it is set aside, and its clips are extracted again.")
                with suppress(FileNotFoundError):
                    shard.replace(shard.with_suffix(".damaged"))
        for draft in self.path.rglob(".*.tmp"):  # left by a job that was killed while it wrote
            with suppress(FileNotFoundError):
                if time.time() - draft.stat().st_mtime > ABANDONED_AFTER_S:
                    draft.unlink()
