from dataclasses import dataclass

import numpy as np
import pytest
from helpers import write_store

from msf.pipeline.datasets.clips import Clip

DIM = 12
AXES = {"groom": 0, "rear": 1, "walk": 2}


@dataclass(frozen=True)
class ToyTower:
    """Each word of `AXES` is one feature."""

    dim: int = DIM

    def embed(self, texts):
        return np.array(
            [[any(word in text for word in AXES if AXES[word] == at) for at in range(DIM)] for text in texts], "f4"
        )


@pytest.fixture
def words(monkeypatch):
    """The rgb stream of generated stores knows words."""
    monkeypatch.setattr(
        "msf.decoders.labelling.words.text_tower", lambda recipe: ToyTower() if recipe.name == "rgb" else None
    )


@pytest.fixture(scope="session")
def make_store(tmp_path_factory):
    def make(groups=(20, 20, 20), *, clips=3, signal=1.5, scene=0.7, seed=0, labelled=False):
        """A clip's folder is its class, which shows in the feature of its word and in the motion."""
        random, listed = np.random.default_rng(seed), []
        for (label, axis), number in zip(AXES.items(), groups, strict=True):
            for group in range(number):
                centre = signal * np.eye(DIM)[[axis, axis + 5]] + scene * random.standard_normal((2, DIM))
                for clip in range(clips):
                    values = centre + 0.3 * random.standard_normal((4, 2, DIM))
                    row = Clip(
                        f"{label}/{group}-{clip}.mp4", labels=(label,) * labelled, group=f"{label}{group}-{seed}"
                    )
                    listed.append((row, {"rgb": values[:, 0], "motion": values[:, 1]}))
        return write_store(tmp_path_factory.mktemp("store"), listed, source=f"s{seed}")

    return make


@pytest.fixture(scope="session")
def unlabelled(make_store):
    return make_store()
