import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import SMALL, cosine, ffmpeg, msf_here, watch_progress

from msf.pipeline import MsfError, Store, export, extract, inspect
from msf.pipeline.cluster.compute import TaskRoom
from msf.pipeline.datasets.clips import Clip
from msf.pipeline.encoder.schedule import ClipRequest, plan_tasks
from msf.pipeline.media.chunks import CHUNKS_PER_TASK, Chunk
from msf.pipeline.media.segment import Segment
from msf.pipeline.presets import RecipeOptions
from msf.pipeline.reader.chunks import read_chunks
from msf.pipeline.reader.decode import read_job
from msf.pipeline.reader.protocol import FeaturesReady, FileJob, PartReady
from msf.pipeline.recordings.features import rate_of
from msf.pipeline.recordings.rates import shortest_events_s, steady_recipes
from msf.pipeline.recordings.stored import Bout, stored_recordings
from msf.pipeline.recordings.synthetic import render_recordings
from msf.pipeline.system.log import collected_warnings

CHIRPS = "aevalsrc=0.5*sin(2*PI*1500*t+400*sin(7*t))*gt(mod(t\\,0.31)\\,0.1):s=44100"


def sound(path, length_s):
    return ffmpeg("-f", "lavfi", "-i", CHIRPS, "-t", length_s, path)


def video(path, length_s, *options):
    return ffmpeg("-f", "lavfi", "-i", "testsrc2=s=96x64:r=30000/1001", *options, "-t", length_s, "-g", 50, path)


def sheet(path, *rows, header="path,label,start_s,end_s"):
    path.write_text("\n".join([header, *rows]))
    return path


def steady(streams, rate_hz=None, event_s=None, fps=25):
    recipes = RecipeOptions(**SMALL).recipes(streams)
    return steady_recipes(recipes, rate_hz=rate_hz, event_s=event_s, stored={}, frame_rate=lambda: fps)


def read(path, chunks, recipes):
    return list(read_chunks(FileJob(path, tuple(chunks), tuple(recipes)), lambda: None))


@pytest.mark.parametrize(
    ("streams", "rate_hz", "event_s", "expected_hz"),
    [
        (("rgb", "flow_x"), None, 1.5, [2, 10]),
        (("rgb", "flow_x"), None, 0.1, [5, 25]),
        (("rgb", "flow_x"), None, 60, [2, 2]),
        (("rgb",), 8, 0.1, [8]),
        (("spectrogram",), None, 0.04, [400]),
        (("spectrogram",), 100, 0.04, [100]),
        (("flow_x", "spectrogram"), 4, 0.2, [4, 100]),
    ],
)
def test_the_rate_follows_the_events(streams, rate_hz, event_s, expected_hz):
    assert [rate_of(recipe) for recipe in steady(streams, rate_hz, event_s)] == expected_hz


def test_one_slip_does_not_set_the_rate():
    rows = [Clip("f", Segment(at, at + 2), ("walk",)) for at in range(3)] + [Clip("f", Segment(0, 0.01), ("wlak",))]
    assert shortest_events_s(rows) == 2


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3", "m4a", "ts"])
def test_chunks_of_sound_equal_the_whole_spectrogram(tmp_path, suffix):
    path, recipes = sound(tmp_path / f"a.{suffix}", 43), tuple(steady(["spectrogram"], 400))
    (whole,) = (m.features for m in read_job(FileJob(path, (Segment(),), recipes)) if isinstance(m, FeaturesReady))
    length_s = read(path, [Chunk()], recipes)[0].end_s
    assert length_s == pytest.approx(whole.duration_s, abs=0.06)
    messages = read(path, [Chunk.of(number, length_s) for number in (2, 0, 1)], recipes)
    last, first, second = (message.features for message in messages if isinstance(message, FeaturesReady))
    ours = np.concatenate([first.values, second.values, last.values]).max(1).clip(min=-30)
    theirs = whole.values.max(1).clip(min=-30)
    assert np.abs(ours[:17_000] - theirs[:17_000]).max() < 1 < 5 < np.abs(ours[1:17_001] - theirs[:17_000]).max()


