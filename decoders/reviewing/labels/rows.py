"""What the rows of clips and of recordings have in common."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from msf.decoders.reviewing.labels.marks import Edit, Mark
from msf.decoders.reviewing.labels.table import EditableTable, Row
from msf.pipeline.datasets.clips import Clip
from msf.pipeline.store.clip import StoredClip

Found = Mapping[str, Sequence[tuple[Row, Clip]]]  # the table's rows for each item that it lists


class Rows:
    """A table's rows for the items of a store, and the marks that they hold."""

    def __init__(self, items: Mapping[str, StoredClip], table: EditableTable, found: Found) -> None:
        self.items, self.table = items, table
        self.marks: dict[str, tuple[Mark, ...]] = {}
        self._rows = defaultdict(dict, {item: dict(rows) for item, rows in found.items()})  # what each row says
        self._paths = {item: clip.file for item, rows in found.items() for _, clip in rows}  # the media may have moved
        # A column that has values overrides the store's, so a new row must not leave it empty.
        self._given = [
            name
            for name in ("group", "fold")
            if name in table and (not table.clips or any(getattr(clip, name) for _, clip in table.clips))
        ]
        self._gives_splits = any(clip.split for _, clip in table.clips)
        self._splits = {item: clip.split for item, rows in found.items() for _, clip in rows if clip.split}

    def apply(self, edit: Edit) -> None:
        raise NotImplementedError

    def stated_split(self, item: str) -> str:
        return self._splits.get(item) or ""

    def split_of(self, item: str) -> str:
        is_overridden = self._gives_splits and self._rows.get(item)
        return (self._splits.get(item) if is_overridden else self.items[item].clip.split) or ""

    def set_split(self, item: str, split: str) -> None:
        if split and not self._gives_splits:
            self._gives_splits = True
            for other in self._rows:  # the column now overrides the store's splits, so it must have those too
                self.set_split(other, self.items[other].clip.split or "")
        if split and split != self._splits.get(item):
            self._splits[item] = split
            for row in self._rows[item]:
                self.table.set(row, {"split": split})

    def _new_row(self, item: str, like: Row | None = None) -> Row:
        """It agrees with the item's other rows on the path, the group, the fold and the split."""
        known = self._rows[item].values() or [self.items[item].clip]
        shared: dict[str, Any] = {
            name: next(filter(None, (getattr(clip, name) for clip in known)), None) for name in self._given
        }
        cells = {} if like else self.table.cells_for(self.items[item], self._paths.get(item)) | shared
        if self._gives_splits and not self._rows[item] and (split := self.items[item].clip.split):
            self._splits.setdefault(item, split)
        row = self.table.append(cells | {"split": self._splits.get(item)}, like=like)
        self._rows[item][row] = replace(self.items[item].clip, labels=(), **shared)
        return row

    def _delete(self, item: str, row: Row) -> None:
        del self._rows[item][row], self.table.rows[row]
        if not self._rows[item]:
            self._splits.pop(item, None)
