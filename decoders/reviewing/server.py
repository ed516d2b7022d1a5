"""Serving the page on loopback."""

import errno
import logging
import socket
import threading
from contextlib import ExitStack
from types import TracebackType

from flask import Flask
from waitress import create_server, wasyncore

from msf.pipeline.system.errors import MsfError, first_line

HOST, USUAL_PORT, THREADS = "127.0.0.1", 8741, 12


def listen(port: int | None) -> socket.socket:
    """None takes the usual port, or any if that is in use."""
    try:
        return socket.create_server((HOST, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return listen(0)
        if error.errno == errno.EADDRINUSE:
            raise MsfError(f"port {port} is in use; choose another with --port, or leave --port out.") from error
        raise MsfError(f"cannot listen on port {port}: {first_line(error)}.") from error


class ReviewServer:
    """The running page. It is served from threads, until `close` or the end of a `with` block."""

    def __init__(self, app: Flask, listener: socket.socket, token: str, resources: ExitStack) -> None:
        self.port: int = listener.getsockname()[1]
        self.url = f"http://{HOST}:{self.port}/?token={token}"
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # previews wait their turn, which is no fault
        self._resources, self._closing = resources, threading.Event()
        self._channels: dict[int, object] = {}
        self._server = create_server(app, map=self._channels, sockets=[listener], threads=THREADS, ident=None)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        while not self._closing.is_set():
            wasyncore.loop(timeout=0.2, map=self._channels, use_poll=True, count=1)
        self._server.task_dispatcher.shutdown()
        wasyncore.close_all(self._channels)

    def wait(self) -> None:
        """Blocks until another thread closes the server, or until Ctrl-C."""
        self._closing.wait()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._resources.close()

    def __enter__(self) -> ReviewServer:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.close()
