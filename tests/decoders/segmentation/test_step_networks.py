import io

import numpy as np
import pytest
import torch
from toy_recordings import QUICK, random_bouts, toy_recordings, write_recordings

from msf.decoders.members import Members
from msf.decoders.segmentation import segmenter as chunking
from msf.decoders.segmentation.augmentation import Augmenter
from msf.decoders.segmentation.catalogue import DECODERS, build, configure
from msf.decoders.segmentation.centring import choose_reach
from msf.decoders.segmentation.config import StepConfig
from msf.decoders.segmentation.excerpts import name_classes, scored_excerpts
from msf.decoders.segmentation.inputs import Inputs, steps_of
from msf.decoders.segmentation.tape import Tape
from msf.decoders.segmentation.task import StepLabels
from msf.decoders.segmentation.training import fit_segmenter
from msf.pipeline import Store
from msf.pipeline.recordings.stored import stored_recordings

TASK = StepLabels(2, overlapping=False)


def excerpts_of(path):
    recordings = stored_recordings(Store(path), quiet=True)
    return scored_excerpts(recordings, name_classes(recordings, keep_case=False)[1])


def inputs_for(excerpts, **settings):
    store = excerpts[0].recording.store
    config = configure(store, None, [], QUICK | settings)
    inputs = Inputs(config, [store.recipes[name] for name in config.streams], [12, 12])
    inputs.fit(excerpts)
    return inputs


def fitted(excerpts, scratch, **settings):
    config = configure(excerpts[0].recording.store, None, [], QUICK | {"members": 1} | settings)
    nothing = [np.array([], int)]
    return fit_segmenter(config, TASK, excerpts, nothing, seed=0, device=torch.device("cpu"), scratch=scratch)[0]


@pytest.fixture(scope="module")
def excerpts(tmp_path_factory):
    return excerpts_of(toy_recordings(tmp_path_factory.mktemp("recordings"), files=4, duration_s=45.0))


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("name", DECODERS)
def test_only_a_causal_network_ignores_the_future(name, causal):
    widths = [8] if DECODERS[name].kind.one_stream else [8, 6]
    sizes = {"embed": 8, "hidden": 8, "layers": 2, "channels": 2, "shape": "square", "test_gate": "probabilities"}
    config = StepConfig(decoder=name, streams=("a", "b"), causal=causal, stride=2, substeps=4, stages=2, **sizes)
    network = build(Members([0, 1]), config, widths, TASK).eval()
    rows = torch.randn(24, 3, sum(widths) + 1, generator=torch.Generator().manual_seed(0))
    network.prepare([rows[:, 0]])
    changed = torch.cat([rows[:12], -rows[12:]])
    before, after = (network(each).stages[-1] for each in (rows, changed))
    assert before.shape == (2, 48, 3, 1, 3)
    assert not torch.allclose(before[:, 24:], after[:, 24:])
    assert torch.equal(before[:, :24], after[:, :24]) == (causal or name == "linear")


def test_causal_inputs_ignore_the_future(tmp_path):
    early = [("groom", 1.0, 4.0)]
    stores = [write_recordings(tmp_path / str(n), {"a": early + [("groom", 5.0, 8.0)] * n}, 8.0) for n in (0, 1)]
    (first,), (second,) = map(excerpts_of, stores)
    for causal in (True, False):
        inputs = inputs_for([first], causal=causal)
        rows = [inputs.read(excerpt, range(50), reach=20) for excerpt in (first, second)]
        assert torch.equal(*rows) == causal


def test_inputs_do_not_depend_on_how_they_are_read(excerpts):
    inputs = inputs_for(excerpts, components=5)
    whole = inputs.read(excerpts[0], range(-5, 460), reach=30)
    pieces = [inputs.read(excerpts[0], range(start, start + 31), reach=30) for start in range(-5, 460, 31)]
    assert whole.shape == (465, 11)
    assert torch.allclose(whole, torch.cat(pieces), atol=1e-4)
    assert whole[:, -1].nonzero()[:, 0].tolist() == list(range(5, 455))


def test_stretched_crops_keep_features_and_labels_in_step(excerpts):
    inputs = inputs_for(excerpts, stretch=2.0, batch_size=64)
    crops = Tape(io.BytesIO(), inputs, excerpts, TASK).crops(np.random.default_rng(0))
    motion, share = crops.rows[..., 12], crops.targets[..., 0, 1]  # the first class shows in that feature

    def likeness(shift):
        inside = crops.excerpts >= 0
        return np.corrcoef(motion.roll(shift, 0)[inside], share[inside])[0, 1]

    assert likeness(0) > max(0.95, likeness(1), likeness(-1))
    assert abs(likeness(1) - likeness(-1)) < 0.02


def test_mixup_leaks_no_held_out_label(tmp_path):
    bouts = {"a": random_bouts(20, 0, ["groom"]), "b": random_bouts(20, 1, ["rear"])}
    both = excerpts_of(write_recordings(tmp_path, bouts, 20.0))
    inputs, random = inputs_for(both, batch_size=32), np.random.default_rng(0)
    augment = Augmenter(inputs.config, inputs.widths, torch.eye(2), seed=0)
    batch = augment(Tape(io.BytesIO(), inputs, both, TASK).crops(random), random)
    assert (batch.targets[..., 0, 1:].sum((1, 2)) > 0).tolist() == [[True, False], [False, True]]


def test_chunks_give_the_bouts_of_the_whole(excerpts, tmp_path, monkeypatch):
    segmenter = fitted(excerpts, tmp_path)
    whole = segmenter.label(excerpts[0]).found
    monkeypatch.setattr(chunking, "CHUNK_STEPS", 37)
    chunked = segmenter.label(excerpts[0]).found
    assert whole.labels.tolist() == chunked.labels.tolist() == excerpts[0].truth.labels.tolist()
    assert np.allclose([whole.starts_s, whole.ends_s], [chunked.starts_s, chunked.ends_s], atol=0.01)
    assert len(list(segmenter.class_probabilities(excerpts[0]))) == len(steps_of(excerpts[0], 10))


def test_the_scene_is_subtracted_only_where_that_helps(tmp_path):
    scenes = excerpts_of(toy_recordings(tmp_path / "scenes", scene=5.0))
    lasting = {f"{n}.mp4": [(("sleep", "eat")[n % 2], 0.0, 25.0)] for n in range(12)}
    states = excerpts_of(write_recordings(tmp_path / "states", lasting, 25.0))
    assert fitted(scenes, tmp_path, epochs=1).inputs.reach > 0
    assert fitted(states, tmp_path, epochs=1).inputs.reach == 0


@pytest.mark.parametrize("seed", range(6))
def test_lasting_states_in_short_blocks_are_not_subtracted(tmp_path, seed):
    """The individuals' looks mislead the probe, but without them and the states nothing is left to learn from."""
    lasting = {f"{n}.mp4": [(("stand", "walk")[n % 2], 0.0, 10.0)] for n in range(8)}
    whole = excerpts_of(write_recordings(tmp_path, lasting, 10.0, scene=3.0, seed=seed))
    blocks = [excerpt.within(start_s, start_s + 1) for excerpt in whole for start_s in range(10)]
    assert choose_reach(inputs_for(blocks), blocks, TASK) == 0
