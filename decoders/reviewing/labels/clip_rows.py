"""The labels of clips, and the rows that hold them."""

from collections.abc import Mapping

from msf.decoders.reviewing.labels.marks import Edit, Mark
from msf.decoders.reviewing.labels.rows import Found, Rows
from msf.decoders.reviewing.labels.table import EditableTable, Row
from msf.pipeline.store.clip import StoredClip


class ClipRows(Rows):
    """A clip has one mark, or none."""

    def __init__(self, items: Mapping[str, StoredClip], table: EditableTable, found: Found) -> None:
        super().__init__(items, table, found)
        self._appended: set[Row] = set()
        for item, rows in found.items():
            if labels := tuple(dict.fromkeys(label for _, clip in rows for label in clip.labels)):
                self.marks[item] = (Mark(item, labels, split=self.split_of(item)),)

    def apply(self, edit: Edit) -> None:
        added = {mark.item: mark for mark in edit.add}
        for item in edit.items:
            if mark := added.get(item):
                self._label(mark)
            else:
                self._clear(item)

    def _label(self, mark: Mark) -> None:
        item = mark.item
        if not self._rows[item]:
            self._appended.add(self._new_row(item))
        if item not in self.marks or self.marks[item][0].labels != mark.labels:
            for row in self._rows[item]:
                self.table.set(row, {"label": ";".join(mark.labels)})
        if mark.split != self.split_of(item):
            self.set_split(item, mark.split)
        self.marks[item] = (mark,)

    def _clear(self, item: str) -> None:
        """A row that was there before stays, for its other columns."""
        self.marks.pop(item, None)
        for row in list(self._rows[item]):
            if row in self._appended:
                self._delete(item, row)
            else:
                self.table.set(row, {"label": None})
