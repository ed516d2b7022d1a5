"""What the benchmarks share: where the data is, and timing a whole command with all its processes."""

import argparse
import platform
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

SHARED = Path(__file__).resolve().parents[2] / "shared"
MSF = Path(sys.executable).with_name("msf")


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_gb: float  # the resident memory of all its processes, added up
    output: str


def arguments(description: str | None, **extra: object) -> argparse.Namespace:
    """`--data`, `--baselines` and `--work`, plus an option for each keyword, with that default."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, default=SHARED / "data", help="see data/README.md")
    parser.add_argument("--baselines", type=Path, default=SHARED / "baselines", help="plain_extract.py, plain_train.py")
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks"), help="stores are kept here between runs")
    for name, default in extra.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    parsed = parser.parse_args()
    parsed.work.mkdir(parents=True, exist_ok=True)
    print(f"{platform.machine()}, {psutil.cpu_count()} cores, Python {platform.python_version()}", flush=True)
    return parsed


def timed(*command: object) -> Timing:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen([str(word) for word in command], stdout=output, stderr=errors)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
            with suppress(psutil.TimeoutExpired):
                process.wait(min(0.5, 0.02 + (time.perf_counter() - started) / 10))
        seconds = time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise subprocess.SubprocessError(f"{command} failed:\n{errors.read()}")
        return Timing(seconds, peak / 1e9, output.read())


def msf(*words: object) -> Timing:
    return timed(MSF, *words)


def store_of(options: argparse.Namespace, name: str, preset: str = "default", *more: str) -> Path:
    """The data set's store, extracted unless it is there."""
    path = options.work / "-".join([name, preset, *(word.lstrip("-") for word in more)])
    msf("extract", options.data / name, "-o", path, "--preset", preset, *more)
    return path


def scratch(options: argparse.Namespace) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(dir=options.work)


def show(*cells: object) -> None:
    """A row of a Markdown table."""
    print(
        "| " + " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )
