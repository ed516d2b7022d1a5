"""Tables as people and other tools write them: the right result, or an error that names the cause."""

import datetime

import openpyxl
import pytest
from helpers import ffmpeg, msf_here, toy_clips, write_store
from tables import blank_video, rows, scored, silence, touch, write

from msf.decoders.data.examples import labelled_clips
from msf.pipeline import Manifest, MsfError, Store
from msf.pipeline.datasets.lists import read_test_lists
from msf.pipeline.datasets.sources import list_source

BOUTS = ["a.mp4@0.4-2 groom", "a.mp4@3-4 rear"]


@pytest.fixture
def table(tmp_path):
    blank_video(tmp_path / "a.mp4", 100)
    touch(tmp_path, "b.mp4")
    return lambda text, name="t.csv": write(tmp_path, {name: text.replace(" / ", "\n")})


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("path,Behaviour,Start (s),Stop (s)", "0.4,2", "3,4"),
        ("filename,event_label,onset,offset", "0.4,2", "3,4"),
        ("Video,Action,StartTime,EndTime", "00:00:00.400,00:00:02", "0:03,0:04"),
        ("file,Species,t_start,t_end", "0.4,2", "3,4"),
        ("file,class,tmin,tmax", "0.4,2", "3,4"),
        ("file,class,From,To", "0.4 s,2 s", "3s,4s"),
        ("file,class,begin_ms,end_ms", "400,2000", "3000,4000"),
        ("file,class,Start [min],End [min]", "0:00.4,0:02", "0.05,0:04"),
        ("file,class,start,duration", "0.4,1.6", "3,1"),
        ("file,class,offset,duration", "0.4,1.6", "3,1"),
        ("file,class,time,duration", "0.4,1.6", "3,1"),
        ("file,class,start_frame,stop_frame", "10,49", "75,99"),
        ("file,class,Frame start,Frame end,FPS", "4,19,10", "30,39,10"),
        ("file,class,start_frame,stop_frame,start_timestamp,stop_timestamp", "1,2,0.4,2", "5,6,3,4"),
        ("file,class,Begin Time - msec,End Time - msec,Duration - msec", "400,2000,1", "3000,4000,1"),
    ],
)
def test_the_usual_names_and_units(table, header, first, second):
    assert rows(table(f"{header} / a.mp4,groom,{first} / a.mp4,rear,{second}")) == BOUTS


def test_frames_follow_the_video_and_samples_the_sound(table, tmp_path):
    assert rows(table("path,label,start_frame,end_frame / a.mp4,x,0,25 / a.mp4,y,25,50")) == [
        "a.mp4@0-1 x", "a.mp4@1-2 y"
    ]  # fmt: skip
    slowing = "setpts='if(lt(N,50),N,2*N-50)/25/TB'"
    ffmpeg("-i", tmp_path / "a.mp4", "-vf", slowing, "-fps_mode", "vfr", tmp_path / "slow.mkv")
    assert rows(table("path,label,start_frame,end_frame / slow.mkv,x,25,74")) == ["slow.mkv@1-4 x"]
    silence(tmp_path / "c.wav", 2)
    assert rows(table("path,label,onset_sample,offset_sample / c.wav,x,4000,8000")) == ["c.wav@0.5-1 x"]


def test_it_says_which_column_served_as_what(table, capsys):
    path = table("filepath,label,split,site / a.mp4,duiker,train,ridge / b.mp4,blank,holdout,creek")
    assert [(clip.split, clip.group) for clip in list_source(path).clips] == [("train", None), ("test", None)]
    said = capsys.readouterr().err
    assert '"filepath" as path' in said and 'Not used: "site"' in said and "group=site" in said
    assert [clip.group for clip in list_source(path, columns={"group": "Site"}).clips] == ["ridge", "creek"]
    rows(table("path,Tier / a.mp4,duiker"))
    assert "Warning: t.csv has no label column" in capsys.readouterr().err


def test_columns_are_named_for_the_rest(table):
    path = table("Datei;Verhalten;Von;Bis / a.mp4;groom;400;2000 / a.mp4;rear;3000;4000")
    columns = {"path": "Datei", "label": "Verhalten", "start_ms": "Von", "end_ms": "bis"}
    assert rows(path, columns=columns) == rows(Manifest(path, columns)) == BOUTS
    with pytest.raises(MsfError, match='no column "Film", only Datei, Verhalten'):
        rows(path, columns=columns | {"path": "Film"})
    with pytest.raises(MsfError, match='Did you mean "label"'):
        rows(path, columns={"lable": "Verhalten"})


