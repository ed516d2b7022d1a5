"""The model's side of the labelling loop, on the generated stores of review.py: 100,000 clips, and ten hours."""

import time
from dataclasses import replace
from statistics import median

from common import arguments, show
from review import WORDS, clip_store, recording_store

from msf.decoders.labelling.learner import ClipLearner
from msf.decoders.labelling.moments import MomentPool
from msf.decoders.labelling.pool import ClipPool
from msf.decoders.labelling.recording_learner import RecordingLearner
from msf.pipeline import Store

REPEATS = 3


def measure(title, action, repeats=REPEATS):
    seconds = []
    for number in range(repeats):
        started = time.perf_counter()
        action(number)
        seconds.append(time.perf_counter() - started)
    show(title, median(seconds), max(seconds))


def clips(options):
    pool = ClipPool(Store(clip_store(options.work, options.clips, options.labelled)))
    measure("reading the features, once", lambda _: (pool.neighbours, pool.search("anything")), 1)
    labels = pool.read_labels()
    learners = [ClipLearner(pool, dict(list(labels.items())[number:])) for number in range(REPEATS)]
    measure("search by words", lambda number: pool.search(WORDS[number]).argsort())
    measure("search by an example", lambda number: pool.search_like(number).argsort())
    measure("new guesses", lambda number: learners[number].probabilities)
    measure("then 60 suggestions", lambda number: learners[number].suggest(60))
    measure("then the score and doubts", lambda number: (learners[number].score, learners[number].doubts))
    described = {name: [f"{WORDS[0]} {name}"] for name in learners[0].classes}
    measure("new guesses, with words", lambda _: ClipLearner(pool, labels, described).probabilities)


def recording(options):
    pool = MomentPool(Store(recording_store(options.work, options.hours)))
    measure("reading the features, once", lambda _: (pool.window_vectors, pool.means, pool.search("anything", 1)), 1)
    (whole,) = pool.recordings
    learners = [RecordingLearner(pool, [replace(whole, bouts=whole.bouts[number:])]) for number in range(REPEATS)]
    measure("search by words", lambda number: pool.search(WORDS[number], 60))
    measure("search by an example", lambda number: pool.search_like(0, 20 * number, 20 * number + 10, 60))
    measure("new guesses", lambda number: learners[number].bouts(0))
    measure("then 20 suggestions", lambda number: learners[number].suggest(20))
    measure("then the score and doubts", lambda _: (learners[0].score, learners[0].doubts), 1)


if __name__ == "__main__":
    given = arguments(__doc__, clips=100_000, labelled=1000, hours=10, only="")
    for part in (clips, recording):
        if given.only in ("", part.__name__):
            show(f"{part.__name__}, s", "median", "worst")
            part(given)
