"""What the user should know about how a source was read."""

from collections import defaultdict
from pathlib import Path

from msf.pipeline.system.errors import MsfError, preview
from msf.pipeline.system.log import count, log

MAX_PROBLEMS_SHOWN = 200


class Notes:
    """Collects lines, so that a folder of a thousand annotation files says each thing once."""

    def __init__(self) -> None:
        self._lines: dict[str, bool] = {}  # whether each is a warning
        self._counted: defaultdict[tuple[str, str, bool], list[str]] = defaultdict(list)

    def say(self, line: str, *, warn: bool = False) -> None:
        self._lines[line] = warn

    def count(self, template: str, noun: str, example: str = "", *, warn: bool = False) -> None:
        """Count one more case. In the line, "{}" becomes the number of cases and the noun; examples follow it."""
        self._counted[template, noun, warn].append(example)

    def include(self, other: Notes) -> None:
        self._lines |= other._lines
        for key, cases in other._counted.items():
            self._counted[key] += cases

    def log(self) -> None:
        for (template, noun, warn), cases in self._counted.items():
            examples = preview(filter(None, dict.fromkeys(cases)), limit=3)
            self.say(
                template.replace("{}", count(len(cases), noun), 1) + (f": {examples}." if examples else "."), warn=warn
            )
        for line, warn in self._lines.items():
            (log.warning if warn else log.info)(line)


def refuse_problems(path: Path, problems: list[str]) -> None:
    lines = [f"{path}, {problem}." for problem in problems[:MAX_PROBLEMS_SHOWN]]
    if len(problems) > len(lines):
        lines.append(f"... and {len(problems) - len(lines):,} more.")
    if lines:
        raise MsfError("\n".join(lines))
