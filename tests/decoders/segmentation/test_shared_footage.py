from types import SimpleNamespace

import numpy as np
import pytest

from msf.decoders.splits.overlaps import PHASES, Sources, sketch_of

RATE_HZ, DIM = 40, 32


def sketch(values):
    index = SimpleNamespace(dim=DIM, recipe=SimpleNamespace(kind="frames"))

    def read_steps(first, stop):
        return SimpleNamespace(values=values[first:stop])

    return sketch_of([SimpleNamespace(steps=len(values), rate_hz=RATE_HZ, index=index, read_steps=read_steps)])


def footage(seconds, seed):
    return np.random.default_rng(seed).standard_normal((seconds * RATE_HZ, DIM))


def overlaps(values, *sources):
    found = Sources([sketch(source)[::PHASES] for source in sources], 0.1).overlaps(sketch(values))
    return [(overlap.source, pytest.approx(overlap.offset_s, abs=0.03)) for overlap in found]


@pytest.mark.parametrize("noise", [0, 1])
def test_an_excerpt_and_its_source_find_each_other_at_any_offset(noise):
    source, other = footage(600, 0), footage(600, 1)
    excerpt = source[12_345 : 12_345 + 5 * RATE_HZ] + noise * footage(5, 2)
    assert overlaps(excerpt, other, source) == [(1, 12_345 / RATE_HZ)]
    assert overlaps(source, other, excerpt) == [(1, -12_345 / RATE_HZ)]


def test_a_shared_scene_silence_title_click_or_rhythm_is_no_overlap():
    first, second = footage(30, 0), footage(30, 1)
    silence, click = np.full_like(first, -7.3), np.zeros_like(first)
    click[500:] = first[0]
    rhythm = np.tile(footage(3, 2), (10, 1))
    titled = np.vstack([first[: 3 * RATE_HZ], second])
    assert not overlaps(first + 50, second + 50)
    assert not overlaps(silence, silence)
    assert not overlaps(titled, first)
    assert not overlaps(click + 0.001 * first, click + 0.001 * second)
    assert not overlaps(rhythm + 0.1 * first, rhythm + 0.1 * second)