def test_training_takes_a_manifest_with_named_columns(tmp_path):
    store = write_store(tmp_path / "store", toy_clips(groups=1, clips=1))
    path = write(store, {"m.csv": "Datei,Art\na/0-0.mp4,fox\nb/0-0.mp4,owl"})
    clips = labelled_clips(Store(store), ["rgb"], manifest=Manifest(path, {"path": "Datei", "label": "Art"}))
    assert [(clip.clip.labels, clip.clip.group) for clip in clips] == [(("fox",), "a-0"), (("owl",), "b-0")]
    command = ("train-decoder", store, "-o", tmp_path / "run", "--manifest", path, "--column", "path=Datei")
    assert 'no column "Sorte"' in msf_here(*command, "--column", "label=Sorte", status=2).stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,label,start,Schluss / a.mp4,x,1,2", 'but no end. Is it "Schluss"'),
        ("path,label,start_s / a.mp4,x,1", "but no end"),
        ("path,label,Anfang,end / a.mp4,x,1,2", 'but no start. Is it "Anfang"'),
        ("path,label,start,stop / a.mp4,x,1,2 / a.mp4,x,3,", "row 3: a start without an end"),
        ("path,label,start_s,end_s / a.mp4,x,NaN,2", "row 2: an end without a start"),
        ("path,label,offset / a.mp4,x,2", "but no start"),
        ("path,label,t0,t1 / a.mp4,x,1,2 / a.mp4,y,3,4", 'lists a.mp4 several times, with numbers in "t0", "t1"'),
        ('path,label / a.mp4,"run, jump" / a.mp4,run / b.mp4,jump', "may be one label or several"),
        ("a.mp4,dog,1.5,3 / b.mp4,cat,1,2", "no header says what they are"),
        ("a.mp4,1,3 / b.mp4,2,4", "no header says what they are"),
        ("path,label,label / a.mp4,x,y", 'two columns are named "label"'),
        ("start,end,label / 1,2,x", "no recording under .* is named like it"),
        ("path,label,time,status / a.mp4,x,1,START / a.mp4,y,2,POINT", 'row 2: "x" starts at 1 s, but has no stop'),
    ],
)
def test_what_would_be_misread_is_refused(table, text, cause):
    with pytest.raises(MsfError, match=cause):
        rows(table(text))


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("""path,labels / a.mp4,"['run', 'jump']" / b.mp4,[]""", ["run;jump", ""]),
        ('path,labels / a.mp4,"[""run"", ""a, b""]" / b.mp4,run', ["run;a, b", "run"]),
        ('path,label / a.mp4,"[1, 2]" / b.mp4,[3]', ["1;2", "3"]),
        ("path,label / a.mp4,[noise] / b.mp4,speech", ["[noise]", "speech"]),
        ("id,path,rooster,Chain saw / 0,a.mp4,1,1 / 1,b.mp4,0,TRUE", ["Chain saw;rooster", "Chain saw"]),
        ("path,label,night,rain / a.mp4,x,1,1 / b.mp4,y,0,1", ["x", "y"]),
        ("path,label,Time,Duration / a.mp4,x,14:03:10,20 / b.mp4,y,22:00:00,30", ["x", "y"]),
        ("path,label,confidence / a.mp4,x,0.9 / a.mp4,y,0.5 / b.mp4,y,1", ["x;y", "y"]),
        ("path,label,from / a.mp4,x,YouTube / b.mp4,y,lab", ["x", "y"]),
        ("a.mp4,0.0 / b.mp4,1.0", ["0", "1"]),
        ("video_id,label / a,x / B,y", ["x", "y"]),
        (r"path,label / D:\study\a.mp4,x / /Users/ann/study/b.mp4,video", ["x", "video"]),
        ("a.mp4 0 / b.mp4 1", ["0", "1"]),
        ("a.mp4,0 / b.mp4,1", ["0", "1"]),
        ("a.mp4,video / b.mp4,sea lion", ["video", "sea lion"]),
        ("a.mp4 dog / b.mp4 class 2", ["dog", "class 2"]),
        ("a.mp4 / b.mp4", ["", ""]),
    ],
)
@pytest.mark.parametrize("name", ["t.csv", "t.txt"])
def test_forms_of_labels(table, text, labels, name):
    assert rows(table(text, name)) == [f"a.mp4 {labels[0]}".strip(), f"b.mp4 {labels[1]}".strip()]


def test_a_comma_separates_labels_only_when_told_to(table):
    path = table('path,label / a.mp4,"walk, fast" / a.mp4,"run, slow" / b.mp4,"walk, slow" / b.mp4,"run, fast"')
    assert rows(path)[0] == "a.mp4 walk, fast;run, slow"
    assert rows(path, columns={"labels": "label"})[0] == "a.mp4 walk;fast;run;slow"


