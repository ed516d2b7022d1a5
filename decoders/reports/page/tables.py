"""A table of text, and its Markdown and LaTeX forms. Users' text stays text in both."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

NUMERIC = re.compile(r"([-+−]?[\d.,]+[\d\s.,%±()\[\]toMk+−-]*|–)?")  # noqa: RUF001
COLUMN_CHARACTERS, NARROWEST_CHARACTERS = 46, 10  # of a two-column paper at 10 points
LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "±": r"$\pm$", "\n": " "},
}


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    marked: int | None = None  # the row to set in bold
    printed: int | None = None  # how many of the columns go into LaTeX; all by default

    @property
    def numeric(self) -> list[bool]:
        """Which columns are set flush right."""
        return [bool(at) and all(NUMERIC.fullmatch(row[at]) for row in self.rows) for at in range(len(self.columns))]

    def markdown(self) -> str:
        def line(cells: Sequence[str]) -> str:
            return (
                "| "
                + " | ".join(re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(cell.split())) for cell in cells)
                + " |\n"
            )

        rule = "|" + "".join("--:|" if numeric else "---|" for numeric in self.numeric) + "\n"
        return line(self.columns) + rule + "".join(map(line, self.rows))

    def latex(self) -> str:
        """A tabular that needs the booktabs package. Its first column wraps if a paper's column would overflow."""
        columns, *rows = (row[: self.printed] for row in (self.columns, *self.rows))

        def line(cells: Sequence[str], *, bold: bool = False) -> str:
            texts = [re.sub(r"(?<![^ (])-(?=\d)", "$-$", cell.translate(str.maketrans(LATEX))) for cell in cells]
            return " & ".join(f"\\textbf{{{text}}}" if bold and text else text for text in texts) + " \\\\\n"

        layout = ["r" if numeric else "l" for numeric in self.numeric[: self.printed]]
        widths = [max(map(len, column)) + 2 for column in zip(columns, *rows, strict=True)]
        if sum(widths) > COLUMN_CHARACTERS > sum(widths[1:]) + NARROWEST_CHARACTERS:
            layout[0] = f"p{{{(COLUMN_CHARACTERS - sum(widths[1:]) - 2) / COLUMN_CHARACTERS:.2f}\\linewidth}}"
        body = "".join(line(row, bold=number == self.marked) for number, row in enumerate(rows))
        head = f"\\begin{{tabular}}{{{''.join(layout)}}}\n\\toprule\n{line(columns)}"
        return f"{head}\\midrule\n{body}\\bottomrule\n\\end{{tabular}}\n"


def percent(share: float | None) -> str:
    return "–" if share is None else f"{100 * share:.1f}"  # noqa: RUF001


def millions(parameters: int) -> str:
    return f"{parameters / 1e6:.2f}M" if parameters >= 10_000 else f"{parameters / 1e3:.1f}k"
