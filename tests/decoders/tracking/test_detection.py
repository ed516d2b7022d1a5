"""Boxes for footage that has none, and boxes from memory."""

import cv2
import numpy as np
import pytest
import torch

from msf.decoders import track
from msf.decoders.tracking.metrics import score_tracks
from msf.pipeline import MsfError
from msf.pipeline.datasets.boxes.text import read_boxes
from msf.pipeline.datasets.synthetic import texture
from msf.pipeline.media.boxes import Boxes
from msf.pipeline.media.writing import write_video

MOTION = {"appearance": False, "camera": False}


def write_arena(path, *, ground=(150, 200), level=30, pan=0):
    """Under a flickering lamp, one animal runs while the other rests for most of the time."""
    random, frames, truth = np.random.default_rng(0), [], []
    floor = texture(random, *ground)
    for frame in range(60):
        pixels = np.roll(floor, pan * frame, axis=1).copy()
        for animal, (x, y) in enumerate([(20 + 3 * frame, 40), (40 + 4 * max(0, frame - 42), 120)], 1):
            cv2.ellipse(pixels, (x, y), (12, 7), 0, 0, 360, (level,) * 3, cv2.FILLED)
            truth.append([frame + 1, animal, x - 12, y - 7, 25, 15])
        frames.append((pixels + random.uniform(-15, 15) + random.normal(0, 3, pixels.shape)).clip(0, 255).astype("u1"))
    write_video(path, frames)
    return Boxes.of(truth)


@pytest.mark.parametrize("colours", [{}, {"ground": (50, 90), "level": 220}])
def test_background_subtraction_finds_animals_that_run_or_rest(tmp_path, colours):
    truth = write_arena(tmp_path / "arena.mp4", **colours)
    tracks = track(tmp_path / "arena.mp4", detector="background").tracks
    assert len(set(tracks.ids)) == 2 and score_tracks(tracks, truth).summary()["IDF1"] > 0.98


def test_background_subtraction_refuses_a_moving_camera(tmp_path):
    blocks = np.kron(np.random.default_rng(0).integers(0, 2, (12, 16, 1)), np.full((10, 10, 3), 200)).astype("u1")
    write_video(tmp_path / "pan.mp4", [np.roll(blocks, 3 * frame, axis=1) for frame in range(40)])
    with pytest.raises(MsfError, match="fixed camera"):
        track(tmp_path / "pan.mp4", detector="background")


def test_any_detector_of_transformers_looks_at_every_nth_frame(tmp_path):
    from transformers import YolosConfig, YolosForObjectDetection, YolosImageProcessor

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    config = YolosConfig(**sizes, image_size=[64, 64], num_detection_tokens=2, id2label={0: "mouse", 1: "Fish"})
    model = YolosForObjectDetection(config)
    model.class_labels_classifier.layers[-1].bias.data = torch.tensor([0, 9.0, 0])
    model.save_pretrained(folder := tmp_path / "model")
    YolosImageProcessor(size={"shortest_edge": 64, "longest_edge": 96}).save_pretrained(folder)
    write_arena(video := tmp_path / "arena.mp4")
    result = track(video, tmp_path / "out.txt", detector=folder, settings=MOTION)
    found = read_boxes(tmp_path / "out.det.txt")
    assert found.frames.tolist() == [*range(1, 60, 5), 60] and set(found.classes) == {1}
    assert found.xywh == pytest.approx(np.tile([56, 42, 112, 84], (13, 1)), abs=3)  # untrained, it says 0.5 to all
    assert result.tracks.frames.tolist() == list(range(1, 61))
    assert not len(track(video, detector=folder, detect="mouse", detect_every=30, settings=MOTION).tracks)
    with pytest.raises(MsfError, match="Choose from: mouse, fish"):
        track(video, detector=folder, detect="person")
    with pytest.raises(MsfError, match="is no object detector"):
        track(video, detector="backgrund")


def test_arrays_give_the_tracks_of_their_file(tmp_path):
    rows = np.array([[frame, -1, 4.5 * frame - 9, 90 * lane, 30, 60, 0.9] for frame in range(1, 31) for lane in (0, 1)])
    np.savetxt(tmp_path / "det.txt", rows, delimiter=",")
    expected = track(detections=tmp_path / "det.txt").tracks
    corners = np.column_stack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6], rows[:, 6]])
    named = [dict(zip(("frame", "id", "left", "top", "width", "height", "conf"), row, strict=True)) for row in rows]
    assert len(expected) == 60
    for given in (
        rows,
        rows.tolist(),
        Boxes.of(rows),
        list(torch.tensor(corners).split(2)),
        corners.reshape(30, 2, 5),
        [{"boxes": x[:, :4], "scores": x[:, 4]} for x in torch.tensor(corners, requires_grad=True).split(2)],
        named,
    ):
        assert track(detections=given).tracks.rows == pytest.approx(expected.rows)
    assert track(detections=rows, truth=expected.rows).scores["IDF1"] == 1
    rows[3, 4] = np.nan
    with pytest.raises(MsfError, match="detections, row 3: w is"):
        track(detections=rows)
    for wrong in (np.zeros((4, 3)), np.zeros((2, 8, 8, 3)), 7, ["a"]):
        with pytest.raises(MsfError, match="detections must be a path, a DataFrame, an array"):
            track(detections=wrong)