def test_detections_of_birdnet_and_classes_as_columns(table):
    birdnet = "Start (s),End (s),Scientific name,Common name,Confidence,File / 0.0,3.0,Pica pica,Magpie,0.91,a.mp4"
    assert rows(table(birdnet)) == ["a.mp4@0-3 Magpie"]
    flags = "file,start_time,end_time,owl,saw / a.mp4,0,2,1,0 / a.mp4,2,4,1,1"
    assert rows(table(flags)) == ["a.mp4@0-2 owl", "a.mp4@2-4 owl;saw"]


def test_a_test_list_without_a_header_may_be_named_csv(table):
    (found,) = read_test_lists(table("v/b.mp4 1", "test.csv"), ["v/a.mp4", "v/b.mp4"])
    assert found.test == {1}


def test_starts_stops_and_point_events(table):
    marks = "a.mp4,groom,0.4,start / a.mp4,groom,2,stop / a.mp4,rear,3,Start / a.mp4,rear,4,Stop"
    assert rows(table(f"path,label,time,status / {marks}")) == BOUTS
    assert rows(table("Time,Behaviour / 0.2,peck / 2,peck / 2.3,peck", "a.csv")) == [
        "a.mp4@0-0.7 peck", "a.mp4@1.5-2.1 peck", "a.mp4@2.2-2.8 peck"
    ]  # fmt: skip


def class_at(frame):
    return "groom" if 10 <= frame < 50 else "rear" if frame >= 75 else "background"


def flags_at(frame):
    return ",".join(str(int(class_at(frame) == name)) for name in ("background", "groom", "rear"))


@pytest.mark.parametrize(
    ("header", "line", "step"),
    [
        (",background,groom,rear", lambda n: f"{n},{flags_at(n)}", 1),
        ("background,groom,rear", flags_at, 1),
        ("frame,label", lambda n: f"{n},{class_at(n)}", 1),
        ("frame,label", lambda n: f"{n + 1},{class_at(n)}", 1),
        ("Frame,nose_x,groom,rear", lambda n: f"{n},{n / 7},{flags_at(n)[2:]}", 5),
        ("time,background,groom,rear", lambda n: f"{n / 25:.3f},{flags_at(n)}", 1),
        ("video,frame_idx,behavior", lambda n: f"a.mp4,{n},{class_at(n).replace('background', '')}", 1),
    ],
)
def test_a_row_a_frame(table, header, line, step):
    path = table("\n".join([header, *map(line, range(0, 100, step))]), "a_labels.csv")
    assert rows(path) == ["a.mp4", *BOUTS]
    assert scored(path) == [(0, 4)]
    assert rows(path.parent) == ["a.mp4", *BOUTS, "b.mp4"]


def test_frames_that_nobody_labelled_are_not_scored(table):
    lines = [f"{n},{flags_at(n) if n < 60 else '-1,-1,-1'}" for n in range(100)]
    assert scored(table("\n".join([",background,groom,rear", *lines]), "a.csv")) == [(0, 2.4)]
    with pytest.raises(MsfError, match="50 rows are not the 100 frames"):
        rows(table("\n".join([",background,groom,rear", *lines[::2]]), "a.csv"))


def test_workbooks(table, tmp_path, capsys):
    book = openpyxl.Workbook()
    book.active.append(["Scored by Ann"])
    for name, row in (
        ("Monday", ["a.mp4", 7, 0.4, datetime.time(0, 0, 2)]),
        ("Tuesday", ["a.mp4", "rear", datetime.timedelta(seconds=3), "=4"]),
    ):
        sheet = book.create_sheet(name)
        for cells in (["Cage 4"], [], ["File", "Behaviour", "Start", "End"], row):
            sheet.append(cells)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(MsfError, match='sheet "Tuesday", row 4: a start without an end'):  # a formula without a value
        rows(tmp_path / "t.xlsx")
    sheet["D4"] = 4
    book.save(tmp_path / "t.xlsx")
    assert rows(tmp_path / "t.xlsx") == ["a.mp4@0.4-2 7", "a.mp4@3-4 rear"]
    assert "left out 1 sheet with other columns: Sheet" in capsys.readouterr().err
    with pytest.raises(MsfError, match="cannot be read as a workbook"):
        rows(table("not a workbook", "u.xlsx"))


def test_a_merged_cell_counts_in_each_of_its_rows(table, tmp_path):
    book = openpyxl.Workbook()
    for cells in (["path", "label"], ["a.mp4", "groom"], ["b.mp4"]):
        book.active.append(cells)
    book.active.merge_cells("B2:B3")
    book.save(tmp_path / "t.xlsx")
    assert rows(tmp_path / "t.xlsx") == ["a.mp4 groom", "b.mp4 groom"]
