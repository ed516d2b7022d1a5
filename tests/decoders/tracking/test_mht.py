"""The tracker's parts, on boxes alone."""

import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import FPS, boxes_only, detected, walkers

from msf.decoders.tracking.appearance import LeastSquares
from msf.decoders.tracking.frames import FrameDetections, frames_of
from msf.decoders.tracking.linking import track_cached
from msf.decoders.tracking.metrics import score_tracks
from msf.decoders.tracking.mht.finishing import finish
from msf.decoders.tracking.mht.hypotheses import MAX_BRANCHES, Tracker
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
    camera = np.zeros((cached.sequence.frames, 4))
    kalman = Kalman(FPS, Noise.of(cached.sequence.detections, camera, FPS))
    return Tracker(kalman, [kalman], FPS, RAW), frames_of(cached, None, camera, lambda frames: None)


def test_memory_is_flat_on_a_sequence_ten_times_as_long():
    def peak(frames):
        rows = detected(walkers(frames, people=8)).rows
        rows[:, 3] += 1000 * (rows[:, 0] // 20)  # everyone is replaced every 20 frames
        tracker, stream = tracker_for(boxes_only(Boxes.of(rows), frames))
        stream = itertools.chain([next(stream)], stream)
        tracemalloc.start()
        tracker.run(stream, len(rows))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most - 8 * len(rows)  # the answer itself is a number for each detection

    peak(20)
    assert peak(1500) - peak(150) < 100_000  # bytes; the leaves of one frame take about as much


def test_the_work_of_a_frame_is_bounded(monkeypatch):
    monkeypatch.setattr("msf.decoders.tracking.mht.hypotheses.MAX_BRANCHES", limit := 60)
    rows = [[frame, -1, 50 + 0.01 * box, 50, 20, 48] for frame in range(1, 9) for box in range(40)]
    tracker, stream = tracker_for(boxes_only(Boxes.of(rows), 8))
    sizes, extend = [], tracker.kalman.extend
    monkeypatch.setattr(tracker.kalman, "extend", lambda *given: sizes.append(len(given[1])) or extend(*given))
    tracker.run(stream, len(rows))
    assert max(sizes) == limit < MAX_BRANCHES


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
    assert not camera_from_boxes(detected(truth), 60, FPS).any()
    truth.rows[:, 2:4] += np.random.default_rng(0).normal(0, 5, (61, 2)).cumsum(0)[truth.frames]
    assert summary(detected(truth), truth)["IDF1"] > 0.95 > summary(detected(truth), truth, camera=False)["IDF1"]


def test_a_filled_gap_follows_the_camera():
    camera = np.zeros((3, 4))
    camera[1:, 2] = 30, -30
    filled = finish(Boxes.of([[1, 7, 10, 10, 20, 40], [3, 7, 10, 10, 20, 40]]), camera, fill=1)
    assert filled.xywh[:, 0] == pytest.approx([10, 40, 10])
    assert filled.scores.tolist() == [1, 0, 1]
