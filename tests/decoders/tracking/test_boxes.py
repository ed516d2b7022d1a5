"""Reading and writing files of boxes."""

import numpy as np
import pytest
from helpers import read_csv
from PIL import Image
from scenes import SIZE, detected, walkers

from msf.decoders import track
from msf.pipeline.datasets.boxes.text import read_boxes
from msf.pipeline.media.boxes import Boxes, centred
from msf.pipeline.sequences.opening import SequenceFiles, open_sequence
from msf.pipeline.system.errors import MsfError

SUPERVISION = "x_min,y_min,x_max,y_max,class_id,confidence,tracker_id"
CLEAN = "1,-1,10.5,20,30,40,0.9\n1,-1,-5,20,30,40,0.8\n3,-1,12,21,30,40,0.7\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", ",-1,-1\n"),
        CLEAN.replace("\n", ",-1,-1,-1\r\n\r\n"),
        "".join(reversed(CLEAN.splitlines(keepends=True))),
        "\ufeffDetections of camera 2\n\n" + CLEAN.replace(",", ", "),
        CLEAN.replace(",", " "),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        "Frame,ID,bb_left,bb_top,bb_width,bb_height,Conf,x,y,z\n" + CLEAN.replace("\n", ",-1,-1,-1\n"),
        "conf;w;h;x;y;frame\n0.9;30;40;10.5;20;1\n0.8;30;40;-5;20;1\n0.7;30;40;12;21;3\n",
    ],
)
def test_files_as_people_save_them_give_the_same_boxes(tmp_path, text):
    (tmp_path / "clean").write_text(CLEAN)
    (tmp_path / "other").write_text(text)
    assert read_boxes(tmp_path / "other").rows.tolist() == read_boxes(tmp_path / "clean").rows.tolist()


def test_each_bad_row_is_named(tmp_path):
    (path := tmp_path / "det.txt").write_text(
        CLEAN + "2,-1,1,1,0,9,1\n\n2,-1,nan,1,9,9,1\n11,-1,1,1,9,9,1\n-2,-1,1,1,9,9,1\n2,3\n"
    )
    with pytest.raises(
        MsfError, match=r"(?s)row 4: .*no size.*row 6: x .*row 7: frame 11 is past.*row 8.*row 9: 2 col"
    ):
        read_boxes(path, frames=10)
    path.write_text("x1,y1,x2,y2,name,frame\n#DIV/0!,1,9,9,a&amp;b,1\n1,1,9,9,a\tb,1\n")
    with pytest.raises(MsfError, match=r'row 2: x1 is "#DIV/0!", not a finite number.$'):
        read_boxes(path)
    path.write_text("1,-1,0.5,0.5,0.1,0.3,0.9\n")
    with pytest.raises(MsfError, match="Give pixels"):
        read_boxes(path)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (SUPERVISION, 'no column "frame", only x_min, y_min'),
        ("frame,id,x,y,size,angle,score", "no box among its columns"),
        ("frame,id,x,y,w,h,width", "w, width could mean the same"),
        ("video,frame,x,y,w,h,score", r"several videos \(1, 3\)"),
    ],
)
def test_a_header_that_will_not_do_is_named(tmp_path, header, message):
    (path := tmp_path / "det.csv").write_text(f"{header}\n{CLEAN}")
    with pytest.raises(MsfError, match=message):
        read_boxes(path)


TRUTH = walkers(30)
SHARE = np.array(SIZE * 2)


def sequence(folder, detections=None, truth=None):
    folder.mkdir(exist_ok=True)
    (folder / "seqinfo.ini").write_text(
        f"[Sequence]\nimWidth={SIZE[0]}\nimHeight={SIZE[1]}\nframeRate=10\nseqLength=30"
    )
    for name, text in (("det", detections), ("gt", truth)):
        if text:
            (folder / name).mkdir()
            (folder / name / f"{name}.txt").write_text(text)
    return folder


def table(row, header="", boxes=TRUTH):
    """`row` is a format, with the frame f (or f0, from 0), the id i, and the box in every usual form."""
    lines = [header] if header else []
    for f, i, x, y, w, h in boxes.rows[:, :6].tolist():
        sides = {"x": x, "y": y, "w": w, "h": h, "r": x + w, "b": y + h, "cx": x + w / 2, "cy": y + h / 2}
        lines.append(row.format(f=int(f), f0=int(f) - 1, i=int(i), odd=int(i) % 2 + 1, **sides))
    return "\n".join(lines) + "\n"


def opened(folder, detections=None, **options):
    return open_sequence(SequenceFiles.find(folder, detections), **options)


def assert_same_boxes(boxes, expected=TRUTH):
    ours, theirs = (np.array(sorted(table.rows[:, [0, 2, 3, 4, 5]].tolist())) for table in (boxes, expected))
    assert ours == pytest.approx(theirs, abs=1e-3)


