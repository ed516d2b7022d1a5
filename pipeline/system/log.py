"""Messages and progress, on stderr. `logging.getLogger("msf").setLevel("ERROR")` silences both."""

import logging
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any

LOG_LINE_INTERVAL_S = 10


def printable(text: str) -> str:
    """File names and labels may hold terminal escapes, or bytes that are not UTF-8."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\N{REPLACEMENT CHARACTER}", text)


def count(number: int, noun: str) -> str:
    plural = "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + printable(record.getMessage()), file=sys.stderr, flush=True)


_logger = logging.getLogger("msf")
_logger.addHandler(_Stderr())
_logger.setLevel(logging.INFO)
_logger.propagate = False
_collections: ContextVar[tuple[list[str], ...]] = ContextVar("warnings", default=())


class _Log(logging.LoggerAdapter[logging.Logger]):
    def warning(self, msg: object, *args: object, **kwargs: Any) -> None:
        """Collected also when the logger is silenced, and said only once in a command."""
        collections, text = _collections.get(), str(msg)
        if not any(text in warnings for warnings in collections):
            super().warning(msg, *args, **kwargs)
        for warnings in collections:
            if text not in warnings:
                warnings.append(text)


log = _Log(_logger)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Yields a list that gets every warning of the block, for metrics.json and the report."""
    warnings: list[str] = []
    token = _collections.set((*_collections.get(), warnings))
    try:
        yield warnings
    finally:
        _collections.reset(token)


def warnings_so_far() -> list[str]:
    """The warnings of the running command."""
    return list(next(reversed(_collections.get()), []))


@contextmanager
def progress(title: str, total: int, unit: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar on a terminal, and writes a line now and then elsewhere."""
    started = logged = time.monotonic()
    done: float = 0

    def status() -> str:
        rate = done / max(time.monotonic() - started, 1e-9)
        left = timedelta(seconds=round((total - done) / rate)) if rate else "?"
        return f"{round(done, 1):,}/{total:,} {unit}, {rate:,.{1 if rate >= 1 else 2}f} {unit}/s, {left} left"

    def advance(amount: float) -> None:
        nonlocal done, logged
        done += amount
        if bar is not None:
            bar.update(task, completed=done, status=status())
        elif time.monotonic() - logged > LOG_LINE_INTERVAL_S:
            logged = time.monotonic()
            log.info(f"{title}: {status()}")

    if not (sys.stderr.isatty() and log.isEnabledFor(logging.INFO)):
        bar = None
        yield advance
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress

    columns = ("{task.description}", BarColumn(), "{task.fields[status]}")
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=2) as bar:
        task = bar.add_task(title, total=total, status=status())
        yield advance
