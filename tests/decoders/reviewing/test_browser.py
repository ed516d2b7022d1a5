"""The page in Chromium, used as a person would."""

import shutil
import subprocess
from contextlib import ExitStack

import pytest
from helpers import MSF, ffmpeg, read_csv, require, wait_for
from playwright.sync_api import expect, sync_playwright

from msf.decoders import review
from msf.pipeline import Store, extract
from msf.pipeline.recordings.stored import stored_recordings

MARKUP = "<img src=x onerror=alert(1)>"
SELECTED = '.tile[aria-selected="true"]'

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    require(chromium := shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_tab(browser):
    """A test fails if a script does, or if the page asks for anything but its own server."""
    context, faults = browser.new_context(viewport={"width": 1000, "height": 640}, reduced_motion="reduce"), []
    context.set_default_timeout(60_000)
    context.on("weberror", lambda error: faults.append(error.error.stack))
    context.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))

    def open_url(url):
        (page := context.new_page()).goto(url)
        return page

    yield open_url
    context.close()
    assert faults == []


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def saved(page):
    expect(page.locator("#saved")).to_contain_text("Saved")


def add_class(page, name):
    press(page, "c")
    page.keyboard.type(name)
    press(page, "Enter")
    expect(page.locator("#classes")).to_contain_text(name)


def selected(page):
    expect(page.locator(".grid")).to_have_attribute("aria-busy", "false")
    return page.locator(f"{SELECTED} .name").first.get_attribute("title")


def test_labelling_clips_across_reloads_tabs_and_a_killed_server(store, videos, tmp_path, open_tab):
    (labels := tmp_path / "labels.csv").write_text("path,label\n")

    def written():
        return {row["path"].removeprefix(f"{videos}/"): row["label"] for row in read_csv(labels)}

    def serve(port):
        command = [MSF, "review", store, "--labels", labels, "--port", str(port)]
        process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(process.kill)
        return process, process.stdout.readline().strip()

    with ExitStack() as stack:
        process, url = serve(0)
        page, given = open_tab(url), {}
        expect(page.locator(f"{SELECTED} canvas")).to_be_visible()
        for name in ("moving", MARKUP):
            add_class(page, name)
        for key, name in (("1", "moving"), ("2", MARKUP), ("1", "moving")):
            given[selected(page)] = name
            press(page, key)
        saved(page)
        assert written() == given
        assert page.locator("img[src=x]").count() == 0

        press(page, "v")  # the unlabelled clips, whose guesses are no labels until they are accepted
        expect(page.locator('.tabs [aria-pressed="true"]')).to_contain_text("Unlabelled")
        guess = page.locator(f"{SELECTED} .chip.guess").get_attribute("title")
        assert written() == given
        accepted = {selected(page): guess}
        press(page, "Enter")
        saved(page)
        assert written() == given | accepted
        page.reload()
        selected(page)
        press(page, "z")
        saved(page)
        assert written() == given

        other = open_tab(url)
        given[selected(other)] = "moving"
        press(other, "1")
        saved(other)
        other.close()
        expect(page.locator("#classes li").first).to_contain_text("3")

        process.kill()
        process.wait()
        assert written() == given
        page.locator(".tile:not(:has(.chip.label))").first.click()
        given[selected(page)] = MARKUP
        press(page, "2")
        expect(page.locator("#saved")).to_have_text("1 not saved yet")
        assert serve(url.split(":")[2].partition("/")[0])[1] == url
        saved(page)
        assert written() == given


def test_editing_bouts(tmp_path, open_tab):
    """20 s of video at 10 frames a second, with a tone in every fourth second."""
    tones = "aevalsrc='0.3*sin(6000*t)*lt(mod(t+3,4),1)+0.01*random(0)':d=20:s=32000"
    video = ffmpeg("-f", "lavfi", "-i", "testsrc=s=64x48:r=10:d=20", "-f", "lavfi", "-i", tones, tmp_path / "tones.mp4")
    extract(video, store := tmp_path / "store", streams="spectrogram", recordings=True, rate=50)
    labels = tmp_path / "labels.csv"

    def written():
        saved(page)
        (recording,) = stored_recordings(Store(store), labels, quiet=True)
        bouts = [(bout.label, round(bout.start_s, 1), round(bout.end_s, 1)) for bout in recording.bouts]
        return bouts, [(round(start_s, 1), round(end_s, 1)) for start_s, end_s in recording.scored]

    def place(time_s, row):
        box = page.locator(".ethogram canvas").bounding_box()
        down = {"ruler": 46, "sound": 80, "tone": box["height"] - 45, "other": box["height"] - 20}[row]
        return box["x"] + 128 + (box["width"] - 140) * time_s / 20, box["y"] + down

    def drag(start_s, end_s, row):
        page.mouse.move(*place(start_s, row))
        page.mouse.down()
        page.mouse.move(*place(end_s, row), steps=2)
        page.mouse.up()

    with review(store, labels, port=0) as server:
        page = open_tab(server.url)
        expect(page.locator(".screen canvas")).to_be_visible()
        add_class(page, "tone")
        add_class(page, "other")
        for keys, time in (("ArrowRight", "0:00.100"), ("ArrowRight", "0:00.200"), ("ArrowLeft", "0:00.100")):
            press(page, keys)
            expect(page.locator(".time")).to_contain_text(time)

        drag(1, 3, "tone")
        drag(3, 2, "tone")  # its end
        drag(6, 7, "tone")
        drag(6.5, 5.5, "tone")  # all of it
        assert written() == ([("tone", 1, 2), ("tone", 5, 6)], [(1, 2), (5, 6)])
        press(page, "s")
        expect(page.locator("#toast")).to_contain_text("into a bout")
        page.mouse.click(*place(5.5, "ruler"))
        press(page, "s 2")
        assert written()[0] == [("tone", 1, 2), ("tone", 5, 5.5), ("other", 5.5, 6)]
        press(page, "z z")
        drag(0, 8, "sound")
        press(page, "m")
        assert written() == ([("tone", 1, 2), ("tone", 5, 6)], [(0, 8)])

        wait_for(lambda: not page.request.get(server.url.replace("?", "api/state?")).json()["learning"])
        page.reload()
        expect(page.locator("select").first).to_contain_text("40 % scored")
        page.mouse.click(*place(12.5, "ruler"))
        wait_for(lambda: press(page, "ArrowDown") or "tone?" in page.inner_text(".status"))
        assert len(written()[0]) == 2
        press(page, "Enter Escape")
        drag(8, 20, "sound")
        press(page, "Enter")
        bouts, scored = written()
        assert ([(label, round(start_s)) for label, start_s, _ in bouts], scored) == (
            [("tone", start_s) for start_s in (1, 5, 9, 13, 17)],
            [(0, 20)],
        )
        press(page, "Space")
        expect(page.locator(".play")).to_have_attribute("aria-label", "Pause (Space)")
        expect(page.locator(".play")).to_have_attribute("aria-label", "Play (Space)")
