"""Making reels and spectrograms, in a reader."""

from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from msf.pipeline.features import Features
from msf.pipeline.media.chunks import step_times_s
from msf.pipeline.media.container import open_container
from msf.pipeline.media.cropping import CroppedPicture, FullSizePicture
from msf.pipeline.media.footage import Picture
from msf.pipeline.media.framing import Framing
from msf.pipeline.media.region import Region
from msf.pipeline.media.sampling import ROUNDING_S, FrameSpan
from msf.pipeline.media.segment import Segment
from msf.pipeline.media.sound import Samples, Sound, main_sound_stream
from msf.pipeline.media.sound_spans import sound_from
from msf.pipeline.media.track import Track
from msf.pipeline.playback.reel import Reel, ReelJob, SpectrogramJob
from msf.pipeline.playback.seeking import is_worth_seeking, pictures_from
from msf.pipeline.reader.decode import open_footage
from msf.pipeline.system.errors import NoVideoError
from msf.pipeline.system.kinds import kind_of

JPEG_QUALITY = 82

TimedPicture = tuple[float, Picture]


@dataclass
class Projector:
    """Keeps its place in the file, so a reel that follows the last one needs no seek."""

    awaited: ReelJob | None = None  # the job that would follow, without its end
    pictures: Generator[TimedPicture] | None = None
    held: list[TimedPicture] = field(default_factory=list)  # the picture on screen, and the next

    def reel(self, job: ReelJob) -> Reel:
        is_stills = job.path.is_dir() or kind_of(job.path.name) == "image"
        samples = _samples(job) if job.sound_hz and not is_stills else b""
        frames = []
        with suppress(NoVideoError):
            frames = [(time_s, _jpeg(picture, job.side_px)) for time_s, picture in self._pictures(job, is_stills)]
        return Reel([time_s for time_s, _ in frames], [jpeg for _, jpeg in frames], samples)

    def _pictures(self, job: ReelJob, is_stills: bool) -> Iterator[TimedPicture]:
        """The one that is on screen at the start, and those that appear before the end."""
        if self.pictures is None or replace(job, end_s=0) != self.awaited:
            if self.pictures:
                self.pictures.close()
            self.pictures, self.held = _pictures_from(job, is_stills), []
        self.awaited, shown = None, None  # an error leaves no place to go on from
        while upcoming := self.held.pop(0) if self.held else next(self.pictures, None):
            if shown and upcoming[0] > job.start_s + ROUNDING_S:
                yield shown
                if upcoming[0] >= job.end_s - ROUNDING_S:
                    break
            shown = upcoming
        else:
            yield from [shown] if shown else []
        self.held = [timed for timed in (shown, upcoming) if timed]
        self.awaited = replace(job, start_s=job.end_s, end_s=0)


def _pictures_from(job: ReelJob, is_stills: bool) -> Generator[TimedPicture]:
    # A track's boxes go by the numbers of the frames, which only an index gives.
    if not (is_stills or isinstance(job.individual, Track)) and is_worth_seeking(job.path, job.length_s):
        with closing(pictures_from(job.path, job.start_s, job.step_s)) as pictures:
            yield from ((time_s, _cropped(picture, job.individual)) for time_s, picture in pictures)
        return
    footage = open_footage(job.path, [replace(job.recipe, region=None)] if job.recipe else [])
    whole = FrameSpan.of(Segment(), footage.times_s, footage.end_s)
    frames = np.arange(whole.shown_at(np.array([job.start_s]))[0], whole.last + 1)
    if job.step_s:  # the first frame of each step
        steps = (footage.times_s[frames].clip(min=job.start_s) - job.start_s + ROUNDING_S) // job.step_s
        frames = frames[np.unique(steps, return_index=True)[1]]
    framing, region = None, None if isinstance(job.individual, Track) else job.individual
    for frame, picture in zip(frames.tolist(), footage.pictures(frames.tolist()), strict=True):
        if isinstance(job.individual, Track):
            framing = framing or Framing(job.individual, picture.size, len(footage.times_s) / (footage.end_s or 1))
            region = framing.window(frame)
        yield float(footage.times_s[frame]), _cropped(picture, region)


def _cropped(picture: Picture, region: Region | None) -> Picture:
    return CroppedPicture(FullSizePicture(picture), region) if region else picture


def _jpeg(picture: Picture, side_px: int) -> bytes:
    scale = min(1, side_px / max(picture.size))
    rgb = picture.rgb(*(max(1, round(side * scale)) for side in picture.size))
    _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
    return jpeg.tobytes()


def _samples(job: ReelJob) -> bytes:
    samples = np.nan_to_num(np.concatenate([np.zeros(0, np.float32), *_sound(job, job.sound_hz)]))
    return bytes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())


def _sound(job: ReelJob | SpectrogramJob, rate_hz: int) -> Iterator[Samples]:
    """None if the file is mute."""
    first = round(job.start_s * rate_hz)
    left = round(job.end_s * rate_hz) - first
    with open_container(job.path) as container:
        if main_sound_stream(container) is None:
            return
        with closing(sound_from(Sound(job.path, rate_hz, lambda: None), container, first, job.length_s or 0)) as blocks:
            while left > 0 and (block := next(blocks, None)) is not None:
                yield block[:left]
                left -= len(block)


def spectrogram_of(job: SpectrogramJob) -> Features:
    from msf.pipeline.streams.spectrogram import log_mel  # here, since it imports SciPy

    values = np.concatenate(list(log_mel(_sound(job, job.recipe.rate_hz), job.recipe)))
    times_s = job.start_s + step_times_s(range(len(values)), job.recipe.rate_hz / job.recipe.hop)
    return Features(values, times_s, job.end_s - job.start_s)
