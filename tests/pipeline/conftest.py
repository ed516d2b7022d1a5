import shutil

import pytest


@pytest.fixture
def few(videos, tmp_path):
    for label in ("disc_left", "disc_up"):
        (tmp_path / "data" / label).mkdir(parents=True)
        for path in sorted((videos / label).iterdir())[:2]:
            shutil.copy(path, tmp_path / "data" / label)
    return tmp_path / "data"
