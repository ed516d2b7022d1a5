"""Labels, groups and splits outlast whatever happens to the files, and training never uses outdated ones."""

import itertools
import os
import random
import shlex
import shutil

import numpy as np
import pytest
from helpers import SMALL, msf, msf_here
from tables import write

from msf.decoders import train_decoder
from msf.pipeline import MsfError, Store, extract, inspect, remove_source
from msf.pipeline.datasets.background import with_background
from msf.pipeline.datasets.sources import list_source
from msf.pipeline.recipes import Recipe
from msf.pipeline.recordings.listed import listed_recordings
from msf.pipeline.store.changes import refuse_outdated
from msf.pipeline.store.registration import register_source
from msf.pipeline.store.writer import StoreWriter
from msf.pipeline.system.hashing import digest_bytes


def register(source, store, owns=lambda file: True, *, recordings=False, **options):
    """All of `extract` but the features."""
    listed = source if hasattr(source, "clips") else list_source(source, **options)
    with StoreWriter(store, [Recipe("rgb", "frames")], {}, overwrite=False) as writer:
        register_source(listed, ["rgb"], writer, owns, recordings=recordings)


def values(store):
    return {clip.id: (*clip.clip.labels, clip.clip.group, clip.clip.split) for clip in Store(store).clips}


def is_outdated(store, **options):
    try:
        refuse_outdated(Store(store), **options)
    except MsfError:
        return True
    return False


class Dataset:
    """A folder on disk. Its files have one size, and the same names as those of every other."""

    def __init__(self, folder, contents, has_manifest):
        self.folder, self.has_manifest = folder, has_manifest
        self.names = {content: f"{n}.wav" for n, content in enumerate(contents)}
        self.rows = {
            content: {"label": "ab"[n % 2], "split": ("train", "test")[n % 3 == 0]}
            for n, content in enumerate(contents)
        }
        for n, row in enumerate(self.rows.values() if has_manifest else ()):
            row["group"] = f"g{n % 3}"
        write(folder, {self.file(content): content for content in contents})
        self.save()
        self.extracted = {}

    def file(self, content):
        row = self.rows[content]
        return self.names[content] if self.has_manifest else f"{row['split']}/{row['label']}/{self.names[content]}"

    def save(self):
        lines = [
            f"{self.file(content)},{row['label']},{row['split']},{row.get('group')}"
            for content, row in self.rows.items()
        ]
        if self.has_manifest:
            write(self.folder, {"manifest.csv": "\n".join(["path,label,split,group", *lines])})

    def change(self, content, name=None, **row):
        old = self.folder / self.file(content)
        self.names[content] = name or self.names[content]
        self.rows[content] = self.rows[content] | row
        os.renames(old, self.folder / self.file(content))
        self.save()


@pytest.mark.parametrize("seed", range(40))
def test_any_sequence_of_changes_gives_what_a_simple_model_does(tmp_path, seed):
    """The model: each column of a clip has the value that was changed last, and a deleted clip is gone."""
    choose, numbers = random.Random(seed), (f"{n:04}" for n in itertools.count())
    store, datasets, model, corrections = tmp_path / "store", [], {}, []

    def run_extract(data):
        register(data.folder, store)
        for content in data.extracted.keys() - data.rows.keys():
            del model[content]
        for content, row in data.rows.items():
            changed = row.items() - data.extracted.get(content, {}).items()
            model[content] = model.get(content, {}) | dict(changed)
        data.extracted = dict(data.rows)

    for step in range(25):
        action = (
            choose.choice(
                ["extract", "extract", "move", "copy", "rename", "relabel", "correct", "delete", "forget", "add"]
            )
            if step
            else "add"
        )
        if action == "add":
            contents = [next(numbers) for _ in range(9)]
            datasets.append(Dataset(tmp_path / f"data{next(numbers)}", contents, choose.random() < 0.5))
            run_extract(datasets[-1])
        data = choose.choice(datasets)
        content = choose.choice(sorted(data.rows))
        if action == "extract":
            run_extract(data)
        elif action in ("move", "copy"):  # a move to another drive gives new inodes and times
            old, data.folder = data.folder, tmp_path / f"data{next(numbers)}"
            old.rename(data.folder) if action == "move" else (shutil.copytree(old, data.folder), shutil.rmtree(old))
        elif action == "rename":
            data.change(content, name=f"r{next(numbers)}.wav")
        elif action == "relabel":
            data.change(content, label=choose.choice("abc"))
        elif action == "delete" and len(data.rows) > 6:
            (data.folder / data.file(content)).unlink()
            del data.rows[content]
            data.save()
        elif action == "correct":
            run_extract(data)
            column, value = choose.choice(["label", "group"]), f"fixed{step}"
            chosen = choose.sample(sorted(data.rows), choose.choice([1, len(data.rows)]))
            lines = [f"path,{column}", *(f"{data.folder / data.file(each)},{value}" for each in chosen)]
            corrections.append(write(tmp_path, {f"fix{step}.csv": "\n".join(lines)}))
            register(corrections[-1], store)
            model |= {each: model[each] | {column: value} for each in chosen}
        elif action == "forget" and corrections:
            corrections.pop().unlink()

        found = [(clip.fingerprint, clip.clip.labels, clip.clip.group, clip.clip.split) for clip in Store(store).clips]
        expected = [(digest_bytes(c.encode()), (r["label"],), r.get("group"), r["split"]) for c, r in model.items()]
        assert sorted(found) == sorted(expected), (step, action)
        places = {listing.source.location for listing in Store(store).listings}
        assert is_outdated(store) == any(each.folder in places and each.rows != each.extracted for each in datasets)


