import logging

import pytest
from tables import touch

from msf.pipeline import MsfError
from msf.pipeline.system.log import collected_warnings, log
from msf.pipeline.system.outputs import claim_folder, refuse_to_replace, sole_writer


def test_an_input_is_refused_under_any_name(tmp_path):
    (video := tmp_path / "x.mp4").write_text("footage")
    (tmp_path / "link.csv").symlink_to(video)
    (tmp_path / "hard.csv").hardlink_to(video)
    (manifest := tmp_path / "predictions.csv").write_text("path,label")
    for output in (video, tmp_path / "link.csv", tmp_path / "hard.csv", tmp_path):
        with pytest.raises(MsfError, match="would destroy the input"):
            refuse_to_replace(output, overwrite=True, inputs=[None, tmp_path / "absent", video, manifest])
    refuse_to_replace(manifest, overwrite=True, inputs=[video])


@pytest.mark.parametrize("files", [["cells/neuron.csv"], ["cells/", "results.csv"], ["notes.txt"]])
def test_a_foreign_folder_is_not_taken_over(tmp_path, files):
    for name in files:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).mkdir() if name.endswith("/") else (tmp_path / name).touch()
    with pytest.raises(MsfError, match="--overwrite"):
        claim_folder(tmp_path, "cells", overwrite=False)


def test_a_claimed_folder_resumes_unless_it_is_of_other_data(tmp_path):
    claim_folder(tmp_path, "cells", overwrite=False)
    (tmp_path / "job.log").touch()
    claim_folder(tmp_path, "cells", overwrite=False)
    with pytest.raises(MsfError, match="other data"):
        claim_folder(tmp_path, "cells", overwrite=False, of_other_data=True)


def test_a_folder_has_one_writer_at_a_time(tmp_path):
    with sole_writer(tmp_path), pytest.raises(MsfError, match="another msf command"), sole_writer(tmp_path):
        pass
    with sole_writer(tmp_path):
        pass


def test_warnings_are_collected_once_also_when_silenced(capsys, caplog):
    with collected_warnings() as warnings:
        log.warning("first")
        log.warning("first")
        with caplog.at_level(logging.ERROR, "msf"):
            log.warning("second")
    assert warnings == ["first", "second"]
    assert capsys.readouterr().err == "Warning: first\n"


@pytest.mark.parametrize("name", ["dive/1.h264", "call.w64"])
def test_a_folder_of_any_media_that_msf_reads_takes_no_results(name, tmp_path):
    touch(tmp_path, "figures/confusion.svg", "features.npz")
    refuse_to_replace(tmp_path, overwrite=True)
    with pytest.raises(MsfError, match=f"holds media, such as {name}"):
        refuse_to_replace(touch(tmp_path, name), overwrite=True)
