"""Labels for individuals: ucf12's test clips as tiles under wandering tracks, and walking against standing."""

import random
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
from common import arguments, scratch, show, store_of

from msf.decoders import predict, track, train_decoder
from msf.decoders.commands.track import FIXED_CAMERA
from msf.pipeline import Store, extract
from msf.pipeline.datasets.boxes.text import read_boxes, write_boxes
from msf.pipeline.datasets.times import frame_times_s
from msf.pipeline.media.boxes import Boxes, centred, overlaps
from msf.pipeline.media.writing import write_video
from msf.pipeline.sequences.frames import read_frames
from msf.pipeline.system.spreadsheets import write_table

TILE, FPS = np.array([320, 240]), 25
WANDER, JITTER = 0.08, 0.01  # of a tile: how far a box strays, and how much it shakes from frame to frame
STANDING = 0.2  # heights a second, over one second of the ground truth
LABELLED_SHARE = 0.6  # of the video, from its start


def write_tiles(video: Path, clips: list[Path], chance: np.random.Generator) -> None:
    """Four clips edge to edge, so a box that strays takes in its neighbours. Their tracks go beside the video."""
    times_s = [frame_times_s(str(clip)) for clip in clips]
    frames = np.zeros((round(FPS * max(each[-1] for each in times_s)), *(2 * TILE[::-1]), 3), np.uint8)
    rows = []
    for number, (clip, its_times_s) in enumerate(zip(clips, times_s, strict=True)):
        (x, y), at_s = TILE * divmod(number, 2), np.arange(round(FPS * its_times_s[-1])) / FPS
        shown = np.searchsorted(its_times_s[:-1], at_s + 1e-3)
        frames[: len(at_s), y : y + TILE[1], x : x + TILE[0]] = list(
            read_frames(clip, shown.tolist(), (*TILE.tolist(),))
        )
        turns = at_s[:, None] / chance.uniform(2, 5, 2) + chance.random(2)
        corners = (x, y) + TILE * (WANDER * np.sin(2 * np.pi * turns) + chance.normal(0, JITTER, turns.shape))
        rows += [[frame, number + 1, *corner, *TILE] for frame, corner in enumerate(corners, 1)]
    write_video(video, frames, fps=FPS)
    write_boxes(video.with_suffix(".txt"), Boxes.of(rows))


def tiles(folder: Path) -> None:
    store, test_list = store_of(options, "ucf12"), options.data / "ucf-lists" / f"testlist0{options.split}.txt"
    run = train_decoder(store, options.work / f"ucf12-split-{options.split}", test_list=test_list, overwrite=True)
    names = {Path(line).stem for line in test_list.read_text().split()}
    clips = [clip for clip in Store(store).clips if clip.path.stem in names]
    clips = random.Random(0).sample(clips, min(options.clips, len(clips)))
    rows, chance = [], np.random.default_rng(0)
    for start in range(0, len(clips), 4):
        write_tiles(video := folder / f"{start}.mp4", [clip.path for clip in clips[start : start + 4]], chance)
        rows.append({"path": video.name, "tracks": video.with_suffix(".txt").name})
    write_table(folder / "manifest.csv", ["path", "tracks"], rows)
    own = {row["path"]: row["label"] for row in predict(run, store).rows}
    tiled = [row["label"] for row in predict(run, folder / "manifest.csv").rows]
    truth = np.array([clip.clip.labels[0] for clip in clips])
    show("Clips", "Their own accuracy, %", "As tiles, %")
    show(len(clips), 100 * np.mean(truth == [own[clip.id] for clip in clips]), 100 * np.mean(truth == tiled))


def true_speeds(tracks: Boxes, truth: Boxes, fps: float) -> np.ndarray:
    """For each box of the tracks, the speed of the true person under it; NaN if there is none."""
    speeds, under = np.zeros(len(truth)), np.full(len(tracks), np.nan)
    for rows in (truth.ids == person for person in np.unique(truth.ids)):
        frames, boxes = truth.frames[rows], centred(truth.xywh[rows])
        before, after = ((frames + side * fps / 2).clip(frames[0], frames[-1]) for side in (-1, 1))
        way = np.hypot(*(np.interp(after, frames, axis) - np.interp(before, frames, axis) for axis in boxes.T[:2]))
        speeds[rows] = way / boxes[:, 3] * fps / (after - before).clip(min=1)
    for frame, rows in tracks.by_frame():
        if (present := truth.frames == frame).any():
            overlap = overlaps(tracks.xywh[rows], truth.xywh[present])
            under[rows] = np.where(overlap.max(1) > 0.5, speeds[present][overlap.argmax(1)], np.nan)
    return under


def walking(folder: Path) -> None:
    sequence, tracks_file = (options.data / "mot" / "PETS09-S2L1").resolve(), folder / "tracks.txt"
    result, video = track(sequence, tracks_file, settings=FIXED_CAMERA), sequence / "video.mp4"
    tracks, times_s = result.tracks, frame_times_s(str(video))
    speeds = true_speeds(tracks, read_boxes(sequence / "gt/gt.txt", is_truth=True), result.frames / times_s[-1])
    states = np.select([speeds < STANDING, speeds >= STANDING], ["standing", "walking"], "").astype(object)
    is_labelled, rows = tracks.frames <= LABELLED_SHARE * result.frames, []
    for number in np.unique(tracks.ids).tolist():
        for state, run in groupby(np.flatnonzero(is_labelled & (tracks.ids == number)), states.__getitem__):
            first, *_, last = [tracks.frames[row] for row in run] * 2
            times = {"start_s": times_s[first - 1], "end_s": times_s[last], "scored_to_s": LABELLED_SHARE * times_s[-1]}
            rows.append({"path": video, "tracks": tracks_file, "track": number, "label": state, **times})
    write_table(folder / "labels.csv", list(rows[0]), rows)
    extract(
        folder / "labels.csv", folder / "store", recordings=True, rate=options.rate or None, streams=options.streams
    )
    run, output = train_decoder(folder / "store", folder / "run"), options.work / "walking.csv"
    bouts = predict(run, video, output, tracks=tracks_file, video=output.with_suffix(".mp4"), overwrite=True).rows
    found, middles_s = np.full(len(tracks), "", object), (times_s[tracks.frames - 1] + times_s[tracks.frames]) / 2
    for bout in bouts:
        is_within = (bout["start_s"] <= middles_s) & (middles_s < bout["end_s"])
        found[is_within & (tracks.ids == int(bout["track"]))] = bout["label"]
    tested = ~is_labelled & (states != "")
    show("After the labelled time", "True share, %", "Predicted share, %", "Recall, %", "Precision, %")
    for state in ("walking", "standing"):
        true, said = states[tested] == state, found[tested] == state
        show(state, *(100 * flags.sum() / max(1, len(flags)) for flags in (true, said, said[true], true[said])))
    show("True speed, heights a second", "Boxes", "Labelled as standing, %")
    for low, high in pairwise((0, 0.1, STANDING, 0.3, np.inf)):
        said = found[tested & (low <= speeds) & (speeds < high)] == "standing"
        show(f"{low} to {high}", len(said), 100 * said.mean())
    print(f"{100 * np.mean(states[tested] == found[tested]):.1f} % of {tested.sum():,} boxes are right.")


if __name__ == "__main__":
    options = arguments(__doc__, parts="tiles,walking", split=1, clips=1000, rate=0.0, streams="rgb,flow_x,flow_y")
    for part in options.parts.split(","):
        with scratch(options) as name:
            {"tiles": tiles, "walking": walking}[part](Path(name).resolve())
