"""How quick `msf review` is in Chromium, on 100,000 clips and on a ten-hour recording.

The stores have the default recipes and generated features. The media are real files: synthetic footage, looped.
"""

import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np
from common import MSF, arguments, scratch, show
from playwright.sync_api import Page, sync_playwright

from msf.pipeline.datasets.clips import Clip, Source
from msf.pipeline.datasets.synthetic import render_dataset
from msf.pipeline.features import Features
from msf.pipeline.media.chunks import Chunk, chunk_key, count_chunks, step_times_s
from msf.pipeline.media.sampling import Sampling
from msf.pipeline.media.segment import Segment
from msf.pipeline.presets import PRESETS
from msf.pipeline.recordings.synthetic import render_recordings
from msf.pipeline.store.fingerprints import Stamp
from msf.pipeline.store.listings import Listing
from msf.pipeline.store.store import is_store
from msf.pipeline.store.writer import StoreWriter

DIMS, RATES_HZ = {"rgb": 1024, "flow_x": 768, "flow_y": 768}, {"rgb": 2.0, "flow_x": 10.0, "flow_y": 10.0}
CLASSES, REPEATS, BOUT_S = 20, 4, 10
WORDS = ["a red square", "a disc that rolls", "green grass", "a triangle", "night"]
STATE = "(await (await fetch('api/state' + location.search)).json())"
# Milliseconds from the next key to the first change after which `condition` holds.
STOPWATCH = """(condition) => { const holds = { saved: () => saved.textContent.startsWith("Saved"),
    loaded: () => document.querySelector(".grid")?.ariaBusy === "false",
    found: () => document.querySelector(".status").textContent.startsWith("Match 1") }[condition];
  window.took = new Promise((resolve) => addEventListener("keydown", ({ timeStamp }) => {
    let waited = false;
    const check = () => (holds() ? waited && resolve(performance.now() - timeStamp) : (waited = true));
    new MutationObserver(check).observe(document.body, { subtree: true, childList: true, attributes: true });
  }, { once: true, capture: true })); }"""


def noise_and_centres() -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    random = np.random.default_rng(0)
    noise = {name: random.random((9973, dim), np.float32) for name, dim in DIMS.items()}
    return noise, {name: 0.1 * random.random((CLASSES, dim), np.float32) for name, dim in DIMS.items()}


