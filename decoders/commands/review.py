"""`msf review`: the labelling page."""

from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

from msf.decoders.labelling.tables import read_descriptions
from msf.decoders.labelling.words import Descriptions, require_word_streams
from msf.decoders.reviewing.background import room_for_requests
from msf.decoders.reviewing.clips import ClipSession
from msf.decoders.reviewing.guards import token_in
from msf.decoders.reviewing.labels.table import ELSEWHERE
from msf.decoders.reviewing.recordings import RecordingSession
from msf.decoders.reviewing.routes import make_app
from msf.decoders.reviewing.server import ReviewServer, listen
from msf.decoders.reviewing.session import Setup
from msf.pipeline.playback.readers import ReelReaders
from msf.pipeline.recordings.stored import has_recordings
from msf.pipeline.store.store import Store
from msf.pipeline.system.arguments import command
from msf.pipeline.system.errors import MsfError, UsageError, check_range, first_line
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.outputs import sole_writer

READERS = 3
SCORE_NAMES = {"segment_f1": "segment F1", "map": "mAP", "accuracy": "accuracy"}  # the first that a run has


@command
def review(
    store: PathLike,
    labels: PathLike,
    *,
    port: int | None = None,
    manifest: PathLike | None = None,
    describe: PathLike | None = None,
    source: PathLike | None = None,
    output: PathLike | None = None,
) -> ReviewServer:
    """Serve the page that labels the store's clips or recordings into `labels`. It returns once the page answers.

    A new labels file starts with the labels of `manifest`, or else of the store.
    """
    check_range("--port", port, 0, 65535)
    opened, path = Store(store), Path(labels)
    _check_labels_path(path, has_manifest=manifest is not None)
    if descriptions := {} if describe is None else read_descriptions(describe):
        require_word_streams(opened)
    folder = path.resolve().with_name(f".{path.resolve().name}.review")
    with ExitStack() as resources:
        listener = resources.enter_context(listen(port))
        try:
            resources.enter_context(sole_writer(folder, guarded=path))
            token = token_in(folder)
        except OSError as error:
            raise MsfError(
                f"cannot write {path}, or beside it: {first_line(error)}. Choose another --labels."
            ) from error
        readers = resources.enter_context(closing(ReelReaders(READERS)))
        run = Path(output) if output else path.with_name(f"{path.stem}-run")
        setup = Setup(
            labels, folder, readers, run, partial(_train, opened.path, labels, source), manifest, source, descriptions
        )
        session = RecordingSession(opened, setup) if has_recordings(opened) else ClipSession(opened, setup)
        resources.callback(session.close)
        session.start()
        resources.enter_context(room_for_requests())
        return ReviewServer(make_app(session, token), listener, token, resources.pop_all())


def _check_labels_path(path: Path, *, has_manifest: bool) -> None:
    if path.is_dir():
        raise UsageError(f"--labels is {path}, a folder; name a .csv file.")
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        raise UsageError(
            f"--labels is {path}, but the page writes only CSV. {ELSEWHERE if path.exists() else ''}".strip()
        )
    if has_manifest and path.exists() and path.stat().st_size:
        raise UsageError(f"{path} exists, and --manifest gives only a new file its first labels; leave --manifest out.")


def _train(
    store: PathLike, labels: PathLike, source: PathLike | None, output: Path, descriptions: Descriptions
) -> dict[str, Any]:
    """Scored on the test labels, and then trained on all. On clips, it is the model that the page scores."""
    from msf.decoders.commands.train import train_decoder  # only in the process that trains

    metrics = train_decoder(
        store, output, manifest=labels, describe=descriptions or None, unlabelled=not has_recordings(Store(store)),
        refit=True, source=source,
    ).metrics  # fmt: skip
    key = next(key for key in SCORE_NAMES if key in metrics)
    return {"score_name": SCORE_NAMES[key], "score": metrics[key]}
