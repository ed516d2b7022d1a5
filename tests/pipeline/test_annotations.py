"""The files of annotation tools, alone and beside their recordings."""

import json

import pytest
from helpers import real_data
from pympi.Elan import Eaf
from tables import blank_video, rows, scored, silence, touch, write

from msf.pipeline import MsfError
from msf.pipeline.datasets.sources import list_source

RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"
# Two files of 4 s in a row. The rear runs over the join, and the peck is a point event.
SESSION = ["a.mp4@1-2 groom ann", "a.mp4@3-4 rear", "b.mp4@0-1 rear", "b.mp4@1.5-2.5 peck"]
MARKS = [(1, "ann", "groom", "START"), (2, "ann", "groom", "STOP"), (3, "", "rear", "START"), (5, "", "rear", "STOP")]
MARKS += [(6, "", "peck", "POINT")]


def lines(*texts):
    return "\n".join(texts) + "\n"


def project(**observations):
    kinds = {"groom": "State event", "rear": "State event", "peck": "Point event"}
    ethogram = {str(n): {"code": code, "type": kind} for n, (code, kind) in enumerate(kinds.items())}
    return json.dumps({"behaviors_conf": ethogram, "observations": observations})


@pytest.fixture
def session(tmp_path):
    for name in ("a.mp4", "b.mp4"):
        blank_video(tmp_path / "videos" / name, 100)
    return tmp_path


def test_a_boris_project(session, capsys):
    events = [[time + 10, subject, code, "", "", 0] for time, subject, code, _ in MARKS]
    files = {"1": [r"C:\Ann\videos\a.mp4", r"C:\Ann\videos\b.mp4"], "2": ["side.mp4"]}
    cage = {"type": "MEDIA", "file": files, "events": events, "time offset": 10, "observation time interval": [1, 7]}
    live = {"type": "LIVE", "file": [], "events": events[:1]}
    path = write(session, {"p.boris": project(cage=cage, live=live, lost=cage | {"file": {"1": ["gone.mp4"]}})})
    assert rows(path) == sorted(["a.mp4", "b.mp4", *SESSION])
    assert scored(path) == [(1, 4), (0, 3)]
    assert {clip.group for clip in list_source(path).clips} == {"cage"}
    said = capsys.readouterr().err
    assert all(words in said for words in ("without a recording: live", "gone.mp4", "first player", "1 point event"))
    with pytest.raises(MsfError, match='observation "cage": "rear" starts at 13 s, but has no stop'):
        rows(write(session, {"p.boris": project(cage=cage | {"events": events[:3]})}))
    with pytest.raises(MsfError, match="cannot be read as a BORIS project"):
        rows(write(session, {"p.boris": "[1, 2"}))


def test_boris_times_that_are_dates(session):
    created = {"a.mp4": 1_770_000_000, "b.mp4": 1_770_000_600}
    events = [[created["b.mp4" if time > 4 else "a.mp4"] + time % 4, who, code, "", ""] for time, who, code, _ in MARKS]
    info = {"length": dict.fromkeys(created, 4), "media_creation_time": created}
    cage = {"type": "MEDIA", "file": {"1": list(created)}, "events": events, "media_info": info}
    assert rows(write(session, {"p.boris": project(cage=cage | {"media_creation_date_as_offset": True})})) == SESSION
    export = lines("Observation id,Source,Behavior,Behavior type,Time", "cage,player #1:a.mp4,peck,POINT,1770000001")
    with pytest.raises(MsfError, match="row 2: its time is a date"):
        rows(write(session, {"events.csv": export}))


def test_boris_tabular_exports(session):
    old = lines(
        "Observation id,cage,,,,", "Player #1,a.mp4,,,,", "Player #1,b.mp4,,,,", "Time offset (s),0.0,,,,",
        "Time,Media file path,Total length,Subject,Behavior,Status",
        *(f"{time},{'ab'[time > 4]}.mp4,8.000,{subject},{code},{status}" for time, subject, code, status in MARKS),
    )  # fmt: skip
    new = lines(
        "Observation id\tSource\tTime offset (s)\tMedia duration (s)\tSubject\tBehavior\tBehavior type\tTime",
        *(f"cage\tplayer #1:a.mp4;b.mp4|player #2:c.mp4\t-2\t4.000;4.000|9.000\t{subject}\t{code}\t{status}\t{time - 2}"
          for time, subject, code, status in MARKS),
    )  # fmt: skip
    assert rows(write(session, {"old.csv": old})) == rows(write(session, {"new.tsv": new})) == SESSION


