import pytest
from helpers import read_csv, real_data
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from tables import blank_video, touch

from msf.pipeline import MsfError
from msf.pipeline.datasets.background import with_background
from msf.pipeline.datasets.clips import Clip
from msf.pipeline.datasets.labels import merge_spellings, split_label_cells
from msf.pipeline.datasets.lists import read_test_lists
from msf.pipeline.datasets.sources import list_source
from msf.pipeline.media.segment import Segment
from msf.pipeline.recordings.gaps import scored_gaps
from msf.pipeline.system.spreadsheets import read_table, write_table

CLEAN = [
    Clip("a/1.mp4", Segment(83.5, 90), ("007",), "g1", "train"),
    Clip("b/dive 3.mp4", Segment(), ("NA",), "g2", "test"),
]


def manifest(root, text, name="labels.csv"):
    touch(root, "clips/a/1.mp4", "clips/b/dive 3.mp4")
    (root / name).write_bytes(text.encode())
    return root / name


def listed(source, **options):
    return {clip.id: clip.labels for clip in list_source(source, **options).clips}


def test_class_folders(tmp_path):
    touch(tmp_path, "a/x.MP4", "a/x.jpg", "a/._x.MP4", "b/x.MP4", 'b/sub/it\'s "舞".mov', "b/notes.txt", ".git/y.mp4")
    touch(tmp_path, "c/photo1.jpg", "c/photo2.jpg", "c/clip/2.png", "c/clip/10.png", "loose.avi")
    (tmp_path / "d").symlink_to(tmp_path / "a")
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    assert listed(tmp_path) == {
        "loose.avi": (), "a/x.MP4": ("a",), "b/x.MP4": ("b",), "b/sub/it's \"舞\".mov": ("b",),
        "c/photo1.jpg": ("c",), "c/photo2.jpg": ("c",), "c/clip": ("c",), "d/x.MP4": ("d",),
    }  # fmt: skip


def test_whatever_a_folder_leaves_out_is_counted(tmp_path, capsys):
    touch(
        tmp_path, "x.mp4", "x.jpg", "photo.jpg", "raw.bin", ".y.mp4", "._x.mp4", "a/f/1.png", "a/f/2.png", "a/f/map.png"
    )
    assert list(listed(tmp_path)) == ["x.mp4", "a/f"]
    assert sorted(capsys.readouterr().err.splitlines()) == [
        "Left out 1 file of other kinds: raw.bin.",
        "Left out 1 hidden file: .y.mp4.",
        "Left out 3 images beside videos or numbered frames: photo.jpg, x.jpg, a/f/map.png.",
    ]
    assert list(listed(tmp_path, to_predict=True)) == ["photo.jpg", "x.mp4", "a/f"]
    (tmp_path / "manifest.csv").write_text("path\nx.mp4")
    assert list(listed(tmp_path)) == ["x.mp4"]
    assert "1 file that the manifest does not list: a/f" in capsys.readouterr().err


def test_stacks_of_frames_and_media_under_an_unknown_suffix_are_clips(tmp_path):
    (tmp_path / "a/day1").mkdir(parents=True)
    pages = [Image.new("L", (8, 8), grey) for grey in (0, 255)]
    for name in ("1.tif", "2.tif"):
        pages[0].save(tmp_path / "a/day1" / name, save_all=True, append_images=pages[1:])
    blank_video(tmp_path / "a/take.001", 2)
    assert list(listed(tmp_path)) == ["a/take.001", "a/day1/1.tif", "a/day1/2.tif"]


def test_split_folders_above_the_classes(tmp_path):
    clips = list_source(touch(tmp_path, "Train/a/1.mp4", "valid/a/2.mp4", "test/b/3.mp4")).clips
    assert {(clip.labels, clip.split) for clip in clips} == {(("a",), "train"), (("a",), "val"), (("b",), "test")}


@pytest.mark.parametrize(
    "text",
    [
        "path,label,group,split,start_s,end_s\nclips/a/1.mp4,007,g1,train,83.5,90\nclips/b/dive 3.mp4,NA,g2,test,,\n",
        "\ufeffPath;LABEL;Group;Split;Start_s;End_s\r\n"
        "clips\\a\\1.mp4;007;g1;Train;83,5;90\r\nclips\\b\\dive 3.mp4;NA;g2;TEST\r\n",
        "My clips, 2026\n\npath,label,group,split,Start (s),End (s),\n,,,\n"
        "clips/a/1.mp4, 007 ,g1,train,1:23.5,0:01:30,\n\n"
        '"clips/b/dive 3.mp4",NA,g2,test,,,\n',
        "sep=\t\nfile\tclass\tgroup\tsplit\tstart\tend\n"
        "./clips/a/1.mp4\t007\tg1\ttraining\t1:23,5\t90\nclips/b/dive 3.mp4\tNA\tg2\ttest",
    ],
)  # fmt: skip
def test_manifests_as_spreadsheets_save_them(tmp_path, text):
    source = list_source(manifest(tmp_path, text))
    assert source.clips == CLEAN
    assert source.root == tmp_path / "clips"
    assert source.clips[0].id == "a/1.mp4@83.5-90"