def clip_store(folder: Path, clips: int, labelled: int) -> Path:
    """Groups of ten are named. Every clip has one step, which shortens only the server's start."""
    if is_store(store := folder / f"review-{clips}-clips"):
        return store
    render_dataset(videos := folder / "review-videos", 2)
    files, (noise, centres), random = sorted(videos.rglob("*.mp4")), noise_and_centres(), np.random.default_rng(1)
    (root := folder.absolute() / f"review-{clips}-links").mkdir(exist_ok=True)
    listed = [Clip(f"{n}.mp4", labels=(f"c{n % CLASSES}",) * (n < labelled), group=str(n // 10)) for n in range(clips)]
    stamps = {clip.file: Stamp(f"{n:032x}", 0) for n, clip in enumerate(listed)}
    with StoreWriter(store, [PRESETS["default"][name] for name in DIMS], {}, overwrite=False) as writer:
        writer.add_fingerprints({stamp.token: stamp.token for stamp in stamps.values()})
        writer.add_listing(Listing(Source(store / "generated", root, listed), stamps, list(DIMS)))
        for n, (file, stamp) in enumerate(stamps.items()):
            (root / file).symlink_to(files[n % len(files)].absolute())
            rows = random.integers(9973, size=2)
            values = {name: noise[name][rows].mean(0, keepdims=True) + centres[name][n % CLASSES] for name in DIMS}
            writer.add(stamp.token, {name: Features(v.astype("f2"), np.zeros(1), 1.2) for name, v in values.items()})
            writer.flush_if_due()
    return store


def recording_store(folder: Path, hours: int) -> Path:
    """A bout of one of three classes starts every 20 s, and the first hour is scored."""
    if is_store(store := folder / f"review-{hours}-hours"):
        return store
    length_s, (noise, centres), random = 3600.0 * hours, noise_and_centres(), np.random.default_rng(1)
    render_recordings(root := folder.absolute() / "review-recording", 1)
    loop = f"ffmpeg -v error -y -stream_loop -1 -i disc_00.mp4 -c copy -t {length_s} long.mp4"
    subprocess.run(loop.split(), cwd=root, check=True)
    rows = [
        Clip("long.mp4", Segment(20.0 * n, 20.0 * n + BOUT_S), (f"c{n % 3}",), scored_from_s=0, scored_to_s=3600)
        for n in range(180)
    ]
    recipes = [replace(PRESETS["default"][name], sampling=Sampling("rate", None, hz)) for name, hz in RATES_HZ.items()]
    with StoreWriter(store, recipes, {}, overwrite=False) as writer:
        writer.add_fingerprints({"0" * 32: "0" * 32})
        source = Source(store / "generated", root, rows)
        writer.add_listing(Listing(source, {"long.mp4": Stamp("0" * 32, 0)}, list(DIMS), recordings=True))
        for number in range(count_chunks(length_s)):
            streams = {}
            for name, rate_hz in RATES_HZ.items():
                times_s = step_times_s(Chunk.of(number, length_s).steps(rate_hz), rate_hz)
                classes = np.where(times_s % 20 < BOUT_S, number % 3, 3)
                values = noise[name][random.integers(9973, size=len(times_s))] + centres[name][classes]
                streams[name] = Features(values.astype("f2"), times_s, length_s)
            writer.add(chunk_key("0" * 32, number), streams)
            writer.flush_if_due()
    return store


@contextmanager
def served(store: Path, labels: Path) -> Iterator[tuple[str, float]]:
    started = time.perf_counter()
    command = [MSF, "review", store, "--labels", labels, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip(), time.perf_counter() - started
        finally:
            process.kill()


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def after_key(page: Page, key: str, condition: str) -> float:
    page.evaluate(STOPWATCH, condition)
    page.keyboard.press(key)
    return page.evaluate("took") / 1000


def wait_while(page: Page, flag: str) -> None:
    while page.evaluate(f"async () => {STATE}.{flag}"):
        time.sleep(0.05)


def measure(page: Page, url: str, *, of_clips: bool) -> dict[str, list[float]]:
    """The page has opened when it shows its first picture."""
    times: dict[str, list[float]] = {name: [] for name in ("opens", "edit", "guesses", "search", "seek")}

    def edit() -> float:
        for key in () if of_clips else ("Shift+ArrowRight", "1", "Shift+ArrowRight"):
            page.keyboard.press(key)
        return after_key(page, "1", "saved")

    times["opens"].append(seconds(lambda: (page.goto(url), page.wait_for_selector(".screen canvas"))))
    for words in WORDS:
        page.fill("#search", words)
        page.evaluate("document.querySelector('.status')?.replaceChildren()")
        times["search"].append(after_key(page, "Enter", "loaded" if of_clips else "found"))
    for number in range(REPEATS):
        if not of_clips:
            box = page.locator(".ethogram canvas").bounding_box()
            with page.expect_response("**/api/reel*") as reel:
                page.mouse.click(box["x"] + box["width"] * (0.3 + 0.15 * number), box["y"] + 20)
            reel.value.finished()
            times["seek"].append(reel.value.request.timing["responseEnd"] / 1000)
        times["edit"].append(edit())
        times["guesses"].append(times["edit"][-1] + seconds(lambda: wait_while(page, "learning")))
    times["edit"] += [edit() for _ in range(REPEATS)]  # while the model learns
    return times


def main() -> None:
    options = arguments(__doc__, clips=100_000, labelled=1000, hours=10, only="")
    stores = {
        "clips": lambda: clip_store(options.work, options.clips, options.labelled),
        "recording": lambda: recording_store(options.work, options.hours),
    }
    show("median (worst), s", "server starts", "page opens", "edit", "new guesses", "search", "seek")
    with sync_playwright() as playwright, scratch(options) as folder:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name in [options.only] if options.only else stores:
            with served(stores[name](), Path(folder, f"{name}.csv")) as (url, start_s):
                page = browser.new_page(viewport={"width": 1440, "height": 900})
                times = measure(page, url, of_clips=name == "clips")
                page.close()
            cells = (f"{median(each):.2f} ({max(each):.2f})" if each else "" for each in times.values())
            show(name, start_s, *cells)


if __name__ == "__main__":
    main()
