"""The tables around labelling: classes with their descriptions, and lists of clips or stretches."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from msf.decoders.labelling.words import Descriptions, plain_words
from msf.pipeline.datasets.label_file import TABLE_SUFFIXES
from msf.pipeline.datasets.labels import plain_spelling
from msf.pipeline.datasets.notes import refuse_problems
from msf.pipeline.media.segment import Segment
from msf.pipeline.store.clip import StoredClip
from msf.pipeline.store.store import Store
from msf.pipeline.system.errors import MsfError, UsageError
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.outputs import Inputs, refuse_to_replace
from msf.pipeline.system.spreadsheets import read_sheets, read_table

ALIASES = {
    **dict.fromkeys(("labels", "class", "classes", "class_name", "name", "category", "behavior", "behaviour"), "label"),
    **dict.fromkeys(("texts", "description", "descriptions", "prompt", "prompts", "words", "caption"), "text"),
}
MOST_TEXTS = 10_000


def read_descriptions(given: PathLike | Mapping[str, str | Sequence[str]]) -> dict[str, list[str]]:
    """Each class's texts, from a table with the columns label and text. Without text, its name stands in."""
    if isinstance(given, Mapping):
        rows = [
            (label, text) for label, texts in given.items() for text in ([texts] if isinstance(texts, str) else texts)
        ]
    else:
        rows = _described_in(Path(given))
    if not 0 < len(rows) <= MOST_TEXTS:
        raise MsfError(f"--describe gives {len(rows):,} descriptions, but takes from 1 to {MOST_TEXTS:,}.")
    names: dict[str, str] = {}
    descriptions: dict[str, list[str]] = {}
    for label, text in rows:
        name = names.setdefault(plain_spelling(label), label)
        descriptions.setdefault(name, []).append(text if plain_words(text) else label)
    alike = {frozenset(map(plain_words, texts)): name for name, texts in descriptions.items()}
    for name, texts in descriptions.items():
        if (other := alike[frozenset(map(plain_words, texts))]) != name:
            raise MsfError(f'"{name}" and "{other}" have the same description, so words cannot tell them apart.')
    return descriptions


def _described_in(path: Path) -> list[tuple[str, str]]:
    if not path.is_file():
        raise MsfError(f"no file {path}; --describe takes a table with the columns label and text.")
    sheet = read_table(path, key_columns=["label"], aliases=ALIASES)
    if "text" not in sheet.columns and (
        others := [h for h, c in zip(sheet.headers, sheet.columns, strict=True) if c not in ("", "label")]
    ):
        raise MsfError(f'{path} has no "text" column for the descriptions. Is it "{others[0]}"?')
    problems = [f"{sheet.place(number)}: the label is empty" for number, row in sheet.rows if not row.get("label")]
    problems += [
        f'{sheet.place(number)}: "{label}" is no word, and has no text'
        for number, row in sheet.rows
        if (label := row.get("label")) and not any(map(str.isalpha, row.get("text") or label))
    ]
    refuse_problems(path, [*sheet.problems, *problems])
    return [(row["label"], row.get("text", "")) for _, row in sheet.rows]


def spelt_like(descriptions: Descriptions, classes: Collection[str]) -> dict[str, Sequence[str]]:
    """A described class takes the spelling of the labelled one that differs only by case, spaces or underscores."""
    spellings = {plain_words(name).replace(" ", ""): name for name in classes}
    return {
        name if name in classes else spellings.get(plain_words(name).replace(" ", ""), name): texts
        for name, texts in descriptions.items()
    }


def has_no_rows(manifest: PathLike) -> bool:
    """Whether it is a table with at most a header, as a file of labels is at the start."""
    path = Path(manifest)
    if not path.is_file() or path.suffix.lower() not in TABLE_SUFFIXES:
        return False
    return all(
        "path" in sheet.columns and not sheet.rows for sheet in read_sheets(path, lambda names: "path" in names, {})
    )


def guard_table(outputs: Sequence[Path], store: Store, inputs: Inputs, *, overwrite: bool) -> None:
    """No output may be an input, or a table that the store was extracted from."""
    inputs = [*inputs, *(listing.source.table for listing in store.listings)]
    for path in outputs:
        if path.is_dir() or path.suffix.lower() not in ("", ".csv", ".txt"):
            raise UsageError(f"{path} cannot take the table; name a CSV file.")
        refuse_to_replace(path, overwrite=overwrite, inputs=inputs)


def row_of(clip: StoredClip, segment: Segment | None = None) -> dict[str, Any]:
    """The cells that name a clip, or a `segment` of a recording. `path` is as in `predict`'s output."""
    return {"path": clip.id.removesuffix(clip.clip.segment.suffix), **(segment or clip.clip.segment).columns()}