def test_an_absent_source_is_dropped_only_when_told_to(tmp_path):
    store = tmp_path / "store"
    write(tmp_path, {"card/owl/1.wav": "aa", "card/bat/2.wav": "bb", "new/fox/1.wav": "cc", "new/elk/2.wav": "dd"})
    register(tmp_path / "card", store)
    (tmp_path / "card").rename(tmp_path / "unlabelled")
    register(tmp_path / "new", store)
    for path in list(tmp_path.glob("unlabelled/*/*")):
        path.rename(tmp_path / "unlabelled" / path.name)
    register(tmp_path / "unlabelled", store)
    assert {clip.clip.labels[0] for clip in Store(store).clips} == {"owl", "bat", "fox", "elk"}
    assert f"{tmp_path}/card (2 files, 2 rows with labels; " in inspect(store).describe()
    assert [table.absent for table in inspect(store).source_tables] == [True, False, False]
    assert "Removed 2 rows" in msf("remove-source", store, "card", cwd=tmp_path).stdout
    assert {label for clip in Store(store).clips for label in clip.clip.labels} == {"fox", "elk"}
    with pytest.raises(MsfError, match=r"is not a source of .* whose sources are: .*new"):
        remove_source(store, tmp_path / "card")


def test_labels_are_kept_when_other_files_take_a_sources_place(tmp_path, capsys):
    register(write(tmp_path, {"card/owl/1.wav": "aa"}).parents[1], tmp_path / "store")
    register(write(tmp_path, {"card/owl/1.wav": "bb"}).parents[1], tmp_path / "store")
    assert "or changed: 1 file (owl/1.wav)" in capsys.readouterr().err
    (copy,) = tmp_path.glob("store/sources/replaced/*.json")
    assert '["owl"]' in copy.read_text() and len(Store(tmp_path / "store").clips) == 1


def test_the_jobs_of_an_array_know_a_moved_source(tmp_path):
    write(tmp_path, {f"old/a/{n}.wav": str(n) for n in range(6)})
    register(tmp_path / "old", tmp_path / "store")
    shutil.copytree(tmp_path / "old", tmp_path / "new")
    shutil.rmtree(tmp_path / "old")
    register(tmp_path / "new", tmp_path / "store", lambda file: file == "a/0.wav")
    assert inspect(tmp_path / "store").sources == [str(tmp_path / "new")]


def test_copies_of_one_file_keep_their_labels(tmp_path):
    write(
        tmp_path,
        {
            "data/a/1.wav": "same",
            "data/b/1.wav": "same",
            "m.csv": "path,label,group\ndata/a/1.wav,a,g\ndata/b/1.wav,b,h",
        },
    )
    for source in ("data", "m.csv"):
        register(tmp_path / source, tmp_path / "store")
    assert values(tmp_path / "store") == {"a/1.wav": ("a", "g", None), "b/1.wav": ("b", "h", None)}


