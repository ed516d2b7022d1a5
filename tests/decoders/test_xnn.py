import json
import shutil
from dataclasses import replace

import av
import numpy as np
import pytest
import torch
from helpers import SMALL, make_clip, msf_here, real_data
from torch.nn import functional as F

from msf.decoders import ablate, explain, load_run, train_decoder
from msf.decoders.models.ensemble import Ensemble
from msf.decoders.reports.heat import clip_card, contributing
from msf.decoders.xnn.clips import explained_splits
from msf.decoders.xnn.heatmaps import clip_heatmaps, trace, x_features_of
from msf.decoders.xnn.hidden import Hidden, read_head
from msf.decoders.xnn.inputs import ExplainerInputs
from msf.decoders.xnn.measures import faithfulness, flattened, locality, orthogonality
from msf.decoders.xnn.parts import read_parts
from msf.decoders.xnn.settings import ExplainSettings
from msf.decoders.xnn.srae import METHODS, fit_explainer, pull_away
from msf.pipeline import MsfError, extract
from msf.pipeline.datasets.synthetic import CLASSES, draw_clip

QUICK = {"epochs": 6, "measured": 2, "examples": 1, "shown": 2}


@pytest.fixture(scope="module")
def explained(run, tmp_path_factory):
    return explain(run, tmp_path_factory.mktemp("explained"), settings=QUICK | {"measured": 12})


@pytest.fixture(scope="module")
def splits(run):
    return explained_splits(run, run.open_store(), None)


def test_the_explanation_is_faithful_and_its_heatmaps_pass_the_deletion_test(explained):
    metrics = json.loads((explained.path / "metrics.json").read_text())
    assert metrics["f_cls"] == 1 and metrics["f_reg"] < metrics["table"]["test"]["Z"]["f_reg"] / 2
    assert metrics["drop_hottest"] > max(2 * metrics["drop_random"], 0.02)
    page = (explained.path / "report.html").read_text()
    assert all(f"<h2>{name}</h2>" in page for name in CLASSES) and "stays unexplained." in page


def test_flow_heat_is_drawn_on_the_frame_of_its_time(run, splits):
    clip = splits["test"].explained(0)
    pictures = clip.pictures(run.recipes)
    shown = clip.backdrops(run.recipes, pictures)
    with av.open(str(clip.path)) as video:
        frames = np.stack([frame.to_ndarray(format="rgb24", width=224, height=168) for frame in video.decode()])
    most_alike = [np.abs(frames - picture.astype(int)).sum((1, 2, 3)).argmin() for picture in shown["flow_x"]]
    assert most_alike == pytest.approx(25 * clip.streams["flow_x"].times_s, abs=1.1)
    assert shown["rgb"] is pictures["rgb"]


def test_concepts_that_add_nothing_are_left_out(run, explained, splits):
    assert contributing([0.1, 3, -2, 5, 0]) == [3, 1]
    idle = replace(explained.explainer, v=explained.explainer.v * torch.tensor([1, 0, 1, 0, 0]))
    card = clip_card(run, idle, splits["test"].explained(0))
    assert card.strips and {strip.label[:9] for strip in card.strips} <= {"Concept 1", "Concept 3"}
    assert "concept 2" not in card.caption


def test_the_output_replaces_no_input(run, store):
    for folder in (run.path, store):
        with pytest.raises(MsfError, match="would destroy the input"):
            explain(run, folder, overwrite=True)


def test_heat_lands_on_the_object_that_decides(run, explained, splits):
    test, gains = splits["test"], []
    for position, label in enumerate(test.labels):
        clip, (name, _, number) = (
            test.explained(position),
            test.clips[position].id.partition("/")[2][:-4].rpartition("_"),
        )
        masks = draw_clip(CLASSES[name], np.random.default_rng([0, list(CLASSES).index(name), int(number)]))[1]
        adds = explained.explainer.encode(test.hidden.z[[position]])[label, 0] * explained.explainer.v[label]
        on_object = by_chance = 0
        for stream, heatmaps in clip_heatmaps(run, clip, [explained.explainer], label)[1].items():
            frames = (clip.streams[stream].times_s * 25).round().astype(int)
            mask = F.adaptive_avg_pool2d(torch.tensor(np.stack(masks)[frames]).float(), heatmaps.heats.shape[2:]) > 0.1
            heats = heatmaps.heats[:, adds.argmax()]
            on_object, by_chance = on_object + (heats * mask).sum(), by_chance + heats.sum() * mask.float().mean()
        gains.append(float(on_object / by_chance))
    assert np.median(gains) > 1.5


def test_heatmaps_change_when_the_decoders_weights_are_randomised(run, explained, splits):
    scrambled = load_run(run.path)
    torch.manual_seed(0)
    for parameter in scrambled.classifier.decoder.parameters():
        parameter.copy_(parameter.flatten()[torch.randperm(parameter.numel())].view_as(parameter))
    train, settings = explained_splits(scrambled, run.open_store(), None)["train"], ExplainSettings(epochs=6)
    head = read_head(scrambled.classifier, run.align(train.explained(0).streams))
    refitted = fit_explainer(ExplainerInputs(train.hidden, head, train.belongs, settings), "SRAE", settings, 0)
    clip, label = splits["test"].explained(0), splits["test"].labels[0]
    ours, theirs = (
        explainer.v[label] @ flattened(clip_heatmaps(model, clip, [explainer], label)[1])
        for model, explainer in ((run, explained.explainer), (scrambled, refitted))
    )
    assert np.corrcoef(ours, theirs)[0, 1] < 0.7


def test_a_trace_is_the_derivative_by_the_stored_features(run, explained, splits):
    streams, explainer = dict(splits["test"].explained(1).streams), explained.explainer
    found = trace(run, streams, x_features_of([explainer], 2), 5)["flow_x"].gradients[1, 3]
    values, rows = [], []
    for sign in (1, -1):
        moved = streams["flow_x"].values.copy()
        moved[1] += sign * 1e-3 * (found / found.norm()).numpy()
        rows.append(moved[1].astype(np.float32))  # as float16 has rounded it
        nudged = streams | {"flow_x": type(streams["flow_x"])(moved, streams["flow_x"].times_s, 1)}
        values.append(float(explainer.encode(Hidden.of(run.classifier, [run.align(nudged)]).z)[2, 0, 3]))
    expected = float(found.numpy() @ (rows[0] - rows[1]))
    assert expected > 0 and values[0] - values[1] == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize(
    "options", [{"decoder": "linear"}, {"decoder": "bilinear"}, {}, {"settings": {"test_gate": "sampled"}}]
)
def test_the_logits_are_linear_in_the_explained_layer(toy_store, tmp_path, no_reports, options):
    run = train_decoder(toy_store, tmp_path, epochs=2, **options)
    split = explained_splits(run, run.open_store(), None)["train"]
    offsets = split.hidden.logits - split.hidden.z @ read_head(run.classifier, run.align(split.explained(0).streams))
    assert offsets.std(0).max() < 1e-4 * split.hidden.logits.std()
    with pytest.raises(MsfError, match="cannot be explained"):
        explain(run, tmp_path / "out")


def test_every_method_learns_and_srae_pulls_its_features_apart(run, splits):
    train, settings = splits["train"], ExplainSettings(epochs=4)
    prepared = ExplainerInputs(
        train.hidden, read_head(run.classifier, run.align(train.explained(0).streams)), train.belongs, settings
    )
    fitted = {method: fit_explainer(prepared, method, settings, 0) for method in METHODS}
    assert all(faithfulness(explainer, train.hidden)["f_cls"] == 1 for explainer in fitted.values())
    alike = {method: float(pull_away(explainer.encode(train.hidden.z)).mean()) for method, explainer in fitted.items()}
    assert len(set(alike.values())) == 5 and alike["SRAE"] < alike["NN"] / 2


def test_the_measures_on_known_heatmaps():
    apart = torch.tensor([[1.0, 1, 0, 0], [1, 0, 1, 0]])
    assert orthogonality(apart) == pytest.approx({"o1": 0, "o2": 0}, abs=1e-6)
    assert orthogonality(apart[[0, 0]])["o1"] == pytest.approx(2 - 2**0.5)
    parts, right = np.array([[50.0, 50], [350, 50]]), torch.zeros(1, 4, 4)
    right[..., 3] = 1
    assert locality(right, parts, (400, 100)) == 0
    assert locality(right.mT, parts, (400, 100)) == pytest.approx(np.log(2))


def test_photographs_get_locality_from_their_parts(tmp_path, no_reports):
    data = real_data("cub10")
    for name in ("Cardinal", "Bobolink"):
        (tmp_path / "birds" / name).mkdir(parents=True)
        for file in sorted((data / name).iterdir())[:10]:
            shutil.copy(file, tmp_path / "birds" / name)
    shutil.copy(data / "parts.csv", tmp_path / "birds")
    extract(tmp_path / "birds", tmp_path / "store", backbone="resnet18.a1_in1k")
    run = train_decoder(tmp_path / "store", tmp_path / "run")
    table = explain(run, tmp_path / "out", settings=QUICK | {"measured": 1, "epochs": 2}).metrics["table"]["test"]
    assert all(0 < table[method]["locality"] < np.log(15) for method in ("SRAE", "Z", "Grad-CAM"))
    (bad := tmp_path / "bad.csv").write_text("Path;X;Y\na.jpg;1,5;2\na.jpg;0;0\na.jpg;left;2\n")
    with pytest.raises(MsfError, match=r'row 4: "left"'):
        read_parts(bad, {tmp_path / "a.jpg": "a.jpg"})
    bad.write_text("path,x,y,visible\none/a.jpg,1,2,0.0\none/a.jpg,3,4,1.0\n")
    found = read_parts(bad, {tmp_path / source / "a.jpg": "a.jpg" for source in ("one", "two")})
    assert {path: points.tolist() for path, points in found.items()} == {tmp_path / "one/a.jpg": [[3, 4]]}


