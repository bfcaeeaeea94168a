import errno
import shutil
import tempfile
from unittest.mock import Mock

import pytest
from django.core.files.storage import FileSystemStorage
from django.test import Client

from assistant.accounts import views
from tests.assistant.admin.helpers import staff_with

NO_SPACE = Mock(side_effect=OSError(errno.ENOSPC, "No space left on device"))


def test_each_error_page_says_what_happened_and_leads_back(db, monkeypatch):
    monkeypatch.setattr(views, "tokens_of", Mock(side_effect=RuntimeError))
    clerk = staff_with()
    clerk.raise_request_exception = False

    pages = [
        (403, "An admin can give it", clerk.get("/admin/tools/user/")),
        (403, "reload the page", Client(enforce_csrf_checks=True).post("/accounts/login/")),
        (404, "nothing at this address", clerk.get("/nowhere/")),
        (405, "takes only POST", clerk.get("/accounts/tokens/1/revoke/")),
        (500, "has logged why", clerk.get("/accounts/tokens/")),
    ]

    for status, words, page in pages:
        assert page.status_code == status
        assert words in page.text and "Back to Toolcrib" in page.text


def test_the_api_refuses_in_json_even_where_no_view_answers(alice):
    files = [(f"{n}.txt", b"a") for n in range(101)]

    assert "20 files at most" in alice.says("Read these", files=files).detail
    assert "nothing at this address" in alice.http.get("/api/nowhere/").json()["detail"]


@pytest.mark.parametrize(
    ("owner", "method", "size"),
    [(FileSystemStorage, "save", 10), (tempfile.SpooledTemporaryFile, "rollover", 3_000_000)],
    ids=["storing a file", "receiving a large request"],
)
def test_a_full_disk_is_named(alice, monkeypatch, owner, method, size):
    monkeypatch.setattr(owner, method, NO_SPACE)

    refused = alice.says("Read it", files=[("a.txt", b"a" * size)])

    assert (refused.status, "disk is full" in refused.detail) == (503, True)


def test_a_server_with_a_full_disk_is_not_ready(db, client, monkeypatch):
    assert client.get("/healthz").status_code == 200
    full = shutil.disk_usage("/")._replace(free=4096)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: full)

    assert client.get("/healthz").json()["code"] == "disk_full"
