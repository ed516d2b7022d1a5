"""Clips and recordings of individuals: regions and tracks."""

import shutil

import av
import numpy as np
import pytest
from helpers import SMALL, cosine, features_of
from individuals import COLOURS, write_manifest, write_scene

from msf.pipeline import MsfError, Store, extract
from msf.pipeline.datasets.boxes.tracks import read_tracks
from msf.pipeline.datasets.manifest import read_manifest
from msf.pipeline.encoder.pictures import pictures_of
from msf.pipeline.media.chunks import Chunk
from msf.pipeline.media.framing import Framing
from msf.pipeline.media.region import Region
from msf.pipeline.media.segment import Segment
from msf.pipeline.presets import RecipeOptions
from msf.pipeline.reader.decode import read_job
from msf.pipeline.reader.individuals import into_jobs
from msf.pipeline.reader.protocol import FileJob
from msf.pipeline.recordings.stored import stored_recordings
from msf.pipeline.store.changes import refuse_outdated

RECIPES = tuple(RecipeOptions(**SMALL).recipes(["rgb", "flow_x"]))
FLOW = {**SMALL, "streams": "flow_x"}


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scene")
    write_manifest(folder / "manifest.csv", write_scene(folder, seen={7: [(2, 8)]}))
    return folder


def tracks_of(folder):
    return read_tracks(folder / "scene.txt", str(folder / "scene.mp4"))


def test_a_crop_shows_its_individual_and_the_motion_in_the_frame(scene):
    for name, track in tracks_of(scene).items():
        for start_s in (2, 4):
            found = pictures_of(scene / "scene.mp4", Segment(start_s, start_s + 1.8, individual=track), RECIPES)
            assert found["rgb"][1][0].mean((0, 1)).argmax() == np.argmax(COLOURS[int(name)])
            flow = np.median(found["flow_x"][1][1][..., 1])
            assert flow > 200 if (start_s == 4) == (name == "3") else abs(flow - 128) < 10


def test_a_track_without_times_is_the_time_in_which_it_is_seen(scene):
    times_s, _ = pictures_of(scene / "scene.mp4", Segment(individual=tracks_of(scene)["7"]), RECIPES)["flow_x"]
    assert times_s.tolist() == pytest.approx([2.75, 4.25, 5.75, 7.25], abs=0.1)


def test_a_window_is_steadier_than_its_box_and_stays_in_the_picture(tmp_path):
    jitter = np.random.default_rng(0).normal(0, 3, (100, 4))
    rows = [f"{at + 1},1,{3 * at - 20 + x},{100 + y},{40 + w},{80 + h}\n" for at, (x, y, w, h) in enumerate(jitter)]
    (tmp_path / "t.txt").write_text("".join(rows[:40] + rows[50:]))
    framing = Framing(read_tracks(tmp_path / "t.txt", str(tmp_path / "away.mp4"))["1"], (320, 240), 25)
    windows = np.array([[*vars(framing.window(frame)).values()] for frame in range(100)])
    assert windows[:, :2].min() >= 0 and (windows[:, :2] + windows[:, 2:] <= (320, 240)).all()
    assert np.abs(windows[20:90, 0] + windows[20:90, 2] / 2 - 3 * np.arange(20, 90)).max() < 5
    assert np.diff(windows[10:90, 1]).std() < 1 and 80 < np.median(windows[:, 3]) < 100


def test_a_video_is_decoded_once_for_all_its_individuals(scene):
    individuals = [*tracks_of(scene).values(), Region(0, 0, 64, 64), None]
    (job,) = into_jobs([Segment(2, 8, individual=each) for each in individuals], 1)
    assert list(read_job(FileJob(scene / "scene.mp4", job, RECIPES)))[-1].frames_decoded <= 80
    chunks = [Chunk.of(number, 600, Region(x, 0, 8, 8)) for x in range(20) for number in range(30)]
    numbers = [{chunk.number for chunk in job} for job in into_jobs(chunks, 6)]
    assert sum(map(len, numbers)) == 30 and len(numbers) > 4


def test_a_region_in_a_manifest_is_that_of_the_option(scene, tmp_path):
    rows = ["scene.mp4,10,20,120,90\n", "scene.mp4,300,0,40,40\n", "scene.mp4,,,,\n"]
    result = extract(write_manifest(tmp_path / "m.csv", rows, "path,x,y,w,h"), tmp_path / "s", root=scene, **FLOW)
    ((name, reason),) = [(fault.path, fault.reason) for fault in result.failed]
    assert name == "scene.mp4#300,0,40,40" and "reaches outside the picture of 320x240" in reason
    store = Store(tmp_path / "s")
    for clip, region in zip(store.clips[:2], (None, (10, 20, 120, 90)), strict=True):
        alone = features_of(scene / "scene.mp4", ["flow_x"], region=region)["flow_x"].values
        assert cosine(store.index("flow_x").read(clip.key).values, alone) > 0.9999


@pytest.mark.parametrize("recordings", [False, True])
def test_an_edited_track_is_refused_until_it_alone_is_extracted_again(scene, tmp_path, recordings):
    data, options = shutil.copytree(scene, tmp_path / "data"), FLOW | ({"rate": 1} if recordings else {})
    assert extract(data, tmp_path / "s", recordings=recordings, **options).computed == (2 if recordings else 7)
    text = (data / "scene.txt").read_text()
    (data / "scene.txt").write_text("".join(reversed(text.splitlines(keepends=True))))
    refuse_outdated(Store(tmp_path / "s"), recordings=recordings)
    (data / "scene.txt").write_text(text.replace(",160,40,40,", ",150,40,50,"))
    with pytest.raises(MsfError, match=r"has other boxes for .*scene.mp4#7"):
        refuse_outdated(Store(tmp_path / "s"), recordings=recordings)
    assert extract(data, tmp_path / "s", recordings=recordings, **options).computed == (1 if recordings else 3)
    (data / "scene.txt").unlink()
    refuse_outdated(store := Store(tmp_path / "s"), recordings=recordings)
    assert store.listings[0].source.clips[-1].segment.individual.rows[0, 2:].tolist() == [150, 40, 50]


