"""Following a live source through interruptions. A decoder that crashes or hangs is one of them."""

import os
import time
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace

from msf.pipeline.cluster.children import Child
from msf.pipeline.live.capture import Arrival, CaptureJob, Closed, FrameArrived, SoundArrived, serve
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.log import log

OPEN_TIMEOUT_S, SILENCE_TIMEOUT_S = 30.0, 10.0
PIPE_TIMEOUT_S = 2e6  # a pipe may pause for as long as a socket can wait
FIRST_WAIT_S, LONGEST_WAIT_S = 0.25, 8.0


@dataclass(frozen=True)
class Resumed:
    """The times of what follows start from 0 again."""

    gap_s: float


def follow(job: CaptureJob, *, give_up_s: float | None) -> Generator[FrameArrived | SoundArrived | Resumed]:
    """A source that never gave anything is an error. One that did is tried again, for `give_up_s` or for ever."""
    name, heard_at, wait_s = job.source.name, None, FIRST_WAIT_S
    while True:
        is_open = False
        with closing(_connect(job)) as arrivals:
            while not isinstance(arrival := next(arrivals), Closed):
                if not is_open and heard_at is not None:
                    log.info(f"Reconnected to {name} after {time.monotonic() - heard_at:.1f} s.")
                    yield Resumed(time.monotonic() - heard_at)
                is_open, wait_s = True, FIRST_WAIT_S
                yield arrival
                heard_at = time.monotonic()
        reason = arrival.failure or ("it ended" if is_open else "it has nothing that can be decoded")
        if heard_at is None or (arrival.failure and not job.source.may_return):
            raise MsfError(f"cannot read {name}: {reason}.")
        if arrival.is_complete or not job.source.may_return:
            return
        if is_open:
            log.warning(f"lost {name}: {reason}. Reconnecting.")
        if give_up_s is not None and time.monotonic() - heard_at >= give_up_s:
            raise MsfError(f"gave up on {name} after {time.monotonic() - heard_at:.0f} s: {reason}.")
        time.sleep(wait_s)
        wait_s = min(2 * wait_s, LONGEST_WAIT_S)


def _connect(job: CaptureJob) -> Generator[Arrival]:
    """Ends with `Closed`. A child's own standard input is taken, so it gets ours under another number."""
    files = [os.dup(0)] if job.source.address == "-" else []
    child = Child(__name__, files=files)
    for file in files:
        job = replace(job, source=replace(job.source, address=f"pipe:{file}"))
        os.close(file)
    timeout_s = OPEN_TIMEOUT_S
    try:
        child.send(job)
        while True:
            yield child.receive(timeout_s=timeout_s if job.source.may_return else PIPE_TIMEOUT_S)
            timeout_s = SILENCE_TIMEOUT_S
    except TimeoutError:
        yield Closed(f"nothing came for {timeout_s:g} s")
    except ChildProcessError as error:
        yield Closed(f"the decoder crashed: {error}")
    finally:
        child.stop()


if __name__ == "__main__":
    serve()
