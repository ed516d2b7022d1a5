"""The default tracker beside ByteTrack, OC-SORT and BoT-SORT, and its speed. Run `make peers` first."""

from pathlib import Path

from common import arguments, msf, scratch, show, timed

from msf.decoders.tracking.linking import camera_of
from msf.decoders.tracking.metrics import score_tracks
from msf.decoders.tracking.mht.finishing import finish
from msf.decoders.tracking.settings import TrackerSettings
from msf.pipeline import Store
from msf.pipeline.datasets.boxes.text import read_boxes
from msf.pipeline.sequences.cached import stored_sequences

HERE = Path(__file__).parent


def cell(tracks, truth, first):
    scores = score_tracks(tracks[tracks.frames >= first], truth[truth.frames >= first]).summary()
    return " / ".join([*(f"{100 * scores[name]:.1f}" for name in ("HOTA", "MOTA", "IDF1")), str(scores["IDSW"])])


options = arguments(__doc__)
msf("track", "extract", options.data / "mot", "-o", store := options.work / "mot")
show("Sequence", "Tracker", "Whole: HOTA / MOTA / IDF1 / switches", "Second half", "Frames/s")
for name, cached in stored_sequences(Store(store)).items():
    sequence, camera = cached.sequence, camera_of(cached)
    with scratch(options) as folder:
        ours = msf("track", "run", sequence.location, "-o", Path(folder, "msf.txt"), "--store", store)
        results = {"msf": (read_boxes(Path(folder, "msf.txt"), is_truth=True), sequence.frames / ours.seconds)}
        peers = timed(HERE.parent / "build/peers/bin/python", HERE / "peer_trackers.py", sequence.location, folder)
        for peer, speed in map(str.split, peers.output.splitlines()):
            tracks = read_boxes(Path(folder, f"{peer}.txt"), is_truth=True)
            filled = finish(tracks, camera, fill=TrackerSettings().fill_s * sequence.fps)
            results |= {peer: (tracks, float(speed)), f"{peer}, filled": (filled, "")}
        for tracker, (tracks, speed) in results.items():
            show(name, tracker, *(cell(tracks, sequence.truth, at) for at in (1, sequence.frames // 2 + 1)), speed)
        if name == "MOT17-11":
            timing = msf("track", "run", sequence.location, "-o", Path(folder, "video.txt"))
            show(name, "msf, from the video", f"{timing.peak_gb:.1f} GB", "", sequence.frames / timing.seconds)
