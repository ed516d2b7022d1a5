"""The tracker's parts, on boxes alone."""

import itertools
import tracemalloc
from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import FPS, boxes_only, detected, walkers

from msf.decoders.tracking.appearance import LeastSquares
from msf.decoders.tracking.camera_path import CameraPath
from msf.decoders.tracking.frames import FrameDetections, frames_of
from msf.decoders.tracking.geometry import moved
from msf.decoders.tracking.linking import track_cached
from msf.decoders.tracking.metrics import score_tracks
from msf.decoders.tracking.mht import hypotheses
from msf.decoders.tracking.mht.finishing import finish
from msf.decoders.tracking.mht.hypotheses import Tracker
from msf.decoders.tracking.mht.independent_set import heaviest_set
from msf.decoders.tracking.motion.kalman import Kalman
from msf.decoders.tracking.motion.noise import Noise
from msf.decoders.tracking.motion.panning import camera_from_boxes
from msf.decoders.tracking.settings import TrackerSettings
from msf.pipeline.media.boxes import Boxes, overlaps

RAW = TrackerSettings(fill_s=0.0, smoothing=0.0, shortest_s=0.0)


def summary(detections, truth, **settings):
    tracks = track_cached(boxes_only(detections, truth.frames.max()), TrackerSettings(**settings))
    return score_tracks(tracks, truth).summary()


@pytest.mark.parametrize("soft_labels", [False, True])
def test_recursive_least_squares_equals_the_batch_solution(soft_labels):
    random, settings = np.random.default_rng(0), TrackerSettings(soft_labels=soft_labels)
    model = LeastSquares(random.standard_normal((50, 12), np.float32), FPS, settings)
    state, rows, labels, second = np.empty((0, 12)), [], np.empty(0), np.array([1])
    for number in range(30):
        boxes = random.uniform(10, 30, (3, 4))
        frame = FrameDetections(number, 0, boxes, np.ones(3), random.standard_normal((3, 12), np.float32), np.zeros(4))
        model.advance(state, frame)
        rows.append(model.x)
        if number % 4 == 3:  # a miss: the frame has only negatives
            labels = np.append(labels, np.zeros(3))
            continue
        state = model.extend(state, np.array([0]), second) if number else model.start(frame, second)
        labels = np.append(model.keep * labels, overlaps(boxes, boxes)[1] if soft_labels else [0, 1, 0])
    x = np.concatenate(rows)
    ridge = np.sqrt(settings.ridge * len(x)) * np.eye(12)
    batch = np.linalg.lstsq(np.vstack([x, ridge]), np.append(labels, np.zeros(12)))[0]
    assert model.weights(state)[0] == pytest.approx(batch)


@given(st.integers(0, 10_000), st.integers(1, 11))
def test_the_global_hypothesis_equals_brute_force(seed, leaves):
    random = np.random.default_rng(seed)
    weights = random.normal(2, 2, leaves)
    claims = np.column_stack([random.integers(0, 4, leaves) + 4 * frame for frame in range(3)])
    claims[:, 1:][random.random((leaves, 2)) < 0.2] = -1

    def is_independent(rows):
        held = [number for number in claims[list(rows)].ravel() if number >= 0]
        return len(held) == len(set(held))

    subsets = (rows for size in range(5) for rows in itertools.combinations(range(leaves), size))
    chosen = heaviest_set(weights, claims)
    assert is_independent(chosen)
    assert weights[chosen].sum() == pytest.approx(max(weights[list(s)].sum() for s in filter(is_independent, subsets)))


def test_an_odd_cycle_needs_branching():
    assert heaviest_set(np.array([1.0, 1.1, 1.0]), np.array([[0, 1], [1, 2], [2, 0]])).tolist() == [1]