def test_without_the_videos_the_numbers_still_come_and_a_new_one_is_explained(run, tmp_path):
    settings = [word for name, value in QUICK.items() for word in ("--set", f"{name}={value}")]
    new = make_clip(tmp_path / "<new>.mp4", "disc_up", seed=99)
    result = msf_here(
        "explain",
        run.path,
        new,
        "-o",
        tmp_path / "out",
        "--source",
        tmp_path,
        "--class",
        "DISC_UP",
        "--method",
        "lasso",
        *settings,
    )
    assert "--source" in result.stderr and "Lasso" in result.stdout
    assert json.loads((tmp_path / "out/metrics.json").read_text())["f_cls"] > 0.9
    assert "--source" in json.loads((tmp_path / "out/metrics.json").read_text())["warnings"][0]
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;new&gt;.mp4" in page and "Predicted disc_up" in page and "<h2>disc_left</h2>" not in page
    assert "--source DIR" in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": "disc_upp"}, 'unknown class "disc_upp". Did you mean "disc_up"'),
        ({"classes": "disc_up", "settings": {"x_features": 30}}, r"too few training clips .* disc_up \("),
        ({"sources": __file__}, "cannot explain"),
    ],
)
def test_what_cannot_be_explained_gets_a_clear_line(run, tmp_path, options, message):
    with pytest.raises(MsfError, match=message):
        explain(run, tmp_path, **options)
    assert not list(tmp_path.iterdir())


def test_renamed_clips_are_found_and_no_seen_clip_is_shown_as_a_test(videos, store, tmp_path):
    source = shutil.copytree(videos, tmp_path / "videos")
    copy = shutil.copytree(store, tmp_path / "store", ignore=shutil.ignore_patterns("sources"))
    extract(source, copy, **SMALL)
    run = train_decoder(copy, tmp_path / "run", decoder="linear", refit=True)
    (source / "disc_up").rename(source / "rising")
    extract(source, copy, **SMALL)
    metrics = explain(run, tmp_path / "why", classes="disc_up", settings=QUICK).metrics
    assert metrics["is_held_out_model"] and metrics["test_clips"] == 48 - metrics["train_clips"] > 0

    shutil.rmtree(run.held_out().path)
    metrics = explain(run, tmp_path / "again", classes="disc_up", settings=QUICK).metrics
    assert (metrics["measured_on"], metrics["train_clips"], metrics["test_clips"]) == ("train", 48, 0)
    page = (tmp_path / "again/report.html").read_text()
    assert "trained on all the run" in page and "Right predictions" not in page


def test_an_ablation_is_explained_with_a_model_that_did_not_see_the_test_clips(store, tmp_path):
    grid = {"decoder": ["linear", "ridge"], "seeds": [0]}
    best = ablate(store, tmp_path / "ablation", grid=grid, workers=1, device="cpu").best
    metrics = explain(tmp_path / "ablation", tmp_path / "why", classes="disc_up", settings=QUICK).metrics
    trained_on = json.loads((best.held_out().path / "seen.json").read_text())["keys"]
    test = explained_splits(best.held_out(), best.open_store(), None)["test"]
    assert metrics["is_held_out_model"] and metrics["test_clips"] == len(test.clips) == 48 - len(trained_on)
    assert not {clip.key for clip in test.clips} & set(trained_on)
    page = (tmp_path / "why/report.html").read_text()
    assert "It never saw the test clips" in page and any(f"<h3>{clip.id}</h3>" in page for clip in test.clips)


def test_an_ensembles_logits_are_linear_in_the_explained_layer(toy_store, tmp_path, no_reports):
    first, second = (
        train_decoder(toy_store, tmp_path / name, decoder=name, epochs=2) for name in ("anchored", "ridge")
    )
    first.classifier.decoder = Ensemble([first.classifier.decoder, second.classifier.decoder], [0.3, 0.7])
    split = explained_splits(first, first.open_store(), None)["train"]
    offsets = split.hidden.logits - split.hidden.z @ read_head(
        first.classifier, first.align(split.explained(0).streams)
    )
    assert offsets.std(0).max() < 1e-4 * split.hidden.logits.std()
