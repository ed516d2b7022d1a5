"""The page's addresses, and what answers at each."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from flask import Flask, Response, abort, request, send_file
from werkzeug.exceptions import HTTPException

from msf.decoders.reviewing.clips import ClipSession, Query
from msf.decoders.reviewing.guards import guard
from msf.decoders.reviewing.labels.marks import ConflictError, Edit
from msf.decoders.reviewing.recordings import MomentQuery, RecordingSession
from msf.decoders.reviewing.session import Json
from msf.pipeline.system.errors import MsfError, UnreadableError, UsageError

LARGEST_REQUEST = 32 * 1024 * 1024
# The page gives an edit up after a status below 500, and otherwise keeps it and tries again.
STATUSES = {ConflictError: 409, UsageError: 400, UnreadableError: 422}
REPORT_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:"


@dataclass(frozen=True)
class ClassChange:
    name: str
    remove: bool = False


@dataclass(frozen=True)
class Window:
    start_s: float
    end_s: float
    size_px: int
    step_s: float = 0
    sound_hz: int = 0


def make_app(session: ClipSession | RecordingSession, token: str) -> Flask:
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = LARGEST_REQUEST
    guard(app, token)

    def item() -> str:
        return name if (name := request.args.get("item", "")) in session.media.items else abort(404, "No such clip.")

    @app.errorhandler(MsfError)
    @app.errorhandler(OSError)
    def refuse(error: Exception) -> tuple[Json, int]:
        return {"error": str(error)}, next((code for kind, code in STATUSES.items() if isinstance(error, kind)), 503)

    @app.errorhandler(HTTPException)
    def refuse_request(error: HTTPException) -> tuple[Json, int]:
        return {"error": error.description}, error.code or 500

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/api/state")
    def state() -> Json:
        return session.state()

    @app.post("/api/edit")
    def edit() -> Json:
        return session.edit(_body(Edit))

    @app.post("/api/classes")
    def change_classes() -> Json:
        change = _body(ClassChange)
        return session.change_classes(change.name, remove=change.remove)

    @app.post("/api/restore")
    def restore() -> Json:
        session.answer_offer(restore=_body(bool))
        return {}

    @app.post("/api/train")
    def train() -> Json:
        if not session.run.is_busy:
            session.run.request()
        return {}

    @app.get("/report")
    def report() -> Response:
        if not session.run.value or not (path := Path(session.run.value["path"], "report.html")).exists():
            abort(404, "No run has been trained yet.")
        response = send_file(path.absolute())
        response.headers["Content-Security-Policy"] = REPORT_POLICY
        return response

    @app.get("/api/reel")
    def reel() -> Response:
        at = _parse(request.args.to_dict(), Window)
        content = session.media.reel(item(), at.start_s, at.end_s, at.step_s, at.size_px, at.sound_hz)
        return Response(content, mimetype="application/octet-stream")

    @app.get("/api/spectrogram")
    def spectrogram() -> Response:
        at = _parse(request.args.to_dict(), Window)
        return Response(session.media.spectrogram(item(), at.start_s, at.end_s, at.size_px), mimetype="image/png")

    if isinstance(session, ClipSession):
        app.add_url_rule("/api/page", "clips", lambda: session.page(_body(Query)), methods=["POST"])
        app.add_url_rule("/api/cards", "cards", lambda: session.cards(_body(list[str])), methods=["POST"])
    else:
        app.add_url_rule("/api/recordings", "recordings", session.listing)
        app.add_url_rule("/api/marks", "marks", lambda: session.marks(item()))
        app.add_url_rule("/api/guesses", "guesses", lambda: session.guesses(item()))
        app.add_url_rule("/api/moments", "moments", lambda: session.moments(_body(MomentQuery)), methods=["POST"])
    return app


def _body[Content](kind: type[Content]) -> Content:
    return _parse(request.get_json(), kind)


def _parse[Content](given: Any, kind: type[Content]) -> Content:
    try:
        return msgspec.convert(given, kind, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise UsageError(f"the request is malformed: {error}.") from error