@pytest.mark.parametrize("names", ["Media file,Behavior", "path,label"])
def test_boris_aggregated_exports(session, names):
    text = lines(
        f"Observation id,Total length,Subject,{names},Behavior type,Start (s),Stop (s),Duration (s)",
        "cage,8.000,No focal subject,b.mp4,peck,POINT,6.000,6.000,NA",
        "cage,8.000,ann,a.mp4,groom,STATE,1.000,2.000,1.000",
        "cage,8.000,No focal subject,a.mp4,rear,STATE,3.000,5.000,2.000",
    )
    assert rows(write(session, {"events.csv": text})) == SESSION
    with pytest.raises(MsfError, match="may count from the start of another file"):
        rows(write(session, {"events.csv": lines(*text.splitlines()[:2])}))


def test_raven_tables(tmp_path):
    for name in ("yard.wav", "pond.wav"):
        silence(tmp_path / name, 5)
    views = [f"1\t{view} 1\t1\t0.214\t2.48\t400\t3500\trooster" for view in ("Waveform", "Spectrogram")]
    assert rows(write(tmp_path, {"yard.Table.1.selections.txt": lines(f"{RAVEN}\tWho", *views)})) == [
        "yard.wav@0.214-2.48 rooster"
    ]
    sequence = lines(
        f"{RAVEN}\tBegin File\tFile Offset (s)\tSpecies",
        "1\tSpectrogram 1\t1\t1\t2\t0\t1\tyard.wav\t1\towl",
        "2\tSpectrogram 1\t1\t8\t9.5\t0\t1\tpond.wav\t3\tfrog",
    )
    assert rows(write(tmp_path, {"all.txt": sequence})) == ["pond.wav@3-4.5 frog", "yard.wav@1-2 owl"]
    with pytest.raises(MsfError, match=r"row 3: it begins after the end of pond\.wav"):
        rows(write(tmp_path, {"all.txt": sequence.replace("File Offset (s)", "Peak")}))
    assert scored(write(tmp_path, {"pond.Table.1.selections.txt": lines(RAVEN)})) == [(0, None)]


def test_audacity_labels(tmp_path):
    touch(tmp_path, "yard.wav")
    text = lines("0,214000\t2,480000\tcock; young", "\\\t400,0\t3500,0", "4.000000\t4.000000\t7")
    path = write(tmp_path, {"Label Track.txt": text})
    assert rows(path) == ["yard.wav@0.214-2.48 cock; young", "yard.wav@3.5-4.5 7"]
    typed = write(tmp_path, {"yard.txt": lines("Dawn chorus", '"5e-01"\t"1.5"\t"owl"\t0.91')})
    assert rows(typed) == ["yard.wav@0.5-1.5 owl"]
    with pytest.raises(MsfError, match="line 1: not a start, an end and a label"):
        rows(write(tmp_path, {"yard.txt": lines("n/a\t1.5\towl", "2.0\t3.0\tbat")}))
    touch(tmp_path, "pond.wav")
    with pytest.raises(MsfError, match="is named like it"):
        rows(path)


def test_elan_tiers(tmp_path, capsys):
    touch(tmp_path, "media/my talk.mp4")
    document = Eaf()
    document.add_linked_file("file:///Users/ann/my%20talk.mp4", mimetype="video/mp4", time_origin=500)
    document.add_linguistic_type("note", "Symbolic_Association", timealignable=False)
    for name, attributes in {"hands": {"part": "Ann"}, "nod": {}, "speech": {}}.items():
        document.add_tier(name, **attributes)
    document.add_tier("side", ling="note", parent="hands")
    document.add_annotation("hands", 1000, 2000, "wave")
    document.add_ref_annotation("side", "hands", 1500, "left")
    document.add_annotation("nod", 3000, 3500, "")
    for n in range(30):
        document.add_annotation("speech", 100 * n, 100 * n + 90, f"sentence {n}")
    document.to_file(str(path := tmp_path / "t.eaf"))
    assert rows(path) == ["my talk.mp4@1.5-2.5 wave Ann", "my talk.mp4@3.5-4 nod"]
    assert "Left out 2 ELAN tiers" in capsys.readouterr().err
    assert rows(path, columns={"label": "side"}) == ["my talk.mp4@1.5-2.5 left"]
    with pytest.raises(MsfError, match="cannot be read as an ELAN file"):
        rows(write(tmp_path, {"t.eaf": "<a>"}))


def test_activitynet(tmp_path, capsys):
    touch(tmp_path, "videos/v_abc.mkv", "videos/def.mp4")
    video = {"subset": "validation", "annotations": [{"segment": ["1.5", 3], "label": "Diving"}]}
    database = {"abc": video, "def": {"subset": "testing", "annotations": []}, "gone": video}
    path = write(tmp_path, {"lists/gt.json": json.dumps({"database": database})})
    clips = list_source(path, root=tmp_path / "videos").clips
    assert [(clip.id, clip.labels, clip.split) for clip in clips] == [
        ("v_abc.mkv@1.5-3", ("Diving",), "val"), ("def.mp4", (), "test")
    ]  # fmt: skip
    assert "1 recording not found" in capsys.readouterr().err
    with pytest.raises(MsfError, match="none of the formats"):
        rows(write(tmp_path, {"other.json": "{}"}))


