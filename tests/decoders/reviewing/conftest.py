import pytest
from toy_recordings import write_recordings

from msf.decoders.reviewing.clips import ClipSession
from msf.decoders.reviewing.recordings import RecordingSession
from msf.decoders.reviewing.session import Setup
from msf.pipeline import Store
from msf.pipeline.playback.readers import ReelReaders
from msf.pipeline.recordings.stored import has_recordings


@pytest.fixture(scope="session")
def recordings_store(tmp_path_factory):
    """Three recordings of 30 s, whose files are empty."""
    bouts = {f"{name}.mp4": [("groom", 2, 4), ("rear", 10, 12), ("groom", 27, 29)] for name in "abc"}
    path = write_recordings(tmp_path_factory.mktemp("recordings"), bouts, 30.0)
    for name in bouts:
        (path / name).touch()
    return path


@pytest.fixture
def session_of(monkeypatch):
    """A session without a server, readers or learning, for tests of the labels file."""
    monkeypatch.setattr("msf.decoders.reviewing.background.Latest.request", lambda self: None)

    def open_session(store, labels, **options):
        (folder := labels.with_name(".review")).mkdir(exist_ok=True)
        setup = Setup(labels, folder, ReelReaders(0), labels.with_name("run"), None, **options)
        return (RecordingSession if has_recordings(Store(store)) else ClipSession)(Store(store), setup)

    return open_session