def test_all_errors_of_a_manifest_are_listed_by_row(tmp_path):
    rows = [
        "clips/no.mp4,a,,,",
        "",
        "clips/a/1.mp4,a,soon,,",
        "clips/a/1.mp4,a,5,3,",
        "clips/a/1.mp4,a,,,tset",
        'clips/a/1.mp4,a,"1,234",,',
    ]
    with pytest.raises(MsfError) as raised:
        list_source(manifest(tmp_path, "\n".join(["path,label,start_s,end_s,split", *rows, "clips/a/1.mp4,a,1,5,2,5"])))
    for expected in (
        'row 2: no file "clips/no.mp4"',
        'row 4: start_s is "soon"',
        "row 5: end_s (3) is not after",
        'row 6: the split is "tset"',
        "row 7: start_s",
        "row 8: more cells",
    ):
        assert expected in str(raised.value)


def test_a_manifest_that_is_not_utf8_or_has_no_path(tmp_path):
    (tmp_path / "a.csv").write_bytes("path\ncafé.mp4".encode("cp1252"))
    with pytest.raises(MsfError, match="not UTF-8"):
        list_source(tmp_path / "a.csv")
    with pytest.raises(MsfError, match='no header row with a "path" column'):
        list_source(manifest(tmp_path, "name,label\nx,y"))


def test_several_labels_in_a_cell_or_in_repeated_rows(tmp_path):
    path = manifest(tmp_path, "path,label\nclips/a/1.mp4,run|jump\nclips/b/dive 3.mp4,run\nclips/b/dive 3.mp4,dive")
    assert list(listed(path).values()) == [("run", "jump"), ("run", "dive")]
    assert split_label_cells(["tench, Tinca tinca", "goldfish"])["tench, Tinca tinca"] == ("tench, Tinca tinca",)


def test_labels_that_differ_by_case_are_merged_aloud(capsys):
    assert merge_spellings(["Run", "run", "run", "walk"]) == {"Run": "run", "run": "run", "walk": "walk"}
    assert '"run" = "Run"' in capsys.readouterr().err


@given(st.lists(st.text("'=+-@ab ,\"", min_size=1).map(str.strip).filter(bool), min_size=1))
def test_written_cells_are_inert_and_read_back(tmp_path_factory, cells):
    path = tmp_path_factory.mktemp("table") / "table.csv"
    write_table(path, ["path", "n"], [{"path": cell, "n": -1} for cell in cells])
    assert not any(row["path"][0] in "=+-@" for row in read_csv(path))
    assert [row["path"] for _, row in read_table(path, key_columns=["path"], aliases={}).rows] == cells


def test_ucf_lists_match_any_extension_and_either_spelling():
    clips = list_source(real_data("ucf12")).clips
    lists = read_test_lists(real_data("ucf-lists"), [clip.file for clip in clips])
    assert [found.name for found in lists] == ["testlist01", "testlist02", "testlist03"]
    assert lists[0].test == {at for at, clip in enumerate(clips) if int(clip.named_group[-2:]) <= 7}
    with pytest.raises(MsfError, match="no list of test clips"):
        read_test_lists(real_data("ucf-lists") / "trainlist01.txt", ["a.mp4"])


def test_hmdb_lists(tmp_path):
    (tmp_path / "run_test_split1.txt").write_text("x.avi 2 \ny.avi 1 \nz.avi 0 \n")
    (tmp_path / "sit_test_split1.txt").write_text("x.avi 1 \nw.avi 2 \n")
    (found,) = read_test_lists(
        tmp_path / "*split1.txt", ["run/x.mp4", "run/y.mp4", "run/z.mp4", "sit/x.mp4", "sit/w.mp4"]
    )
    assert (found.test, found.unused) == ({0, 4}, {2})
    assert Clip("run/My_film_run_f_cm_np1_le_med_3.avi").named_group == "my_film_run"


def test_kinetics_and_mmaction2_lists_as_sources(tmp_path):
    touch(tmp_path, "v/abcdefghijk_000005_000015.mp4", "v/b c.mp4", "raw/x/img_00001.jpg", "raw/x/img_00002.jpg")
    (tmp_path / "k.csv").write_text(
        "label,youtube_id,time_start,time_end,split\nrun,abcdefghijk,5,15,val\nsit,gone,0,10,val"
    )
    assert list_source(tmp_path / "k.csv").clips == [
        Clip("abcdefghijk_000005_000015.mp4", Segment(), ("run",), "abcdefghijk", "val")
    ]
    (tmp_path / "m.txt").write_text("v/abcdefghijk_000005_000015.mp4 0\nv/b c.avi 1 4\nraw/x 2 3\n")
    assert list(listed(tmp_path / "m.txt").values()) == [("0",), ("1", "4"), ("3",)]


def test_background_fills_the_gaps(tmp_path):
    source = list_source(manifest(tmp_path, "path,label,start_s,end_s\nclips/a/1.mp4,x,4,6\nclips/a/1.mp4,y,6.5,8.5"))
    added = with_background(source, "nothing", scored_gaps(source, lambda path: 10.5)).clips[2:]
    assert [(clip.id, *clip.labels) for clip in added] == [
        (f"1.mp4@{span}", "nothing") for span in ("0-2", "2-4", "8.5-10.5")
    ]


@pytest.mark.parametrize(("name", "text"), [("m.csv", "path,label\na/1.mp4,7"), ("m.txt", "a/1.mp4 7")])
def test_root_names_the_folder_that_paths_start_from(tmp_path, name, text):
    path = manifest(tmp_path, text, name)
    (tmp_path / "elsewhere").mkdir()
    path = path.rename(tmp_path / "elsewhere" / name)
    with pytest.raises(MsfError, match="--root"):
        list_source(path)
    source = list_source(path, root=tmp_path / "clips")
    assert [source.root / clip.file for clip in source.clips] == [tmp_path / "clips/a/1.mp4"]
