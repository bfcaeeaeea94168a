"""Stored files reach the model and their owner, and go when their conversation does."""

from base64 import b64encode

import pytest

from assistant.attachments import media
from assistant.models import Attachment
from tests.assistant.attachments.samples import image
from tools.models import StoredItem

PAGE = b"<script>alert(1)</script>\r\n"
FILES = [("pagé.html", PAGE), ("a.bmp", image("BMP"))]


@pytest.fixture(autouse=True)
def stored(settings, tmp_path):
    settings.MEDIA_ROOT = tmp_path
    return lambda: [path for path in tmp_path.rglob("*") if path.is_file()]


def download(person):
    return person.http.get(f"/api/attachments/{Attachment.objects.first().id}/")


def test_only_the_owner_downloads_a_file_and_never_as_a_page(alice, outsider):
    alice.says("Keep these", files=FILES)
    outsider.user.is_superuser = outsider.user.is_staff = True
    outsider.user.save()

    response = download(alice)

    assert (response.content, response.headers["Content-Type"]) == (
        PAGE,
        "application/octet-stream",
    )
    assert response.headers["Content-Disposition"].startswith("attachment;")
    assert download(outsider).status_code == 404


def test_files_are_deleted_with_their_user(alice, stored):
    alice.says("Keep these", files=FILES)
    assert len(stored()) == 3

    alice.user.delete()

    assert stored() == []


def test_a_message_that_fails_once_its_files_are_written_leaves_none(alice, stored, monkeypatch):
    monkeypatch.setattr(Attachment.objects, "bulk_create", lambda rows: 1 / 0)

    response = alice.http.post(
        "/api/conversations/attachments/", files=[("files", f) for f in FILES]
    )

    assert (response.status_code, stored(), StoredItem.objects.count()) == (500, [], 0)


def test_a_file_lost_from_storage_does_not_end_the_conversation(alice, model, stored):
    first = alice.says("Keep these", files=FILES)
    for path in stored():
        path.unlink()

    assert alice.says("And now?", to=first.conversation).text == "Done."
    assert "alert(1)" in str(model.requests[1].body) and "Left out" in str(model.requests[1].body)
    assert download(alice).status_code == 404


def test_a_turn_reads_only_the_images_that_it_sends_and_each_once(
    alice, model, settings, monkeypatch
):
    settings.TOOLCRIB_CONTEXT_TOKENS = 5000
    first = alice.says("One", files=[("a.png", image(size=(9, 9)))])
    read, reader = [], media._read_stored
    monkeypatch.setattr(media, "_read_stored", lambda path: read.append(path) or reader(path))
    model.will_call("find_invoices", client="Acme")

    alice.says("Two", to=first.conversation, files=[("b.png", image())])

    assert len(read) == 1 and b64encode(image()).decode() in str(model.requests[-1].body)
