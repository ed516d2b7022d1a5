"""Training gives up threads on a busy machine, and never its result."""

import pytest
import torch

from msf.decoders.learning import threads
from msf.decoders.learning.loop import Schedule, train
from msf.decoders.members import Linear, Members


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def trained(monkeypatch, free_cores, *, depends_on_threads=False):
    """The state after training, and the threads of the last step."""
    monkeypatch.setattr(threads.FreeCores, "since_last_look", lambda self: free_cores)
    members, used = Members([0]), []
    model = Linear(members, 4, 1)
    model.register_buffer("passes", torch.zeros(1))

    def loss(batch, epoch):
        used.append(torch.get_num_threads())
        model.passes += 1
        return (model(members.uniform(8, 4)) - (used[-1] if depends_on_threads else 1)).square().mean((1, 2))

    train(model, members, lambda: range(3), loss, None, Schedule(epochs=2, batches=3))
    return {name: tensor.tolist() for name, tensor in model.state_dict().items()}, used[-1]


def test_a_busy_machine_gets_one_thread_and_the_same_model(monkeypatch):
    (quiet, on_quiet), (busy, on_busy) = trained(monkeypatch, 1.9), trained(monkeypatch, 0.6)
    assert quiet == busy and (on_quiet, on_busy, torch.get_num_threads()) == (2, 1, 2)


def test_threads_stay_where_fewer_would_change_the_result(monkeypatch):
    assert trained(monkeypatch, 0.6, depends_on_threads=True) == trained(monkeypatch, 2, depends_on_threads=True)
