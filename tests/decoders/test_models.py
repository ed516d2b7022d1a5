from dataclasses import replace
from unittest.mock import create_autospec

import numpy as np
import pytest
import torch
from helpers import require
from plain_decoders import plain_bilinear, plain_forward

from msf.decoders.catalogue import DECODERS, build
from msf.decoders.config import Config
from msf.decoders.data.alignment import align
from msf.decoders.data.batch import Batch
from msf.decoders.members import Members
from msf.decoders.models.least_squares import ridge
from msf.decoders.models.lstm import Cells
from msf.decoders.models.lstm_kernels import PACK_FROM_STEPS, PackedProduct
from msf.decoders.models.probe import RIDGE
from msf.decoders.models.stream_gate import gumbel, select
from msf.pipeline.features import Features
from msf.pipeline.system.kernels import works

LENGTHS = torch.tensor([[5, 2, 4], [1, 5, 3]])


def make(name, dims=(7, 5, 6), **settings):
    dims = dims[:1] if name == "single" else dims
    config = Config(decoder=name, streams=[f"s{k}" for k in range(len(dims))], **{"embed": 6, "hidden": 8} | settings)
    torch.manual_seed(0)
    batch = Batch([torch.randn(2, 5, 3, dim) for dim in dims], LENGTHS, torch.ones(2, 3, len(dims), dtype=torch.bool))
    return build(Members([1, 2]), config, dims, 4), batch


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("single", {}), ("separate", {}), ("combined", {}), ("combined", {"states": 2}), ("stochastic", {}),
        ("stochastic", {"state": "private"}), ("stochastic", {"gate_hidden": 5}),
        ("stochastic", {"dims": (3, 4, 5, 6, 7)}), ("combined", {"state": "private", "gate_hidden": 4}),
        ("stochastic", {"train_gate": "hard"}), ("stochastic", {"train_gate": "softmax", "test_gate": "probabilities"}),
        ("anchored", {"pooling": "mean", "skip": 0.4, "test_gate": "probabilities"}),
        ("anchored", {"pooling": "mean", "skip": 0.65, "skip_path": "ridge", "test_gate": "probabilities"}),
    ],
)  # fmt: skip
def test_tuned_decoders_equal_the_plain_equations(name, settings, training):
    model, batch = make(name, entropy_weight=0.3, **settings)
    for buffer in model.skip.standardise.buffers() if model.skip else ():
        buffer.uniform_(0.5, 2)
    model.train(training).epoch = 7
    model.members.restart(epoch=0)
    output = model(batch)
    model.members.restart(epoch=0)
    noise = gumbel(model.members.uniform(5, 3, model.cells.count))
    plain = [
        plain_forward(model, m, [x[m, : LENGTHS[m, n], n] for x in batch.features], noise[m, :, n])
        for m in range(2)
        for n in range(3)
    ]
    logits = torch.stack([each for each, _ in plain]).view(2, 3, 4)
    torch.testing.assert_close(output.logits, logits)
    direction, parameters = torch.randn(2, 3, 4), [p for p in model.parameters() if p.requires_grad]
    ours = (output.logits * direction).sum() + torch.as_tensor(output.penalty).sum()
    theirs = (logits * direction).sum() - 0.3 * sum(entropy for _, entropy in plain)
    torch.testing.assert_close(torch.autograd.grad(ours, parameters), torch.autograd.grad(theirs, parameters))


@pytest.mark.parametrize("pooling", ["mean", "last"])
def test_the_bilinear_decoder_equals_its_plain_equations(pooling):
    model, batch = make("bilinear", pooling=pooling)
    clips = [(m, [x[m, : LENGTHS[m, n], n] for x in batch.features]) for m in range(2) for n in range(3)]
    ours, theirs = model(batch).logits, torch.stack([plain_bilinear(model, *clip) for clip in clips]).view(2, 3, 4)
    torch.testing.assert_close(ours, theirs)
    weights = list(model.parameters())
    torch.testing.assert_close(*(torch.autograd.grad(logits.square().sum(), weights) for logits in (ours, theirs)))


