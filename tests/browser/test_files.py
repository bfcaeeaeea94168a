"""Files that go into calls and come out of them, and a long call's progress."""

import json
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser import camera


@pytest.fixture(scope="module")
def session(site):
    form = {"properties": {"scan": {"type": "string", "format": "binary"}}}
    body = {"content": {"multipart/form-data": {"schema": form}}}
    upload = {"/scans": {"post": {"operationId": "upload_scan", "requestBody": body}}}
    documents = {
        "scans": {"openapi": "3.0.3", "servers": [{"url": site.backend.url}], "paths": upload},
        "camera": {
            "mcpServers": {"camera": {"command": sys.executable, "args": ["-P", camera.__file__]}}
        },
    }
    for name, document in documents.items():
        (path := site.folder / f"{name}.json").write_text(json.dumps(document))
        site.command("import_tools", path, "--source", name, "--grant", "gate")
    return site.sign_in("gatekeeper", "--group", "gate")


def test_a_photo_shows_its_progress_then_itself_and_is_passed_on(chat, model, backend, tmp_path):
    model.will_call("photograph", when_exists=str(tmp_path / "ready"))
    model.will_call("upload_scan", scan="file_1")
    chat.says("Photograph the gate, and upload it")
    chat.button("Approve").click()

    expect(chat.call).to_contain_text("3 of 10 · Focusing <b>", timeout=30_000)
    (tmp_path / "ready").touch()

    expect(chat.call.locator(".decision .files")).to_contain_text("file_1image.png")
    chat.page.reload()
    photo = chat.page.locator(".returned img")
    expect(photo).to_have_js_property("naturalWidth", 640)
    assert chat.serious_findings() == []
    with chat.page.expect_download() as download:
        photo.click()
    chat.button("Approve").click()
    expect(chat.call.locator("summary").first).to_contain_text("Done")
    assert Path(download.value.path()).read_bytes() in backend.hits[0].body
