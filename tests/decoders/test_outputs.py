"""No command destroys an input, another command's results, or its own work."""

import shutil
from functools import partial

import pytest
from helpers import SMALL, make_clip, toy_clips, write_store
from tables import touch, write

from msf import cli
from msf.decoders import ablate, evaluate, load_run, predict, train_decoder
from msf.pipeline import MsfError, extract
from msf.pipeline.system.outputs import sole_writer

pytestmark = pytest.mark.usefixtures("no_reports")


def test_an_ablation_of_another_store_is_not_replaced_unasked(toy_store, tmp_path):
    options = {"decoder": "linear", "folds": 2, "epochs": 1}
    other = write_store(tmp_path / "elsewhere" / toy_store.name, toy_clips(seed=1))
    ablate(toy_store, tmp_path / "out", **options)
    results = (tmp_path / "out/results.csv").read_text()
    with pytest.raises(MsfError, match="other data"):
        ablate(other, tmp_path / "out", **options)
    assert (tmp_path / "out/results.csv").read_text() == results
    assert ablate([toy_store, other], tmp_path / "out", **options).trained == 2
    assert ablate(other, tmp_path / "out", overwrite=True, **options).best.store_path == other


def test_predict_never_writes_over_its_inputs(run, tmp_path):
    video = make_clip(tmp_path / "x.mp4")
    (manifest := tmp_path / "manifest.csv").write_text("path\nx.mp4")
    (tmp_path / "link.csv").symlink_to(video)
    before = video.read_bytes(), manifest.read_bytes()
    for source, output in (
        (video, video),
        (manifest, manifest),
        (tmp_path, manifest),
        (tmp_path, tmp_path / "link.csv"),
    ):
        for timeline in (False, True):
            with pytest.raises(MsfError, match=r"name a CSV|destroy the input"):
                predict(run, source, output, timeline=timeline, overwrite=True)
    assert (video.read_bytes(), manifest.read_bytes()) == before


def test_a_second_training_keeps_out_of_a_folder_in_use(toy_store, tmp_path):
    with sole_writer(tmp_path), pytest.raises(MsfError, match="another msf command"):
        train_decoder(toy_store, tmp_path, decoder="ridge", overwrite=True)


def test_a_failing_report_loses_no_weights_and_is_written_by_a_rerun(toy_store, tmp_path, monkeypatch):
    monkeypatch.setattr("msf.decoders.commands.train.write_run_report", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train_decoder(toy_store, tmp_path, decoder="ridge")
    assert load_run(tmp_path).metrics["accuracy"] == 1
    monkeypatch.setattr("msf.decoders.commands.train.write_run_report", lambda folder, *_: (folder / "done").touch())
    train_decoder(toy_store, tmp_path, decoder="ridge")
    assert (tmp_path / "done").exists()


def test_a_second_ablation_keeps_out_while_the_first_trains(toy_store, tmp_path, monkeypatch):
    def intrude(*_):
        monkeypatch.undo()
        ablate(toy_store, tmp_path, decoder="ridge")

    monkeypatch.setattr("msf.decoders.commands.ablate.train_missing", intrude)
    with pytest.raises(MsfError, match="another msf command"):
        ablate(toy_store, tmp_path, decoder="linear")


def test_the_jobs_of_an_array_overwrite_once_and_a_copied_project_goes_on(tmp_path):
    store, out = write_store(tmp_path / "project/store", toy_clips()), tmp_path / "project/out"
    options = {"decoder": "linear,ridge", "folds": 2, "epochs": 1}
    ablate(store, out, **options)
    assert sum(ablate(store, out, shard=f"{job}/2", overwrite=True, **options).trained for job in (1, 2)) == 4
    assert ablate(store, out, overwrite=True, **options).trained == 0
    copy = shutil.copytree(tmp_path / "project", tmp_path / "copy")
    assert ablate(copy / "store", copy / "out", **options).trained == 0


def test_predict_never_writes_over_what_a_store_was_extracted_from(run, tmp_path):
    video = make_clip(tmp_path / "videos/up/x.mp4")
    (notes := tmp_path / "videos/up/notes.csv").write_text("the user's")
    (corrections := tmp_path / "fix.csv").write_text(f"path,label\n{video},down")
    for source in (tmp_path / "videos", corrections):
        extract(source, tmp_path / "store", **SMALL)
    for output in (notes, corrections):
        with pytest.raises(MsfError, match="destroy the input"):
            predict(run, tmp_path / "store", output, overwrite=True)
    for _ in range(2):  # its own output, in the folder too, it may replace
        assert predict(run, tmp_path / "store", tmp_path / "videos/labels.csv", overwrite=True).clips == 1


@pytest.mark.parametrize("file", ["a.mp4", "dive/a.wav", "dive/a.jpg", "store.json"])
def test_no_results_go_among_media_or_into_a_store(file, toy_store, run, tmp_path):
    touch(tmp_path, file)
    before = sorted(tmp_path.rglob("*"))
    for command in (train_decoder, ablate, partial(evaluate, run)):
        with pytest.raises(MsfError, match="cannot take results"):
            command(toy_store, tmp_path, overwrite=True)
    assert sorted(tmp_path.rglob("*")) == before


def test_predictions_stay_when_no_file_can_be_read(run, tmp_path, capsys):
    output = write(tmp_path, {"junk.mp4": "junk", "out.csv": "earlier"})
    assert predict(run, tmp_path / "junk.mp4", output, timeline=True, overwrite=True).is_all_failed
    words = ["predict", run.path, tmp_path / "junk.mp4", "-o", output, "--overwrite"]
    with pytest.raises(SystemExit, match="3"):
        cli.msf(list(map(str, words)), standalone_mode=False)
    assert output.read_text() == "earlier" and not capsys.readouterr().out
