import re
import shutil
from html.parser import HTMLParser

from helpers import msf, read_csv, toy_clips, write_store

from msf.decoders import ablate, evaluate, train_decoder
from msf.decoders.reports.page.document import Page, Section
from msf.decoders.reports.page.tables import Table

NASTY = ("<script>alert(1)</script>", "=1+1", "a_b%", "_$x^{$")


class Tags(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.names, self.links, self.text = set(), [], ""
        self.feed(path.read_text())

    def handle_starttag(self, name, attributes):
        self.names.add(name)
        self.links += [value for key, value in attributes if key.endswith(("src", "href"))]

    def handle_data(self, data):
        self.text += data


def test_a_report_is_self_contained_and_shows_clips(run):
    page = Tags(run.path / "report.html")
    assert {"svg", "img", "table"} <= page.names
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert "The gate over time" in page.text
    assert (run.path / "figures" / "confusion.pdf").read_bytes().startswith(b"%PDF")


def test_without_the_videos_a_report_omits_the_pictures(run, store, videos, tmp_path):
    copy = shutil.copytree(store, tmp_path / "deep" / "store")
    (listing,) = copy.glob("sources/*.json")
    listing.write_text(listing.read_text().replace(videos.name, "gone"))
    evaluate(run, copy, tmp_path / "lost")
    evaluate(run, copy, tmp_path / "found", source=videos)
    assert "--source" in Tags(tmp_path / "lost" / "report.html").text
    assert ["img" in Tags(tmp_path / name / "report.html").names for name in ("lost", "found")] == [False, True]


def test_labels_stay_text(tmp_path):
    ablate(write_store(tmp_path / "store", toy_clips(classes=NASTY)), tmp_path / "out", decoder="linear", folds=2)
    page = Tags(tmp_path / "out" / "report.html")
    assert "script" not in page.names
    assert all(label in page.text for label in NASTY)
    latex = (tmp_path / "out" / "tables" / "classes.tex").read_text()
    assert r"a\_b\%" in latex
    assert not re.search(r"(?<!\\)[<%_$^]", latex)
    assert "<script" not in (tmp_path / "out" / "tables" / "classes.md").read_text().replace(r"\<", "")
    assert "'=1+1" in {row["label"] for row in read_csv(tmp_path / "out" / "predictions.csv")}


def test_a_report_on_400_classes_stays_small(tmp_path):
    store = write_store(
        tmp_path / "store", toy_clips(classes=[f"class {n}" for n in range(400)], groups=5, clips=1, signal=0.4)
    )
    run = train_decoder(store, tmp_path / "run", decoder="linear", epochs=1)
    assert (run.path / "report.html").stat().st_size < 500_000
    assert (run.path / "tables" / "confusions.md").exists()


def test_the_demo(tmp_path):
    lines = msf("demo", cwd=tmp_path, timeout=900).stdout.splitlines()
    assert "msf extract VIDEOS" in lines[-1]
    predicted, true = (
        read_csv(tmp_path / "msf-demo/recordings" / name) for name in ("bouts.csv", "synthetic-new/manifest.csv")
    )
    assert [row["label"] for row in predicted] == [row["label"] for row in true]
    accuracy = {}
    for row in read_csv(tmp_path / "msf-demo" / "ablation" / "results.csv"):
        accuracy.setdefault((row["decoder"], row["streams"]), []).append(float(row["accuracy"]) / 5)
    assert sum(accuracy["anchored", "rgb,flow_x,flow_y"]) > 0.95 > 0.75 > sum(accuracy["single", "rgb"])


def test_a_new_report_takes_away_the_old_ones_tables_and_no_others(tmp_path):
    def write(name):
        Page("", "", sections=[Section("", "", [Table(name, ["a"], [["1"]])])]).write(tmp_path / "report.html")

    write("old")
    (tmp_path / "tables/mine.tex").touch()
    write("new")
    assert sorted(path.name for path in (tmp_path / "tables").iterdir()) == ["mine.tex", "new.md", "new.tex"]


def test_a_comparison_of_stores_gives_each_ones_recipe(toy_store, tmp_path):
    ablate([toy_store, write_store(tmp_path / "other", toy_clips())], tmp_path / "out", decoder="linear", workers=1)
    recipes = (tmp_path / "out/tables/recipes.md").read_text()
    assert [recipes.count(f"| {name} |") for name in (toy_store.name, "other")] == [2, 2]
