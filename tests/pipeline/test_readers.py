"""What passes between a worker and its readers, and what the threads of a worker share."""

import resource
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import torch
from helpers import SMALL, STREAMS, cosine, make_clip

from msf.pipeline.backbones.runner import resize, runner_of
from msf.pipeline.encoder.batcher import Batcher
from msf.pipeline.encoder.pictures import pictures_of
from msf.pipeline.flow.opencv import opencv_flow
from msf.pipeline.media.segment import Segment
from msf.pipeline.presets import RecipeOptions
from msf.pipeline.reader.ahead import read_ahead
from msf.pipeline.reader.process import read_safely, start_reader, stop_readers
from msf.pipeline.reader.protocol import Ended, FileJob, PicturesReady, Plan
from msf.pipeline.reader.slabs import SLAB_BYTES, SLABS, Slabs, shared_file

RECIPES = tuple(RecipeOptions(**SMALL).recipes(STREAMS, ["mirror"]))


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return FileJob(make_clip(tmp_path_factory.mktemp("clip") / "clip.mp4"), (Segment(),), RECIPES)


def two_ends():
    with shared_file() as file:
        return Slabs(file.fileno()), Slabs(file.fileno())


def test_a_slab_is_kept_while_any_view_of_it_is_and_pictures_arrive_without_one():
    reader, worker = two_ends()
    parcels = [reader.pack(np.full((100, 100), number, np.uint8)) for number in range(SLABS + 1)]
    assert [len(parcel.pickled) > 10_000 for parcel in parcels] == [False] * SLABS + [True]
    rows = [worker.unpack(parcel)[5] for parcel in parcels]
    del rows[3]
    assert reader.pack(np.full((100, 100), 255, np.uint8)).slab == 3
    assert [set(row.tolist()) for row in rows] == [{number} for number in range(SLABS + 1) if number != 3]


def test_features_and_huge_pictures_take_no_slab():
    reader, worker = two_ends()
    parcel = reader.pack([np.ones(9, np.float16), np.ones(SLAB_BYTES + 1, np.uint8)])
    assert [array.sum() for array in worker.unpack(parcel)] == [9, SLAB_BYTES + 1]
    assert parcel.edges == [0]


def test_a_limit_on_file_sizes_leaves_the_pipe():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        reader, worker = two_ends()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert worker.unpack(reader.pack(np.arange(3, dtype=np.uint8))).tolist() == [0, 1, 2]


def test_readers_make_the_pictures_that_a_runner_would(job):
    messages = [message for parcel in read_safely(job, composes=True) for message in parcel]
    (plan,) = (message for message in messages if isinstance(message, Plan))
    bundles = {message.stream: message for message in messages if isinstance(message, PicturesReady)}
    for recipe, (_, pictures) in zip(RECIPES, pictures_of(job.path, Segment(), RECIPES).values(), strict=True):
        made = dict(zip(bundles[recipe.name].steps, bundles[recipe.name].pixels, strict=True))
        assert np.array_equal([made[step] for step in plan.clips[0].steps[recipe]], resize(pictures, recipe.encoding))


def test_each_job_gets_its_own_messages(job):
    jobs = [FileJob(job.path.with_name("gone.mp4"), job.segments, RECIPES) if at % 3 else job for at in range(11)]
    ends = {at: message for at, message in read_ahead(jobs, readers=2, timeout_s=60) if isinstance(message, Ended)}
    assert [bool(ends[at].failure) for at in range(11)] == [each is not job for each in jobs]


def only_reader():
    stop_readers()
    start_reader()
    (reader,) = (child for child in psutil.Process().children() if "msf.pipeline.reader.program" in child.cmdline())
    return reader


def failures(parcels):
    return [message.failure for parcel in parcels for message in parcel if isinstance(message, Ended)]


def test_a_crash_costs_only_the_job_that_was_being_read(job):
    large = FileJob(job.path, job.segments, tuple(RecipeOptions(preset="paper", size=1024).recipes(["rgb"])))
    reader, parcels = only_reader(), read_safely(large, job, composes=True)
    next(parcels)
    reader.kill()
    assert failures(parcels) == ["the decoder crashed: Killed", ""]


def test_jobs_whose_messages_are_lost_with_a_reader_are_read_again(job, monkeypatch):
    reader = only_reader()
    reader.suspend()
    monkeypatch.setattr("msf.pipeline.reader.process._Reader.alive", property(lambda _: reader.kill() or True))
    parcels = read_safely(job, job)
    first = next(parcels)
    monkeypatch.undo()
    assert failures([first, *parcels]) == ["", ""]


def test_threads_share_a_network_and_a_flow_method():
    runner, random = runner_of(RECIPES[1], torch.device("cpu")), np.random.default_rng(0)
    frames = [np.kron(random.integers(0, 256, (2, 12, 16), np.uint8), np.ones((8, 8), np.uint8)) for _ in range(8)]

    def work(pair):
        pictures = [pair[0, ..., None]] * (1 + int(pair[0, 0, 0]) % 5)
        return opencv_flow("dis", *pair), runner(pictures)

    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(work, frames))
    for (field, features), (lone_field, lone_features) in zip(together, map(work, frames), strict=True):
        assert np.array_equal(field, lone_field)
        assert cosine(features, lone_features) > 0.9999


def test_a_batch_halves_on_the_plain_error_of_mps_and_on_no_other():
    def total(pictures):
        if len(pictures) > 2:
            raise RuntimeError(message)
        return np.sum(pictures, axis=1)

    batcher, sums, message = Batcher(total, 8), [], "MPS backend out of memory"
    for number in range(8):
        batcher.add(np.full(2, number), sums.append)
    assert (sums, batcher.size) == (list(range(0, 16, 2)), 2)
    batcher, message = Batcher(total, 3), "shapes do not match"
    with pytest.raises(RuntimeError, match="shapes"):
        [batcher.add(np.ones(2), sums.append) for _ in range(3)]