@given(st.integers(0, 10_000))
def test_no_detection_is_in_two_tracks_and_no_track_twice_in_a_frame(seed):
    random = np.random.default_rng(seed)
    rows = np.column_stack(
        [random.integers(1, 20, 90), -np.ones(90), random.normal(40, 3, (90, 4)), random.uniform(0.5, 1, 90)]
    )
    tracks = track_cached(boxes_only(Boxes.of(rows), 20), RAW)
    assert len(tracks) > 5
    assert len(set(tracks.scores)) == len(tracks)  # a score tells its detection
    assert len(np.unique(tracks.rows[:, :2], axis=0)) == len(tracks)


def tracker_for(cached):
    camera = CameraPath()
    kalman = Kalman(FPS, Noise.of(cached.sequence.detections, camera, FPS))
    return Tracker(kalman, [kalman], FPS, 1, RAW), frames_of(cached, None, camera, lambda frames: None)


def test_memory_is_flat_on_a_sequence_ten_times_as_long():
    def peak(frames):
        rows = detected(walkers(frames, people=8)).rows
        rows[:, 3] += 1000 * (rows[:, 0] // 20)  # everyone is replaced every 20 frames
        tracker, stream = tracker_for(boxes_only(Boxes.of(rows), frames))
        stream = itertools.chain([next(stream)], stream)
        classes = np.ones(len(rows), int)
        tracemalloc.start()
        tracker.run(stream, classes)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most - 8 * len(rows)  # the answer itself is a number for each detection

    peak(20)
    assert peak(1500) - peak(150) < 100_000  # bytes; the leaves of one frame take about as much


def work_of(rows, monkeypatch):
    """The links that were scored, the leaves that global hypotheses chose from, and the tracks."""
    links, leaves, scores = [], [], Kalman.scores
    with monkeypatch.context() as patch:
        patch.setattr(Kalman, "scores", lambda *given: links.append(len(given[2])) or scores(*given))
        patch.setattr(hypotheses, "heaviest_set", lambda *given: leaves.append(len(given[0])) or heaviest_set(*given))
        tracks = track_cached(boxes_only(Boxes.of(rows), rows[-1][0]), RAW)
    return max(links), max(leaves), tracks


@pytest.mark.parametrize("jitter", [0, 1])
def test_piled_boxes_keep_as_few_hypotheses_as_spread_ones_and_all_get_tracks(monkeypatch, jitter):
    random = np.random.default_rng(0)
    (_, spread, _), (links, piled, tracks) = (
        work_of(
            [
                [frame, -1, *random.normal([50 + apart * box, 50, 20, 48], jitter)]
                for frame in range(1, 16)
                for box in range(60)
            ],
            monkeypatch,
        )
        for apart in (100, 0)
    )
    assert links <= 60 * 60 and piled <= spread
    assert len(set(tracks.ids)) == 60 and len(tracks) > 0.98 * 60 * 15


def test_the_branches_of_a_frame_are_bounded(monkeypatch):
    monkeypatch.setattr(hypotheses, "MAX_BRANCHES", 6)
    rows = [[frame, -1, 50 + 0.01 * box, 50, 20, 48] for frame in range(1, 9) for box in range(4)]
    tracker, stream = tracker_for(boxes_only(Boxes.of(rows), 8))
    sizes, extend = [], tracker.kalman.extend
    monkeypatch.setattr(tracker.kalman, "extend", lambda *given: sizes.append(len(given[1])) or extend(*given))
    tracker.run(stream, np.ones(len(rows), int))
    assert max(sizes) == 6


def test_empty_frames_cost_no_time_and_no_memory():
    early = detected(walkers(20)).rows
    detections, steps = Boxes.of(np.vstack([early, early + np.eye(9)[0] * 9_000_000])), []
    tracemalloc.start()
    tracks = track_cached(boxes_only(detections, 10_000_000), TrackerSettings(), on_frame=steps.append)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(set(tracks.ids)) == 8 and len(steps) == 40 and peak < 2_000_000


def test_the_filter_skips_empty_frames_as_it_would_step_through_them():
    kalman = Kalman(FPS, Noise.of(walkers(5), CameraPath(), FPS))
    frame = FrameDetections(1, 0, np.array([[5.0, 5, 20, 48]]), np.ones(1), np.empty((1, 0)), np.zeros(4))
    stepped = start = kalman.start(frame, np.array([0]))
    start[0, 1, :2] = 30, -10  # it moves
    for _ in range(7):
        stepped = kalman.advance(stepped, frame)
    assert kalman.advance(start, replace(frame, elapsed=7)) == pytest.approx(stepped)


def test_the_cameras_motions_compose():
    path, values = CameraPath.of(motions := np.random.default_rng(0).normal(0, 0.1, (5, 4))), np.ones((1, 4))
    assert moved(values, path.between(1, 4)) == pytest.approx(reduce(moved, motions[1:4], values))


@pytest.mark.parametrize("looks", [range(1, 301, 8), range(4, 301, 10), np.arange(1, 300, 7.5).astype(int)])
@pytest.mark.parametrize("velocity", [(3, 0), (0, 3), (5, -2)])
def test_detections_on_every_nth_frame_are_tracked_through_the_gaps(looks, velocity):
    truth = Boxes.of(
        [[frame, at, *(400 * at + frame * np.array(velocity)), 30, 60] for frame in range(1, 301) for at in range(3)]
    )
    scores = summary(detected(truth[np.isin(truth.frames, looks)], missed=0.05), truth)
    assert scores["IDSW"] == 0 and scores["IDF1"] > 0.9


def test_classes_are_tracked_apart_each_by_its_usual_scores():
    rows = [
        [frame, -1, 50 + frame, 50, 20, 48, score, kind]
        for frame in range(1, 21)
        for kind, score in ((0, 0.9), (16, 0.4))
    ]
    tracks = track_cached(boxes_only(Boxes.of(rows), 20), RAW)
    assert len(tracks) == 40 and len(set(zip(tracks.ids, tracks.classes, strict=True))) == 2


def test_identities_last_through_a_gap_which_is_filled():
    truth = walkers(80)
    detections = detected(truth[(truth.ids != 2) | (abs(truth.frames - 40) > 5)])
    scores = summary(detections, truth)
    assert (scores["IDSW"], scores["IDF1"] > 0.97) == (0, True)
    assert summary(detections, truth, memory_s=0.5)["IDSW"] == 1
    assert summary(detections, truth, fill_s=0)["FN"] > scores["FN"] + 20


def test_low_scores_continue_a_track_but_start_none():
    truth = walkers(40, people=2)
    rows = truth.rows.copy()
    rows[:, 6] = np.where((truth.ids == 2) | (truth.frames > 20), 0.4, 0.95)
    tracks = track_cached(boxes_only(Boxes.of(rows), 40), RAW)
    assert tracks.xywh == pytest.approx(truth[truth.ids == 1].xywh)


def test_a_shaking_camera_is_found_in_the_boxes_and_a_still_one_is_not():
    truth = walkers(60, people=6)
    assert not camera_from_boxes(detected(truth), FPS).motions.any()
    truth.rows[:, 2:4] += np.random.default_rng(0).normal(0, 5, (61, 2)).cumsum(0)[truth.frames]
    assert summary(detected(truth), truth)["IDF1"] > 0.95 > summary(detected(truth), truth, camera=False)["IDF1"]


def test_a_filled_gap_follows_the_camera():
    camera = np.zeros((3, 4))
    camera[1:, 2] = 30, -30
    filled = finish(Boxes.of([[1, 7, 10, 10, 20, 40], [3, 7, 10, 10, 20, 40]]), CameraPath.of(camera), fill=1)
    assert filled.xywh[:, 0] == pytest.approx([10, 40, 10])
    assert filled.scores.tolist() == [1, 0, 1]
