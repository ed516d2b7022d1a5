"""`msf review`: the labelling page."""

from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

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
        setup = Setup(labels, folder, readers, run, partial(_train, store, labels, source), manifest, source)
        session = RecordingSession(opened, setup) if has_recordings(opened) else ClipSession(opened, setup)
        resources.callback(session.close)
        session.start()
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


def _train(store: PathLike, labels: PathLike, source: PathLike | None, output: Path) -> dict[str, Any]:
    """Scored on the test labels, and then trained on all."""
    from msf.decoders.commands.train import train_decoder  # only in the process that trains

    metrics = train_decoder(store, output, manifest=labels, refit=True, source=source).metrics
    name = next(name for name in ("segment_f1", "map", "accuracy") if name in metrics)
    return {"score_name": {"segment_f1": "segment F1", "map": "mAP"}.get(name, name), "score": metrics[name]}
