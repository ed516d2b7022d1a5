"""Whom a table's row is about: a region, by x, y, w and h, or a track, by a file of tracks and an id in it."""

import math
from pathlib import Path

from msf.pipeline.datasets.boxes.tracks import read_tracks
from msf.pipeline.datasets.columns import REGION_ROLES, Columns, Row
from msf.pipeline.datasets.finder import existing_path
from msf.pipeline.datasets.label_file import LabelFile
from msf.pipeline.datasets.times import BLANKS
from msf.pipeline.media.region import Region
from msf.pipeline.media.segment import Individual
from msf.pipeline.media.track import Track
from msf.pipeline.system.errors import preview
from msf.pipeline.system.kinds import kind_of
from msf.pipeline.system.spreadsheets import number_in

LEAST_REGION_PX = 2  # anything smaller was given as a share of the picture


class IndividualReader:
    """Faults go to the file's problems."""

    def __init__(self, file: LabelFile, columns: Columns) -> None:
        self.file, self.columns = file, columns
        self._tracks: dict[tuple[str, str], dict[str, Track]] = {}  # by the file's name and the video
        self._by_id: dict[tuple[str, str], Track] = {}  # by the video and the id

    def individuals(self, place: str, row: Row, media: str) -> list[Individual | None]:
        """None is the whole picture. A file of tracks without an id stands for all its tracks."""
        box, (name, track_id) = self._cells(row, *REGION_ROLES), self._cells(row, "tracks", "track")
        if not (any(box) or name or track_id):
            return [None]
        if kind_of(media) in ("sound", "features"):
            return self._fault(place, f"{Path(media).name} has no picture, so it takes no region or track")
        if any(box) and (name or track_id):
            return self._fault(place, "both a region (x, y, w, h) and a track; give one of them")
        return self._region(place, box) if any(box) else self._named_tracks(place, name, track_id, media)

    def _cells(self, row: Row, *roles: str) -> list[str]:
        return [cell if cell.lower() not in BLANKS else "" for cell in (self.columns.cell(row, role) for role in roles)]

    def _region(self, place: str, cells: list[str]) -> list[Individual | None]:
        x, y, w, h = numbers = [number_in(cell) for cell in cells]
        given = f"the region {','.join(cells)} (X,Y,W,H)"
        if not all(map(math.isfinite, numbers)) or min(w, h) < LEAST_REGION_PX:
            return self._fault(place, f"{given} must be four numbers of pixels, such as 100,50,640,480")
        if min(round(x), round(y)) < 0:
            return self._fault(place, f"{given} reaches outside the picture, which starts at 0,0")
        return [Region(round(x), round(y), round(x + w) - round(x), round(y + h) - round(y))]

    def _named_tracks(self, place: str, name: str, track_id: str, media: str) -> list[Individual | None]:
        if not name:
            return self._fault(place, f"track {track_id} has no file in the tracks column")
        if (name, media) not in self._tracks:
            if not (path := existing_path(self.file.base, name) or existing_path(self.file.path.parent, name)):
                return self._fault(place, f'no file of tracks "{name}" (paths are relative to the manifest)')
            self._tracks[name, media] = read_tracks(Path(path), media, self.file.options.folder_fps)
        tracks, track_id = self._tracks[name, media], " ".join(track_id.split())
        if track_id not in tracks and (number := number_in(track_id)) % 1 == 0:  # a spreadsheet's 7.0
            track_id = str(int(number))
        if track_id and track_id not in tracks:
            return self._fault(place, f"{name} has no track {track_id}, only {preview(tracks, limit=10)}")
        chosen = [tracks[track_id]] if track_id else list(tracks.values())
        for track in chosen:
            if (first := self._by_id.setdefault((media, track.id), track)) != track:
                return self._fault(place, f"{name} and {first.file} both have a track {track.id} of this video")
        return list(chosen)

    def _fault(self, place: str, text: str) -> list[Individual | None]:
        self.file.problems.append(f"{place}: {text}")
        return []