def test_flow_reaches_across_the_joins_and_each_field_is_made_once(tmp_path):
    path, (recipe,) = video(tmp_path / "a.mp4", 23), steady(["flow_x"], 5)
    first, second = (read(path, [Chunk.of(number, 23)], [recipe]) for number in (0, 1))
    steps = first[0].clips[0].steps[recipe] + second[0].clips[0].steps[recipe]
    assert len(steps) == 115
    assert all(steps[at] == (steps[at - 1][1], steps[at][1], steps[at + 1][1]) for at in range(1, 114))
    fields = [{m.part: m.pixels for m in messages if isinstance(m, PartReady)} for messages in (first, second)]
    assert [len(made) for made in fields] == [102, 17]
    assert all(np.array_equal(fields[0][part], fields[1][part]) for part in steps[100][:2])


def test_a_few_frames_over_days_are_refused(tmp_path):
    path = ffmpeg("-f", "lavfi", "-i", "testsrc2=s=64x48:r=1/100000", "-frames", 3, tmp_path / "a.mkv")
    with pytest.raises(MsfError, match="3 frames span"):
        read(path, [Chunk()], steady(["rgb"]))


def test_a_long_file_is_cut_into_many_tasks(tmp_path):
    requests = [ClipRequest(tmp_path, Chunk.of(number, 3600), ()) for number in range(180)]
    assert [len(job.segments) for (job,) in plan_tasks(requests, TaskRoom("cpu", 1))] == [CHUNKS_PER_TASK] * 30


def test_progress_moves_within_a_chunk(tmp_path, monkeypatch):
    amounts = watch_progress(monkeypatch, "msf.pipeline.encoder.schedule")
    extract(video(tmp_path / "a.mp4", 4), tmp_path / "store", recordings=True, streams="rgb", rate=25, **SMALL)
    assert len(amounts) > 1 and sum(amounts) == pytest.approx(1)


@pytest.fixture(scope="module")
def song(tmp_path_factory):
    folder = tmp_path_factory.mktemp("song")
    sound(folder / "a.flac", 45.5)
    sheet(folder / "manifest.csv", *(f"a.flac,chirp,{at},{at + 0.2}" for at in range(1, 45)))
    assert extract(folder, folder / "store", recordings=True).computed == 1
    return folder


def test_any_span_can_be_read(song):
    (recording,) = stored_recordings(Store(song / "store"))
    whole = recording.read("spectrogram")
    assert whole.values.shape == (4550, 64)
    np.testing.assert_allclose(whole.times_s, (np.arange(4550) + 0.5) / 100)
    for start_s, end_s, rows in [
        (19.995, 40.001, slice(1999, 4001)),
        (20, 20.1, slice(2000, 2010)),
        (45, 99, slice(4500, None)),
    ]:
        part = recording.read("spectrogram", start_s, end_s)
        assert np.array_equal(part.values, whole.values[rows])
        assert np.array_equal(part.times_s, whole.times_s[rows])
    assert not len(recording.read("spectrogram", 50, 60).values)


def test_relabelling_extracts_nothing_and_keeps_the_rate(song, tmp_path):
    store = shutil.copytree(song / "store", tmp_path / "store")
    labels = sheet(tmp_path / "new.csv", *(f"{song}/a.flac,tick,{at},{at + 0.02}" for at in (1, 20, 44)))
    (chosen,) = stored_recordings(Store(store), labels)
    assert extract(labels, store).computed == 0  # the store knows that it holds recordings
    (recording,) = stored_recordings(Store(store))
    assert recording.bouts == chosen.bouts == tuple(Bout("tick", at, at + 0.02) for at in (1, 20, 44))
    assert recording.stream("spectrogram").rate_hz == 100
    with pytest.raises(MsfError, match="another recipe"):
        extract(labels, store, rate=400)


def test_rows_of_background_are_scored_time_and_no_class(song):
    rows = ("a.flac,Background,0,20", "a.flac,tick,20,21", "a.flac,none,21,21.001", "a.flac,none,21.001,45.5")
    with collected_warnings() as warnings:
        (recording,) = stored_recordings(Store(song / "store"), sheet(song / "dense.csv", *rows))
    assert (recording.bouts, recording.scored, warnings) == ((Bout("tick", 20, 21),), ((0, 45.5),), [])


def test_corrections_keep_the_group_and_outlast_a_rerun_of_the_first_sheet(song, tmp_path):
    store = shutil.copytree(song / "store", tmp_path / "store")
    first = sheet(tmp_path / "first.csv", f"{song}/a.flac,x,1,44,bird", header="path,label,start_s,end_s,group")
    for source in (first, sheet(tmp_path / "corrected.csv", f"{song}/a.flac,x,2,44"), first):
        extract(source, store)
    (recording,) = stored_recordings(Store(store))
    assert (recording.bouts, recording.group) == ((Bout("x", 2, 44),), "bird")