def test_a_track_is_stored_and_scored_only_while_it_is_seen(tmp_path):
    write_manifest(
        tmp_path / "manifest.csv", write_scene(tmp_path, seconds=46, seen={3: [(0, 4), (42, 46)], 7: [(22, 26)]})
    )
    extract(tmp_path, tmp_path / "s", recordings=True, rate=2, **FLOW)
    first, second = stored_recordings(Store(tmp_path / "s"))
    assert (first.id, first.scored, second.scored) == ("scene.mp4#3", ((0, 4), (42, 46)), ((22, 26),))
    assert (first.stream("flow_x").chunks, second.stream("flow_x").chunks) == ([0, 2], [1])
    values = second.read("flow_x").values
    assert len(values) == 92 and (values[:44] == values[44]).all() and (values[52:] == values[51]).all()
    assert [bout.label for bout in second.bouts] == ["walk", "stand"]


def test_a_file_of_tracks_without_an_id_stands_for_all_and_a_lone_track_column_for_nothing(scene, tmp_path):
    def ids(header, row):
        return [clip.id for clip in read_manifest(write_manifest(tmp_path / "m.csv", [row], header), root=scene).clips]

    assert ids("path,tracks", "scene.mp4,scene.txt") == ["scene.mp4#3", "scene.mp4#7"]
    assert ids("video,Tracks File,Track ID", "scene.mp4,scene.txt,7.0") == ["scene.mp4#7"]
    assert ids("path,track,width,height", "scene.mp4,3,320,240") == ["scene.mp4"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("scene.txt,9,,,,", "row 2: scene.txt has no track 9, only 3, 7"),
        ("lost.txt,3,,,,", 'row 2: no file of tracks "lost.txt"'),
        (",3,,,,", "track 3 has no file"),
        ("scene.txt,3,0,0,9,9", "both a region"),
        (",,0.1,0.1,0.5,0.5", "four numbers of pixels"),
        (",,5,5,50,", "four numbers of pixels"),
        (",,-5,5,50,50", "reaches outside the picture"),
        ("det.txt,,,,,", "detections without ids"),
        ("long.txt,,,,,", "frame 81 is past the end"),
        ("twice.txt,,,,,", "row 2: id 1 is in frame 1 twice"),
        ("corners.txt,,,,,", "look like corners.*in a header"),
    ],
)
def test_a_faulty_individual_is_named(scene, tmp_path, cells, message):
    (tmp_path / "det.txt").write_text("1,-1,5,5,20,20,0.9\n1,-1,50,5,20,20,0.9\n")
    (tmp_path / "long.txt").write_text("81,1,5,5,20,20,1\n")
    (tmp_path / "twice.txt").write_text("1,1,5,5,20,20,1\n" * 2)
    (tmp_path / "corners.txt").write_text("1,1,200,150,240,190\n2,1,205,150,245,190\n")
    with pytest.raises(MsfError, match=message):
        read_manifest(
            write_manifest(tmp_path / "m.csv", [f"scene.mp4,{cells}"], "path,tracks,track,x,y,w,h"), root=scene
        )


def test_detections_without_an_id_are_in_no_track(scene, tmp_path):
    ids = ["mouse a", "", "", "None", "-1", "nan"]
    rows = [f"1,{name},5,5,20,20\n" for name in ids] + ["2,mouse\xa0a,5,5,20,20\n"]
    write_manifest(path := tmp_path / "t.csv", rows, "frame,id,x,y,w,h")
    assert {name: len(t.rows) for name, t in read_tracks(path, str(scene / "scene.mp4")).items()} == {"mouse a": 2}


def test_a_track_is_unseen_once_its_box_has_left_the_upright_picture(scene, tmp_path):
    with av.open(scene / "scene.mp4") as source, av.open(turned := tmp_path / "turned.mp4", "w") as sink:
        (stream := sink.add_stream_from_template(source.streams.video[0])).set_display_rotation(90)
        for packet in (packet for packet in source.demux() if packet.size):
            packet.stream = stream
            sink.mux(packet)
    (path := tmp_path / "t.txt").write_text("".join(f"{at + 1},1,{5 * at},9,20,20\n" for at in range(80)))
    assert read_tracks(path, str(scene / "scene.mp4"))["1"].spans_s == ((0, 6.4),)
    assert read_tracks(path, str(turned))["1"].spans_s == ((0, 4.8),)


def test_a_track_that_is_elsewhere_fails_alone(scene, tmp_path):
    (tmp_path / "far.txt").write_text("1,1,900,5,20,20,1\n2,1,900,5,20,20,1\n")
    rows = ["scene.mp4,far.txt,1,,,\n", "scene.mp4,scene.txt,7,0,1,\n", "scene.mp4,scene.txt,7,1,3,\n"]
    result = extract(write_manifest(tmp_path / "m.csv", rows), tmp_path / "s", root=scene, **FLOW)
    assert result.clips == 1
    assert [fault.reason for fault in result.failed] == [
        "track 1 lies outside the picture of 320x240",
        "track 7 is not in the picture at that time",
    ]
