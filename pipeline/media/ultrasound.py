"""Whether a recording was made for what lies above the usual band, as those of bats, rodents and insects are."""

from collections.abc import Callable
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np

from msf.pipeline.media.container import open_container
from msf.pipeline.media.sound import Sound, main_sound_stream

USUAL_HIGHEST_HZ = 16_000
PROBED_S, WINDOW = 5, 512
# A call is audible to the recorder, and stands out from the noise around it and from the octave below the limit,
# where ordinary sound is the louder.
QUIETEST_CALL_DB, ABOVE_NOISE_DB, ABOVE_OCTAVE_DB = -70, 20, 6


def probe_sound(path: Path, pulse: Callable[[], None]) -> tuple[int, bool]:
    """The sampling rate, or 0 for a mute file, and whether the first seconds have calls above the usual band."""
    with open_container(path) as container:
        rate_hz = stream.codec_context.sample_rate if (stream := main_sound_stream(container)) else 0
    if rate_hz <= 2.1 * USUAL_HIGHEST_HZ:
        return rate_hz, False
    with closing(Sound(path, rate_hz, pulse, by_channel=True).blocks()) as blocks:
        windows = [block[: len(block) // WINDOW * WINDOW].T.reshape(-1, WINDOW) for block in islice(blocks, PROBED_S)]
    if not sum(map(len, windows)):
        return rate_hz, False
    taper = np.hanning(WINDOW).astype(np.float32)
    amplitudes = np.abs(np.fft.rfft(np.nan_to_num(np.concatenate(windows)) * taper)) * (2 / taper.sum())
    limit = round(USUAL_HIGHEST_HZ / rate_hz * WINDOW)
    high, octave = amplitudes[:, limit:], amplitudes[:, limit // 2 : limit]
    peak_db, noise_db, octave_db = 20 * np.log10(np.array([high.max(), np.median(high), octave.max(initial=0)]) + 1e-9)
    return rate_hz, bool(peak_db > max(QUIETEST_CALL_DB, noise_db + ABOVE_NOISE_DB, octave_db + ABOVE_OCTAVE_DB))
