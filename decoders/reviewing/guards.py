"""Who may talk to the server: this machine's browser, from the page itself, with the token."""

import os
import secrets
from pathlib import Path
from urllib.parse import urlsplit

from flask import Flask, Response, abort, request

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def token_in(folder: Path) -> str:
    """It is kept, and only its owner can read it, so an open page goes on when the server is started again."""
    path = folder / f"token-{os.getuid()}"
    with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+") as file:
        if not (token := file.read()):
            file.write(token := secrets.token_urlsafe(24))
    return token


def guard(app: Flask, token: str) -> None:
    @app.before_request
    def check() -> None:
        # Another site's name may resolve to this machine. The port is free, since a tunnel may change it.
        if urlsplit(f"//{request.host}").hostname not in LOOPBACK_NAMES:
            abort(403, "This page answers only as localhost. From another machine, use an SSH tunnel.")
        if request.origin not in (None, f"http://{request.host}"):
            abort(403, "Requests from other pages are refused.")
        given = request.args.get("token", "")
        if request.endpoint != "static" and not secrets.compare_digest(given.encode(), token.encode()):
            abort(403, "The token is missing or wrong. Open the whole address that msf review has printed.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        for name, value in HEADERS.items():
            response.headers.setdefault(name, value)
        return response
