"""Reading and writing files of boxes."""

import pytest

from msf.pipeline.sequences.text import read_boxes
from msf.pipeline.system.errors import MsfError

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
        "FrameDetections,ID,bb_left,bb_top,bb_width,bb_height,Conf,x,y,z\n" + CLEAN.replace("\n", ",-1,-1,-1\n"),
        "conf;w;h;x;y;frame\n0.9;30;40;10.5;20;1\n0.8;30;40;-5;20;1\n0.7;30;40;12;21;3\n",
    ],
)
def test_files_as_people_save_them_give_the_same_boxes(tmp_path, text):
    (tmp_path / "clean").write_text(CLEAN)
    (tmp_path / "other").write_text(text)
    assert read_boxes(tmp_path / "other").rows.tolist() == read_boxes(tmp_path / "clean").rows.tolist()


def test_each_bad_row_is_named(tmp_path):
    (path := tmp_path / "det.txt").write_text(
        CLEAN + "2,-1,1,1,0,9,1\n\n2,-1,nan,1,9,9,1\n11,-1,1,1,9,9,1\n0,-1,1,1,9,9,1\n2,3\n"
    )
    with pytest.raises(
        MsfError, match=r"(?s)row 4: .*no size.*row 6: x .*row 7: frame 11 is past.*row 8.*row 9: 2 col"
    ):
        read_boxes(path, frames=10)
    path.write_text("1,-1,0.5,0.5,0.1,0.3,0.9\n")
    with pytest.raises(MsfError, match="Give pixels"):
        read_boxes(path)
    path.write_text("frame,id,x1,y1,x2,y2,score\n" + CLEAN)
    with pytest.raises(MsfError, match="left, top, width and height"):
        read_boxes(path)