@pytest.mark.parametrize(
    ("row", "header", "notice"),
    [
        ("{f0},-1,{x},{y},{w},{h},0.9", "", "counts frames from 0"),
        ("{f},-1,{x},{y},{r},{b},0.9", "", "look like corners"),
        ("{f0} {x} {y} {r} {b} 0.9 2", "", "without ids"),
        ("{x},{y},{r},{b},0,0.9,,person,{f0}", f"{SUPERVISION},class_name,frame_index", "from 0"),
        ("{x},{y},{r},{b},,,,{f},a", f"{SUPERVISION},frame_number,note", "not using"),
        ('7;{f};{cx};{cy};{w};{h};"cat; grey"', ";Frame No.;xcenter;ycenter;Width (px);Height (px);name", ""),
        ("{f} {y} {x} {b} {r}", "# frame ymin xmin ymax xmax", ""),
        ("{f},{x},{y},{r},{b}", "frame,x,y,w,h", "look like corners"),
    ],
)
def test_detections_as_other_tools_write_them(tmp_path, caplog, row, header, notice):
    assert_same_boxes(opened(sequence(tmp_path, table(row, header))).detections)
    assert notice in caplog.text


def test_frame_index_counts_from_0_even_if_the_first_frame_is_empty(tmp_path):
    later = TRUTH[TRUTH.frames > 3]
    assert_same_boxes(
        opened(sequence(tmp_path, table("{f0},{x},{y},{w},{h}", "frame_index,x,y,w,h", later))).detections, later
    )


def test_beside_ground_truth_from_0_detections_must_show_their_first_frame(tmp_path):
    middle, row = TRUTH[abs(TRUTH.frames - 15) < 9], "{f0},{i},{x},{y},{w},{h},1"
    folder = sequence(tmp_path, table(row, boxes=middle), table(row))
    with pytest.raises(MsfError, match="from0 or from1"):
        opened(folder)
    assert_same_boxes(opened(folder, detections_as="from0").detections, middle)


def test_corners_are_known_without_the_pictures_size_and_in_ground_truth(tmp_path):
    folder = sequence(tmp_path, text := table("{f0},{i},{x},{y},{r},{b},1"), text)
    (folder / "seqinfo.ini").unlink()
    assert_same_boxes(opened(folder).detections)
    assert_same_boxes(opened(folder).truth)


def test_a_large_subject_near_the_top_left_keeps_its_sizes(tmp_path):
    large = detected(Boxes.of([[frame, 1, 10 + 2 * frame, 20, 150, 160] for frame in range(1, 31)]))
    assert_same_boxes(opened(sequence(tmp_path, table("{f},-1,{x},{y},{w},{h},1", boxes=large))).detections, large)


def test_what_is_ambiguous_stops_and_the_option_settles_it(tmp_path):
    low = Boxes.of([[frame, 1, 9 * frame, 150, 20, 50] for frame in range(1, 31)])
    folder = sequence(tmp_path / "centres", table("{f},-1,{cx},{cy},{w},{h},1", boxes=low))
    with pytest.raises(MsfError, match="--detections-as xywh or --detections-as cxcywh"):
        opened(folder)
    assert_same_boxes(opened(folder, detections_as="CXCYWH").detections, low)

    growing = Boxes.of([[frame, 1, 10 + 2 * frame, 20, 100 + frame, 90] for frame in range(1, 31)])
    folder = sequence(tmp_path / "growing", table("{f},-1,{x},{y},{w},{h},1", boxes=growing))
    with pytest.raises(MsfError, match="--detections-as xywh or --detections-as xyxy"):
        opened(folder)
    assert_same_boxes(opened(folder, detections_as="xywh,from1").detections, growing)
    with pytest.raises(MsfError, match="contradicts"):
        opened(folder, detections_as="xywh,xyxy")


def yolo_folder(folder, name, row="0 {box} 0.9", boxes=TRUTH):
    folder.mkdir(parents=True, exist_ok=True)
    for frame, rows in boxes.by_frame():
        shares = (" ".join(map(str, box)) for box in centred(boxes.xywh[rows]) / SHARE)
        text = "".join(row.format(box=box, i=at + 1) + "\n" for at, box in enumerate(shares))
        (folder / name.format(f=frame, f0=frame - 1)).write_text(text)
    return folder


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("cam2_{f}.txt", "0 {box} 0.9"),
        ("frame_{f0:06}.txt", "0 {box}"),
        ("{f}.TXT", "0 {box} {i}"),
        ("a-{f0}_jpg.rf.9f3{f}.txt", "0 {box} 0.9 {i}"),
    ],
)
def test_a_yolo_folder_is_read(tmp_path, name, row):
    (yolo_folder(tmp_path / "predict/labels", name, row) / "classes.txt").write_text("mouse\nrat\n")
    found = opened(sequence(tmp_path / "seq"), tmp_path / "predict")
    assert_same_boxes(found.detections)
    assert found.classes == {0: "mouse"} and found.detections.scores.max() <= 1


