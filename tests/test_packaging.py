"""A wheel holds every package, and the benchmark scripts' imports exist."""

import ast
import importlib
import tomllib

import pytest
from helpers import ROOT


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {file.parent for stage in ("pipeline", "decoders") for file in (ROOT / stage).rglob("*.py")}
    assert set(listed) == {"msf", *(".".join(("msf", *folder.relative_to(ROOT).parts)) for folder in folders)}


@pytest.mark.parametrize("script", sorted((ROOT / "benchmarks").rglob("*.py")), ids=lambda path: path.stem)
def test_what_a_benchmark_imports_exists(script):
    imports = [node for node in ast.walk(ast.parse(script.read_text())) if isinstance(node, ast.ImportFrom)]
    wanted = [(node.module, alias.name) for node in imports if node.module.startswith("msf") for alias in node.names]
    assert [name for module, name in wanted if not hasattr(importlib.import_module(module), name)] == []
