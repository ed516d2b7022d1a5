from unittest.mock import patch

import pytest
import torch
from helpers import SMALL, toy_clips, write_store
from hypothesis import settings

from msf.decoders import train_decoder
from msf.pipeline import extract
from msf.pipeline.cluster import pool
from msf.pipeline.datasets.synthetic import render_dataset

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture(scope="session")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    render_dataset(folder, 8)
    return folder


@pytest.fixture(scope="session")
def store(videos, tmp_path_factory):
    path = tmp_path_factory.mktemp("store")
    extract(videos, path, device="cpu", **SMALL)
    return path


@pytest.fixture(scope="session")
def run(store, tmp_path_factory):
    return train_decoder(store, tmp_path_factory.mktemp("run"), device="cpu")


@pytest.fixture(scope="session")
def toy_store(tmp_path_factory):
    return write_store(tmp_path_factory.mktemp("toy"), toy_clips())


@pytest.fixture
def no_reports(monkeypatch):
    """For tests about training: drawing a report takes longer than all the rest."""
    monkeypatch.setattr("msf.decoders.commands.train.write_run_report", lambda *arguments: None)
    monkeypatch.setattr("msf.decoders.commands.ablate.write_run_report", lambda *arguments: None)
    monkeypatch.setattr("msf.decoders.commands.evaluate.write_run_report", lambda *arguments: None)
    monkeypatch.setattr("msf.decoders.commands.ablate.write_ablation_report", lambda *arguments: None)


@pytest.fixture(scope="session", autouse=True)
def in_process():
    """A cluster takes seconds to start. Commands in a subprocess start theirs, as do tests that ask for `workers`."""
    with patch.object(pool, "INLINE_TASKS", 1000):
        yield


@pytest.fixture
def workers(monkeypatch):
    monkeypatch.setattr(pool, "INLINE_TASKS", 1)