def test_yolo_files_go_with_the_pictures_of_their_names(tmp_path):
    (tmp_path / "images").mkdir()
    for frame in range(1, 31):
        Image.new("RGB", SIZE).save(tmp_path / f"images/shot_{frame}00.png")
    yolo_folder(tmp_path / "labels", "shot_{f}00.txt")
    assert_same_boxes(opened(tmp_path).detections)


def test_a_yolo_folder_that_could_be_misread_stops(tmp_path):
    folder, early = sequence(tmp_path / "seq"), TRUTH[TRUTH.frames <= 15]
    labels = yolo_folder(tmp_path / "labels", "a_{f}.txt", boxes=early)
    with pytest.raises(MsfError, match="--detections-as every2"):
        opened(folder, labels)
    assert set(opened(folder, labels, detections_as="every2").detections.frames) == set(range(2, 31, 2))
    with pytest.raises(MsfError, match=r"several videos \(a, b\)"):
        opened(folder, yolo_folder(labels, "b_{f}.txt"))
    assert_same_boxes(opened(folder, yolo_folder(labels, "seq_{f}.txt")).detections)
    with pytest.raises(MsfError, match=r"seq_1.txt, row 1: 9 columns.*polygons"):
        opened(folder, yolo_folder(labels, "seq_{f}.txt", "0 {box} {box}"))
    (folder / "seqinfo.ini").unlink()
    with pytest.raises(MsfError, match="imWidth"):
        opened(folder, yolo_folder(labels, "seq_{f}.txt"))


@pytest.mark.parametrize(
    ("row", "header", "kinds"),
    [
        ("{f},{x},50,20,48,0.9,{kind}", "frame,x,y,w,h,score,class", ("0", "16")),
        ("{f},-1,{x},50,20,48,0.9,{kind}", "", ("0", "16")),
        ("{f},-1,{x},50,20,48,0.9,{kind},-1,-1", "", ("0", "16")),
        ("{f},{x},50,20,48,{kind}", "frame,x,y,w,h,label", ("=cat", "dog")),
    ],
)
def test_an_object_of_another_class_is_another_track_and_keeps_its_class(tmp_path, row, header, kinds):
    lines = [header, *(row.format(f=frame, x=50 + 2 * frame, kind=kinds[frame > 15]) for frame in range(1, 31))]
    track(folder := sequence(tmp_path / "seq", "\n".join(lines)), output := tmp_path / "t.txt")
    tracks = read_boxes(output, is_truth=True)
    if kinds[1] == "dog":
        assert read_csv(tmp_path / "t.classes.csv") == [{"class": "1", "name": "'=cat"}, {"class": "2", "name": "dog"}]
        kinds = (1, 2)
    assert list(zip(tracks.ids, tracks.classes, strict=True)) == [(1, int(kinds[0]))] * 15 + [(2, int(kinds[1]))] * 15
    assert set(track(folder, detections_as="one-class").tracks.ids) == {1}


def test_a_place_in_3d_is_no_class(tmp_path):
    assert not opened(sequence(tmp_path, table("{f},-1,{x},{y},{w},{h},1,{i},{f},0"))).classes


def test_every_class_of_the_ground_truth_is_scored_unless_they_are_mot17s(tmp_path, caplog):
    detections = table("{f},-1,{x},{y},{w},{h},1", boxes=TRUTH[TRUTH.ids < 3])
    folder = sequence(tmp_path, detections, table("{f},{i},{x},{y},{w},{h},1,{odd},1"))
    (folder / "gt/labels.txt").write_text("adult\nchild\n")
    scores = track(folder).scores
    assert (scores["MT"], scores["FN"], scores["FP"]) == (2, 60, 0) and "1 adult, 2 child" in caplog.text
    (folder / "gt/labels.txt").write_text("pedestrian\nperson on vehicle\n")
    scores = track(folder).scores
    assert (scores["MT"], scores["FN"], scores["FP"]) == (1, 30, 0) and "2 ids as ones to ignore" in caplog.text


def test_no_track_and_no_match_each_get_a_warning(tmp_path, caplog):
    track(sequence(tmp_path / "brief", "1,-1,50,50,9,9,1"))
    track(sequence(tmp_path / "apart", table("{f},-1,{x},{y},{w},{h},1"), table("{f},{i},{x},{y},4,4,1")))
    assert "none of the 1 detection is in a track" in caplog.text and "hardly any track matches" in caplog.text
