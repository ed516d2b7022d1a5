"""From parts to the pictures that the networks see."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from msf.pipeline.media.footage import Pixels
from msf.pipeline.media.stretching import stretch
from msf.pipeline.reader.assembly import Assembly
from msf.pipeline.reader.protocol import ClipPlan, Ended, Message, PartReady, PicturesReady, Plan
from msf.pipeline.recipes import Recipe
from msf.pipeline.streams import stream_of
from msf.pipeline.streams.base import Maker, Part
from msf.pipeline.streams.motion import FieldMaker

BUNDLE_BYTES = 2 << 20


class Composer:
    def __init__(self, clips: Sequence[ClipPlan]) -> None:
        self.assemblies: defaultdict[Maker, list[tuple[Recipe, Assembly[Part, Pixels]]]] = defaultdict(list)
        for recipe in dict.fromkeys(recipe for clip in clips for recipe in clip.steps):
            steps = (step for clip in clips for step in clip.steps.get(recipe, ()))
            self.assemblies[stream_of(recipe).maker(recipe)].append((recipe, Assembly(steps)))

    def add(self, maker: Maker, part: Part, pixels: Pixels) -> Iterator[tuple[Recipe, tuple[Part, ...], Pixels]]:
        """The steps that the part completes, each with its picture."""
        for recipe, assembly in self.assemblies[maker]:
            for step, parts in assembly.add(part, pixels):
                yield recipe, step, stream_of(recipe).picture(recipe, parts)


def composed(messages: Iterable[Message]) -> Iterator[Message]:
    """A job's messages, with pictures of the networks' sizes in place of parts. Flow that needs torch stays a part.

    Pictures leave many at a time, since each message costs the worker as much as a copy of one.
    """
    composer, held_bytes = Composer([]), 0
    held: defaultdict[str, dict[tuple[Part, ...], Pixels]] = defaultdict(dict)
    for message in messages:
        if isinstance(message, Plan):
            composer = Composer(message.clips)
        if isinstance(message, Ended) or held_bytes >= BUNDLE_BYTES:
            for stream, pictures in held.items():
                yield PicturesReady(stream, tuple(pictures), np.stack(list(pictures.values())))
            held, held_bytes = defaultdict(dict), 0
        if not isinstance(message, PartReady) or (isinstance(message.maker, FieldMaker) and message.maker.is_deferred):
            yield message
            continue
        for recipe, step, picture in composer.add(message.maker, message.part, message.pixels):
            assert recipe.encoding
            held[recipe.name][step] = pixels = stretch(picture, recipe.encoding.width_px, recipe.encoding.height_px)
            held_bytes += pixels.nbytes