def test_one_member_on_a_long_clip_takes_the_packed_product_and_agrees(monkeypatch):
    require(works("linear"), "torch has no oneDNN product here")
    for name in ("add_to", "derivative"):
        monkeypatch.setattr(
            PackedProduct, name, create_autospec(method := getattr(PackedProduct, name), side_effect=method)
        )
    model = build(Members([1]), Config(decoder="stochastic", streams=["a", "b"], embed=6, hidden=8), (7, 5), 4).eval()
    streams = [torch.randn(1, PACK_FROM_STEPS, 2, dim) for dim in (7, 5)]
    ours = model(Batch(streams, torch.full((1, 2), PACK_FROM_STEPS), torch.ones(1, 2, 2, dtype=torch.bool))).logits[0]
    theirs = torch.stack(
        [plain_forward(model, 0, [x[0, :, n] for x in streams], torch.zeros(99, 2))[0] for n in (0, 1)]
    )
    torch.testing.assert_close(ours, theirs)
    weights = [*model.cells.parameters(), *model.project.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(logits.square().sum(), weights) for logits in (ours, theirs)))
    assert PackedProduct.add_to.call_count == PACK_FROM_STEPS
    assert PackedProduct.derivative.call_count == PACK_FROM_STEPS - 1  # the first state is constant


def test_the_cell_is_torchs_lstm():
    cells, reference = Cells(Members([0]), 1, 3, 4), torch.nn.LSTM(3, 4)
    order = torch.arange(16).view(4, 4)[[0, 1, 3, 2]].flatten()  # torch has the candidate before the output gate
    ours = [cells.input_weight[0, 0].T, cells.state_weight[0, 0].T, cells.bias[0, 0, 0], torch.zeros(16)]
    reference.load_state_dict({name: tensor[order] for name, tensor in zip(reference.state_dict(), ours, strict=True)})
    x = torch.randn(6, 2, 3)
    torch.testing.assert_close(cells(x[None, None])[0, 0], reference(x)[0])


@pytest.mark.parametrize(
    ("name", "millions"), [("single", 0.81), ("separate", 2.44), ("combined", 5.54), ("stochastic", 2.39)]
)
def test_parameter_counts_at_the_papers_sizes(name, millions):
    dims = [2048] * (1 if name == "single" else 3)
    model = build(Members([0]), Config(decoder=name, streams=["s"] * len(dims)), dims, 101)
    assert round(model.count_parameters(projections=False) / 1e6, 2) == millions


@pytest.mark.parametrize(
    ("name", "settings"),
    [*((name, DECODERS[name].settings) for name in DECODERS if name != "single"),
     ("stochastic", {"test_gate": "sampled", "differences": True})],
)  # fmt: skip
def test_padding_missing_streams_and_neighbours_change_nothing(name, settings):
    model, batch = make(name, **settings)
    batch.present[0, 1, 2] = False
    expected = model.eval()(batch)
    noisy = [torch.where(batch.valid[..., None], x, 99.0) for x in batch.features]
    noisy[2][0, :, 1] = 99
    torch.testing.assert_close(model(replace(batch, features=noisy)).logits, expected.logits)
    alone = Batch([x[:, :, 1:2] for x in batch.features], LENGTHS[:, 1:2], batch.present[:, 1:2])
    torch.testing.assert_close(model(alone).logits, expected.logits[:, 1:2])
    if model.gates_streams:
        assert not expected.gate[0, :, 1, 2].any()


def test_gumbel_samples_follow_the_gate_and_hard_ones_pass_gradients():
    logits = torch.tensor([0.6, 0.3, 0.1]).log().requires_grad_()
    z = select(logits, gumbel(Members([0]).uniform(20_000, 3)), "hard", 1.0)
    assert set(z.unique().tolist()) == {0, 1}
    assert z[0].mean(0).tolist() == pytest.approx([0.6, 0.3, 0.1], abs=0.01)
    assert torch.autograd.grad(z[..., 0].mean(), logits)[0][0] > 0.1


@pytest.mark.parametrize("rows", [6, 50, 2500])
def test_ridge_in_chunks_equals_the_direct_solution(rows):
    x, y = torch.randn(rows, 10), torch.randn(rows, 3)
    padded = torch.cat([x, torch.ones(rows, 1)], 1)
    direct = torch.linalg.solve(padded.T @ padded + RIDGE * torch.eye(11), padded.T @ y)
    torch.testing.assert_close(
        ridge(zip(padded.split(4), y.split(4), strict=True), RIDGE), direct, atol=1e-4, rtol=1e-4
    )


def test_streams_are_aligned_by_time():
    def stream(*times_s):
        return Features(np.array(times_s, np.float16)[:, None], np.array(times_s, float), 6)

    aligned = align([stream(1, 4), stream(0, 1, 2, 3, 4, 5), None], max_steps=3)
    assert aligned.times_s.tolist() == [0.5, 2.5, 4.5]
    assert [None if v is None else v[:, 0].tolist() for v in aligned.values] == [[1, 1, 4], [0.5, 2.5, 4.5], None]
