"""Asking child processes for reels, so that a file which crashes or hangs FFmpeg costs only its preview."""

import os
import queue
from typing import cast

from msf.pipeline.cluster.children import Child, connect_to_parent
from msf.pipeline.features import Features
from msf.pipeline.playback.reel import Reel, ReelJob, SpectrogramJob
from msf.pipeline.system.errors import UnreadableError, first_line

TIMEOUT_S = 60
NICENESS = 5  # saving a label goes before decoding a preview


class ReelReaders:
    """Threads may share them. The reader that was used last goes first, since it has kept its place."""

    def __init__(self, count: int) -> None:
        self._children = [Child(__name__) for _ in range(count)]
        self._idle: queue.LifoQueue[int] = queue.LifoQueue()
        for number in range(count):
            self._idle.put(number)

    def read(self, job: ReelJob) -> Reel:
        return cast(Reel, self._ask(job))

    def spectrogram(self, job: SpectrogramJob) -> Features:
        return cast(Features, self._ask(job))

    def _ask(self, job: ReelJob | SpectrogramJob) -> object:
        number = self._idle.get()
        try:
            if not self._children[number].alive:
                self._children[number].stop()
                self._children[number] = Child(__name__)
            self._children[number].send(job)
            answer = self._children[number].receive(timeout_s=TIMEOUT_S)
        except TimeoutError:
            answer = f"the decoder gave nothing for {TIMEOUT_S} s"
        except ChildProcessError as error:
            answer = f"the decoder crashed: {error}"
        finally:
            self._idle.put(number)
        if isinstance(answer, str):
            raise UnreadableError(answer)
        return answer

    def close(self) -> None:
        for child in self._children:
            child.stop()


def _serve() -> None:
    from msf.pipeline.playback.projector import Projector, spectrogram_of  # the parent needs no FFmpeg

    os.nice(NICENESS)
    receive, send = connect_to_parent()
    projector = Projector()
    while True:
        job = receive()
        try:
            send(projector.reel(job) if isinstance(job, ReelJob) else spectrogram_of(job))
        except Exception as error:  # whatever a broken file provokes in a library
            send(first_line(error))


if __name__ == "__main__":
    _serve()