def test_folders_of_features_are_told_apart_by_content(tmp_path):
    for number, name in enumerate(["one/a/1", "one/a/2", "one/b/3", "two/a/1", "two/a/2", "two/b/4"]):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(tmp_path / f"{name}.npy", np.full((2, 3), number))
    store = tmp_path / "store"
    assert [extract(tmp_path / name, store).computed for name in ("one", "two")] == [3, 3]
    assert not is_outdated(store)
    (tmp_path / "one/a/1.npy").rename(tmp_path / "one/b/1.npy")
    assert is_outdated(store)
    assert extract((tmp_path / "one").rename(tmp_path / "moved"), store).computed == 0
    opened = Store(store)
    assert {opened.index("features").read(clip.key).values[0, 0]: clip.clip.labels[0] for clip in opened.clips} == dict(
        enumerate("babaab")
    )
    with pytest.raises(MsfError, match='"a/2" could be the features of'):
        extract(shutil.copytree(tmp_path / "moved", tmp_path / "more"), store, streams="second")


def test_only_content_makes_labels_outdated(tmp_path, capsys):
    store, data = tmp_path / "store", tmp_path / "data"
    write(data, {"a/1.wav": "11", "a/2.wav": "22", "b/1.wav": "33"})
    register(data, store)
    write(data, {"a/notes.txt": "", "a/1.wav": "11"})
    (data / "a/2.wav").rename(data / "a/renamed.wav")
    assert not is_outdated(store) and not capsys.readouterr().err
    write(data, {"b/new.wav": "44"})
    assert not is_outdated(store) and "the store lacks 1 clip" in capsys.readouterr().err
    write(data, {"a/1.wav": "33", "b/1.wav": "11"})
    assert is_outdated(store)
    moved = tmp_path.rename(tmp_path.with_name(f"{tmp_path.name}-moved"))
    assert is_outdated(moved / "store")
    shutil.rmtree(moved / "data")
    assert not is_outdated(moved / "store")


def test_a_table_is_compared_as_it_was_read(tmp_path):
    store = tmp_path / "store"
    text = "Datei,label,start,end\n1.wav,owl,2,3\n1.wav,bat,5,6"
    table = write(tmp_path, {"media/1.wav": "1", "lists/m.csv": text})
    source = list_source(table, root=tmp_path / "media", columns={"path": "Datei"})
    register(with_background(source, "quiet", {"1.wav": [(3, 5)]}), store)
    register(source, store, recordings=True)
    shutil.rmtree(tmp_path / "media")
    table.write_text(text.replace(",", ";") + "\n\n")
    assert not is_outdated(store) and not is_outdated(store, recordings=True)
    table.write_text(text + "\n1.wav,owl,7,8")
    assert not is_outdated(store) and is_outdated(store, recordings=True)  # there, that time was background
    table.write_text(text.replace("bat", "owl"))
    with pytest.raises(MsfError, match=r"--root \S+media --background quiet .*--column path=Datei"):
        refuse_outdated(Store(store))


def test_training_stops_with_the_command_that_updates_the_store(few, tmp_path):
    extract(few, tmp_path / "store", views="mirror", **SMALL)
    (few / "disc_up/disc_up_00.mp4").rename(few / "disc_left/moved.mp4")
    with pytest.raises(MsfError, match=r"other labels, groups or splits for 1 clip \(disc_left/moved\.mp4\)") as raised:
        train_decoder(tmp_path / "store", tmp_path / "run")
    assert "(0 new" in msf_here(*shlex.split(str(raised.value).splitlines()[-1])[1:]).stdout
    assert not is_outdated(tmp_path / "store")


def test_taking_a_row_off_a_recording_is_its_newest_change(tmp_path):
    def labels_after(name, *bouts):
        lines = ["path,label,start,end", *(f"1.wav,{label},{at},{at + 1}" for label, at in bouts)]
        register(write(tmp_path, {name: "\n".join(lines)}), tmp_path / "store", recordings=True)
        (recording,) = listed_recordings(Store(tmp_path / "store"))
        return [row.labels[0] for row in recording.rows]

    write(tmp_path, {"1.wav": "1"})
    assert labels_after("first.csv", ("owl", 1), ("bat", 3)) == ["owl", "bat"]
    assert labels_after("fixed.csv", ("fox", 1)) == ["fox"]
    assert labels_after("first.csv", ("owl", 1), ("bat", 3)) == ["fox"]
    assert labels_after("first.csv", ("owl", 1)) == ["owl"]
