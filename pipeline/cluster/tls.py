"""Dask's TLS, in which a worker that dies breaks no connection but its own.

After a system error Python leaves it in OpenSSL's queue, and the thread's next read on any connection raises it again
(CPython issue 148594). One thread serves all of a scheduler's connections.
"""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from distributed import Security


class Tls(Security):
    def get_connection_args(self, role: str) -> dict[str, Any]:
        return _with_our_sockets(super().get_connection_args(role))  # type: ignore[no-untyped-call]

    def get_listen_args(self, role: str) -> dict[str, Any]:
        return _with_our_sockets(super().get_listen_args(role))  # type: ignore[no-untyped-call]


def _with_our_sockets(arguments: dict[str, Any]) -> dict[str, Any]:
    arguments["ssl_context"].sslsocket_class = _Socket
    return arguments


class _Socket(ssl.SSLSocket):
    def do_handshake(self, *args: Any) -> None:
        with self._leaving_no_error():
            super().do_handshake(*args)

    def read(self, *args: Any) -> Any:
        with self._leaving_no_error():
            return super().read(*args)

    def send(self, *args: Any) -> int:
        with self._leaving_no_error():
            return super().send(*args)

    @contextmanager
    def _leaving_no_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not isinstance(error, ssl.SSLError):
                with suppress(ssl.SSLError):  # Python empties the queue when this fails
                    ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("no cipher")
            raise