def test_inspect_and_export_know_recordings(song, tmp_path):
    summary = inspect(song / "store")
    assert (summary.clips, summary.classes) == (1, {"chirp": 44})
    assert "1 usable recording" in summary.describe()
    (path,) = export(song / "store", tmp_path)
    features = stored_recordings(Store(song / "store"))[0].read("spectrogram")
    with np.load(path) as arrays:
        assert np.array_equal(arrays["spectrogram"], features.values)
        assert np.array_equal(arrays["spectrogram_times_s"], features.times_s)


def test_the_jobs_of_an_array_share_one_file_and_a_rerun_finishes_it(tmp_path):
    path = sound(tmp_path / "a.wav", 150)
    first = extract(path, tmp_path / "store", recordings=True, shard="1/2")
    assert (first.clips, first.pending) == (0, 1)
    with collected_warnings() as warnings:
        assert not stored_recordings(Store(tmp_path / "store"))
    assert "unfinished" in warnings[0]
    assert extract(path, tmp_path / "store", recordings=True).clips == 1
    assert [len(shard.keys) for shard in Store(tmp_path / "store").index("spectrogram").shards] == [6, 2]


def test_video_has_steady_steps_and_bad_files_cost_only_themselves(tmp_path):
    media = tmp_path / "media"
    media.mkdir()
    shutil.copy(video(media / "mute.mp4", 2), media / "copy.mp4")
    video(media / "short-sound.mkv", 2, "-f", "lavfi", "-i", "sine=d=1")
    (media / "broken.mp4").write_text("no video")
    result = extract(media, tmp_path / "store", recordings=True, streams="rgb,flow_x,spectrogram", rate=4, **SMALL)
    assert (result.clips, [fault.path for fault in result.failed]) == (3, ["broken.mp4"])
    copy, mute, voiced = stored_recordings(Store(tmp_path / "store"))
    assert mute.scored == mute.bouts == ()
    assert [mute.stream(name).steps for name in ("rgb", "flow_x", "spectrogram")] == [5, 9, 0]
    assert cosine(copy.read("flow_x").values, mute.read("flow_x").values) > 0.9999
    loudness = voiced.read("spectrogram").values.max(1)
    assert loudness[100] > -40 > loudness[300]


def test_a_region_is_all_that_is_seen(tmp_path):
    path, (recipe,) = video(tmp_path / "a.mp4", 1), steady(["rgb"], 1)
    (cropped,) = RecipeOptions(**SMALL, region="48,0,48,32").recipes(["rgb"])
    whole, part = (
        read(path, [Chunk.of(0, 1)], [r])[1].pixels for r in (recipe, replace(recipe, region=cropped.region))
    )
    assert np.abs(part.astype(int) - whole[:32, 48:]).mean() < 3


def test_a_manifest_of_segments_points_to_recordings(song, tmp_path):
    assert (
        "--recordings"
        in msf_here("extract", sheet(tmp_path / "m.csv", f"{song}/a.flac,x,1,2"), "-o", tmp_path / "s").stderr
    )
    with pytest.raises(MsfError, match="--background is for clips"):
        extract(tmp_path / "m.csv", tmp_path / "other", recordings=True, background="quiet")
    with pytest.raises(MsfError, match="a store of their own"):
        extract(song, tmp_path / "s", recordings=True)


@pytest.mark.parametrize(
    ("rows", "message"),
    [(["x,3,2,"], r"row 2: end_s \(2\) is not after start_s \(3\)"), (["x,1,2,a", "x,3,4,b"], "has one group")],
)
def test_bad_rows_are_refused_before_anything_is_written(song, tmp_path, rows, message):
    labels = sheet(
        tmp_path / "m.csv", *(f"{song}/a.flac,{row}" for row in rows), header="path,label,start_s,end_s,group"
    )
    with pytest.raises(MsfError, match=message):
        extract(labels, tmp_path / "store", recordings=True)
    assert not (tmp_path / "store").exists()


def test_synthetic_recordings_have_every_class(tmp_path):
    for bouts in render_recordings(tmp_path, 2).values():
        assert {bout.label for bout in bouts} == {"right", "down"}
