"""Runs in the peers' own environment: their tracks of one sequence, as MOTChallenge text in a folder."""

import configparser
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import supervision
import trackers

PEERS = {"ByteTrack": trackers.ByteTrackTracker, "OC-SORT": trackers.OCSORTTracker, "BoT-SORT": trackers.BoTSORTTracker}


def main(sequence: Path, output: Path) -> None:
    info = configparser.ConfigParser()
    info.read(sequence / "seqinfo.ini")
    rows = np.loadtxt(sequence / "det/det.txt", delimiter=",")
    for name, kind in PEERS.items():
        video = (
            cv2.VideoCapture(str(path)) if name == "BoT-SORT" and (path := sequence / "video.mp4").exists() else None
        )
        tracker, lines, started = kind(frame_rate=info.getfloat("Sequence", "frameRate")), [], time.perf_counter()
        for frame in range(1, (frames := info.getint("Sequence", "seqLength")) + 1):
            boxes = rows[rows[:, 0] == frame]
            found = supervision.Detections(
                np.hstack([boxes[:, 2:4], boxes[:, 2:4] + boxes[:, 4:6]]), confidence=boxes[:, 6]
            )
            found = tracker.update(found, video.read()[1]) if video else tracker.update(found)
            for (left, top, right, bottom), track in zip(found.xyxy, found.tracker_id, strict=True):
                if track >= 0:
                    lines.append(f"{frame},{track + 1},{left},{top},{right - left},{bottom - top},1,-1,-1,-1\n")
        (output / f"{name}.txt").write_text("".join(lines))
        print(name, frames / (time.perf_counter() - started))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
