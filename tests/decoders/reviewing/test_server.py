"""The server's guards, its answers, and the command's messages."""

import json
import socket
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from helpers import read_csv, wait_for

from msf.decoders import load_run, review
from msf.pipeline.system.errors import MsfError

EDIT = {"add": [["a/0-0.mp4", ["b"]]], "remove": [["a/0-0.mp4", ["a"]]]}


@pytest.fixture(scope="module", autouse=True)
def without_readers():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("msf.decoders.commands.review.READERS", 0)
        yield


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    return tmp_path_factory.mktemp("served") / "labels.csv"


@pytest.fixture(scope="module")
def server(toy_store, labels, without_readers):
    with review(toy_store, labels, port=0) as running:
        yield running


def ask(server, path, body=None, *, query=None, **headers):
    connection = HTTPConnection("127.0.0.1", server.port)
    target = f"{path}{'&' if '?' in path else '?'}{urlsplit(server.url).query if query is None else query}"
    content = None if body is None else json.dumps(body)
    connection.request("POST" if content else "GET", target, content, {"Content-Type": "application/json"} | headers)
    response = connection.getresponse()
    answer = response.read()
    connection.close()
    return response.status, json.loads(answer) if "json" in response.headers["Content-Type"] else answer


def test_only_the_page_with_its_token_is_answered(server, labels):
    before = labels.read_bytes()
    for path, body in (("/", None), ("/api/state", None), ("/report", None), ("/api/edit", EDIT)):
        for wrong in (
            {"query": ""},
            {"query": "token=%C3%A9"},
            {"Host": "other.test"},
            {"Origin": "http://other.test"},
        ):
            assert ask(server, path, body, **wrong)[0] == 403
    assert ask(server, "/api/edit", EDIT, **{"Content-Type": "text/plain"})[0] == 415
    assert labels.read_bytes() == before
    assert ask(server, "/", Host="localhost:9000", Origin="http://localhost:9000")[0] == 200  # as through a tunnel
    assert [file.stat().st_mode & 0o777 for file in labels.parent.glob(".*/token*")] == [0o600]


def test_only_the_media_of_the_store_are_served(server, labels):
    window = "start_s=0&end_s=1&size_px=64"
    for path in (f"/api/reel?item={labels}&{window}", f"/api/spectrogram?item=../x&{window}", "/static/../guards.py"):
        assert ask(server, path)[0] in (403, 404)
    for window in ("start_s=0&end_s=1e9&size_px=64", "start_s=nan&end_s=1&size_px=64", "start_s=0"):
        assert ask(server, f"/api/reel?item=a/0-0.mp4&{window}")[0] == 400
    assert ask(server, "/api/edit", {"add": [[str(labels), ["a"]]]})[0] == 400


def test_a_wrong_label_is_doubted_and_one_request_trains_a_run(server, labels):
    assert ask(server, "/api/edit", EDIT)[0] == 200
    assert read_csv(labels)[0]["label"] == "b"
    cards = wait_for(lambda: ask(server, "/api/page", {"view": "doubted", "number": 5})[1]["cards"])
    assert [(card["item"], card["labels"], card["guess"]) for card in cards] == [("a/0-0.mp4", ["b"], ["a"])]
    status, answer = ask(server, "/api/page", {"view": "all", "number": 5, "text": "a dog"})
    assert (status, "no stream that knows words" in answer["error"]) == (503, True)
    ask(server, "/api/train", {"": 0})
    run = wait_for(lambda: (run := ask(server, "/api/state")[1]["run"]) and not run["busy"] and run, 300)
    assert run["score"] == load_run(labels.with_name("labels-run")).metrics["accuracy"] > 0.8
    assert ask(server, "/report")[0] == 200


def test_bad_input_gets_a_message(server, labels, toy_store, recordings_store, tmp_path):
    (tmp_path / "sheet.xlsx").write_text("a workbook")
    (tmp_path / "classes.csv").write_text("label,text\na,a dog\nb,a cat\n")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cases = {
            "is in use; choose another with --port": (toy_store, "new.csv", {"port": taken.getsockname()[1]}),
            "another msf command is writing to .*labels.csv": (toy_store, labels, {}),
            "cannot write .*new.csv": (toy_store, "sheet.xlsx/new.csv", {}),
            "no stream that knows words": (toy_store, "new.csv", {"describe": tmp_path / "classes.csv"}),
            "writes only CSV.*--manifest": (toy_store, "sheet.xlsx", {}),
            "no file .*a.mp4. If they have moved, pass --source": (recordings_store, "new.csv", {"source": tmp_path}),
        }
        for message, (store, name, options) in cases.items():
            with pytest.raises(MsfError, match=message):
                review(store, tmp_path / name, **{"port": 0} | options)
    assert not (tmp_path / "new.csv").exists()
