"""Three generated scenes, and a store of their crops."""

import pytest
from scenes import LIGHT, detected, walkers, write_sequence

from msf.pipeline import extract_sequences


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    for seed in range(3):
        truth = walkers(35, people=6, seed=seed)
        write_sequence(folder / f"scene{seed}", truth, detected(truth, seed=seed), seed=seed)
    return folder


@pytest.fixture(scope="session")
def crops(scenes, tmp_path_factory):
    extract_sequences(scenes, path := tmp_path_factory.mktemp("crops"), **LIGHT)
    return path
