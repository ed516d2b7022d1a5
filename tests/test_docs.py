"""The manual's commands parse, its Python runs, and its links lead somewhere."""

import re
import shlex

import click
import pytest
from helpers import ROOT

from msf.cli import msf

PAGES = [ROOT / "README.md", ROOT / "data/README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_commands_and_links(page):
    text = page.read_text()
    for line in re.findall(r"^(?:    )?msf ([^\[\n]*)$", text, re.MULTILINE):
        command, words = msf, shlex.split(line, comments=True)
        while isinstance(command, click.Group):
            command = command.commands[words.pop(0)]
        assert command.make_context(line, words).params
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], anchor


def test_the_example_of_a_shaped_model_runs(capsys):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/sound.md").read_text(), re.DOTALL)
    exec(code, {})
    assert capsys.readouterr().out == "torch.Size([4, 64, 32, 32])\n"