def test_a_folder_of_recordings_with_annotations(tmp_path, capsys):
    touch(tmp_path, "day1/x.wav", "day2/x.wav", "day2/x_2.wav", "day2/y.wav", "day2/z.wav")
    annotations = {
        "day1/x.txt": "1.0\t2.0\towl",
        "day2/x.Table.1.selections.txt": lines(f"{RAVEN}\tSpecies", "1\tSpectrogram 1\t1\t3\t4\t0\t1\tfrog"),
        "sheets/x_2_scored.csv": "onset_s,offset_s,label\n5,6,bat",
        "day2/y.csv": "path,label,start_s,end_s,confidence\ny.wav,predicted,0,1,0.9",
        "day2/y_predictions.csv": "onset_s,offset_s,label\n5,6,predicted",
        "day2/y_2.txt": "1.0\t2.0\tof a recording that is missing",
        "day2/z.txt": "Recorded in light rain.",
    }
    write(tmp_path, annotations)
    expected = ["day1/x.wav@1-2 owl", "day2/x.wav@3-4 frog", "day2/x_2.wav@5-6 bat", "day2/y.wav", "day2/z.wav"]
    assert rows(tmp_path) == expected
    said = capsys.readouterr().err
    assert "Did not read 3 table or text files" in said and "no labels, for 2 files" in said
    assert "1 annotation file named after no recording" in said
    assert not any("@" in row for row in rows(tmp_path, to_predict=True))
    assert rows(tmp_path / "sheets", root=tmp_path / "day2") == ["x_2.wav@5-6 bat"]


def test_one_stray_annotation_file_leaves_the_class_folders_alone(tmp_path, capsys):
    touch(tmp_path, "owl/1.wav", "owl/2.wav", "bat/3.wav")
    write(tmp_path, {"owl/1.txt": "1.0\t2.0\tloud", "bat/3.txt": "0 0.5 0.5 0.1 0.1"})
    assert rows(tmp_path) == ["bat/3.wav bat", "owl/1.wav owl", "owl/2.wav owl"]
    assert "only 1 of the 3 clips have annotations" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "count", "example"),
    [
        ("raven/EmptyExample.Table.1.selections.txt", 1, "EmptyExample.wav"),
        ("raven/raven_with_Annotation_col.txt", 1, "raven_with_Annotation_col.wav@1.897648-4.110571 CSWA"),
        ("raven/Recording_1_Segment_03.Table.1.selections.txt", 44, "Recording_1_Segment_03.wav@7.257462-7.89179 EATO"),
        ("audacity/spinetail.txt", 18, "spinetail.wav@0.506924-3.041545 CRER"),
        ("audacity/100_marron1_May_24_2016_62101389.audacity.txt", 77, "@0.35-0.664 call"),
        ("boris/test_export_events_tabular.csv", 4, "video_test_25fps_360s.mp4@38.425-46.1 s subject2"),
        ("boris/test_export_events_tabular.xlsx", 4, "video_test_25fps_360s.mp4@38.425-46.1 s subject2"),
        ("boris/boris_new_example.excerpt.csv", 3, "Video11.mp4@11.178-11.728 behavior2"),
        ("boris/test_export_aggregated_events_test_full_1.tsv", 18, "video_test_25fps_360s.mp4@47.805-73.53 s"),
        ("boris/test.boris", 33, "video_test_25fps_360s.mp4@47.805-73.53 s"),
        ("elan/sample_3.0.eaf", 1197, "r03_v20_s5.wav@1.8-2.4 prep"),
        ("activitynet/gt.json", 7, "video_test_0000896.mp4@18.6-24.8 HighJump"),
    ],
)
def test_files_that_the_tools_wrote(stand_ins, name, count, example):
    found = rows(real_data("annotations") / name, root=stand_ins)
    assert len(found) == count
    assert any(row.endswith(example) for row in found)


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    """The files come without their media."""
    folder = tmp_path_factory.mktemp("media")
    sounds = "EmptyExample raven_with_Annotation_col Recording_1_Segment_03 spinetail r03_v20_s5"
    touch(folder, *(f"{name}.wav" for name in sounds.split()), "100_marron1_May_24_2016_62101389.wav")
    touch(folder, "Video11.mp4", "video_test_0000896.mp4")
    blank_video(folder / "video_test_25fps_180s.mp4", 4499)
    blank_video(folder / "video_test_25fps_360s.mp4", 8999)
    return folder
