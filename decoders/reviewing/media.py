"""What the page shows of a clip or a recording: reels, and its spectrogram."""

import json
import math
import os
from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np

from msf.pipeline.features import Features
from msf.pipeline.media.sampling import spread_over
from msf.pipeline.playback.readers import ReelReaders
from msf.pipeline.playback.reel import ReelJob, SpectrogramJob
from msf.pipeline.recipes import Spectrogram
from msf.pipeline.recordings.stored import StoredRecording
from msf.pipeline.store.clip import StoredClip
from msf.pipeline.store.store import Store
from msf.pipeline.system.errors import MsfError, UnreadableError, check_range
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import log

CHECKED_FILES = 50
LONGEST_CLIP_S, COMPUTED_STEPS_S = 24 * 3600, (0.005, 0.5)
MOST_STEPS, LONGEST_FULL_REEL_S, MOST_SAMPLES, LARGEST_SIDE_PX = 128, 2, 200_000, 1920
LONGEST_SPECTROGRAM_S, WIDEST_SPECTROGRAM_PX, SHOWN_DB = 600, 4096, (25, 70)


class Media:
    """Requests name an item of the store, never a path."""

    def __init__(
        self,
        store: Store,
        items: Mapping[str, StoredClip],
        recordings: Mapping[str, StoredRecording],
        source: PathLike | None,
        readers: ReelReaders,
    ) -> None:
        """`recordings` is empty in a store of clips. `source` is where the media are now."""
        self.store, self.items, self.source, self.recordings = store, items, source, recordings
        self.readers = readers
        recipes = [store.recipes[name] for name in store.filled()]
        self.pictures = next((recipe for recipe in recipes if recipe.sampling), None)
        stored = {recipe.name: recipe.sound for recipe in recipes if isinstance(recipe.sound, Spectrogram)}
        self.stored_spectrogram = next(iter(stored), "")  # the name of its stream
        self.sound = stored.get(self.stored_spectrogram, Spectrogram())
        if not all(recipe.is_imported for recipe in recipes):
            self._check_files()

    def _check_files(self) -> None:
        paths = [item.path_under(self.source) for item in spread_over(list(self.items.values()), CHECKED_FILES)]
        missing = [path for path in paths if not os.path.exists(path)]  # noqa: PTH110 (no error for a closed folder)
        if len(missing) == len(paths):
            name = next(iter(self.items.values())).clip.file
            raise MsfError(
                f"the media of {self.store.path} are not there: no file {missing[0]}. "
                f"If they have moved, pass --source with the folder that holds {name}."
            )
        if missing:
            log.warning(f"some media cannot be shown, such as {missing[0]}; --source says where they have moved.")

    def describe(self, item: str) -> dict[str, object]:
        """What a player needs to know."""
        clip = self.items[item]
        if recording := self.recordings.get(item):
            start_s, length_s = 0.0, recording.duration_s
            streams = [name for name in self.store.streams if recording.stream(name).steps]
        else:
            start_s = clip.clip.segment.trimmed().start_s or 0
            streams = [name for name in self.store.streams if self.store.index(name).steps(clip.key)]
            length_s = max(self.store.index(name).duration_s(clip.key or "") for name in streams)
        band_hz = self.sound.band_hz if any(self.store.recipes[name].is_audio for name in streams) else None
        has_pictures = any(self.store.recipes[name].sampling for name in streams)
        return {
            "item": item,
            "start_s": start_s,
            "end_s": start_s + length_s,
            "pictures": has_pictures,
            "band_hz": band_hz,
        }

    def reel(self, item: str, start_s: float, end_s: float, step_s: float, side_px: int, sound_hz: int) -> bytes:
        """The length of a JSON header in four bytes, the header, the frames, and the samples."""
        check_range("the start", start_s, 0, math.inf)
        check_range("the length", end_s - start_s, 0, MOST_STEPS * step_s if step_s else LONGEST_FULL_REEL_S)
        check_range("the size", side_px, 16, LARGEST_SIDE_PX)
        check_range("the number of samples", sound_hz * max(end_s - start_s, 0.001), 0, MOST_SAMPLES)
        clip, recording = self.items[item], self.recordings.get(item)
        individual = clip.clip.segment.individual or (self.pictures.region if self.pictures else None)
        length_s = recording.duration_s if recording else None
        reel = self.readers.read(
            ReelJob(self._file_of(item), start_s, end_s, step_s, side_px, sound_hz, individual, self.pictures, length_s)
        )
        header = json.dumps({"times_s": reel.times_s, "sizes": list(map(len, reel.frames))}).encode()
        return b"".join([len(header).to_bytes(4, "big"), header, *reel.frames, reel.samples])

    def spectrogram(self, item: str, start_s: float, end_s: float, width_px: int) -> bytes:
        """A PNG with time across. A column that covers several steps shows the loudest, so short calls stay."""
        check_range("the width", width_px, 1, WIDEST_SPECTROGRAM_PX)
        features = self._decibels(item, start_s, end_s, width_px)
        if not len(features.values):
            raise UnreadableError("the store has no sound of it")
        edges_s = np.linspace(start_s, end_s, width_px, endpoint=False)
        between_s = (features.times_s[1:] + features.times_s[:-1]) / 2
        levels = np.maximum.reduceat(features.values.astype(np.float32), np.searchsorted(between_s, edges_s)).T[::-1]
        top = levels.max()
        shown_db = np.clip(top - np.quantile(levels, 0.25), *SHOWN_DB)
        grey = (255 * (1 + (levels - top) / shown_db)).clip(0, 255) if top > -99 else np.zeros_like(levels)
        coloured = cv2.applyColorMap(grey.astype(np.uint8), cv2.COLORMAP_MAGMA)
        return cv2.imencode(".png", coloured)[1].tobytes()

    def _decibels(self, item: str, start_s: float, end_s: float, width_px: int) -> Features:
        recording, clip = self.recordings.get(item), self.items[item]
        check_range("the start", start_s, 0, math.inf)
        check_range("the length", end_s - start_s, 0.001, LONGEST_SPECTROGRAM_S if recording else LONGEST_CLIP_S)
        if name := self.stored_spectrogram:
            return recording.read(name, start_s, end_s) if recording else self.store.index(name).read(clip.key or "")
        recipe = self.sound.with_step(float(np.clip((end_s - start_s) / width_px, *COMPUTED_STEPS_S)))
        length_s = recording.duration_s if recording else None
        return self.readers.spectrogram(SpectrogramJob(self._file_of(item), start_s, end_s, recipe, length_s))

    def _file_of(self, item: str) -> Path:
        if not os.path.exists(path := self.items[item].path_under(self.source)):  # noqa: PTH110
            raise UnreadableError(f"no file {path}. If the media have moved, start msf review with --source.")
        return path
