"""Long results and files, through the whole API."""

import io
import json
import zipfile
from base64 import b64encode
from datetime import timedelta
from email import message_from_bytes, policy

import pytest
from django.core.files.storage import FileSystemStorage
from django.utils import timezone

from selection.refresh import embed_pending
from tests.assistant.attachments.samples import image, pdf, saved
from tests.support.model import Script
from tests.tools.credentials.helpers import enter
from tests.tools.sources.helpers import call, imported
from tools.calls.manual import try_tool
from tools.models import Source, StoredItem, Tool
from tools.results import storage

ROWS = [{"id": n, "note": "x" * 80} for n in range(2000)]
FILE = {"type": "string", "format": "binary"}
WIRES = ["openai-chat:scripted", "anthropic:scripted", "openai-responses:scripted"]


@pytest.fixture(autouse=True)
def media(settings, tmp_path):
    """Lists the files in storage."""
    settings.MEDIA_ROOT = tmp_path
    return lambda: [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.fixture
def uploads(alice, backend):
    form = {"properties": {"scans": {"type": "array", "items": FILE}, "title": {"type": "string"}}}
    content = {"content": {"type": "string", "description": "Must be base64 encoded."}}
    bodies = {
        "patch": ("file_json", {"application/json": {"schema": {"properties": content}}}),
        "post": ("file_form", {"multipart/form-data": {"schema": form}}),
        "put": ("file_raw", {"image/*": {}}),
    }
    operations = {
        method: {"operationId": name, "requestBody": {"content": content, "required": True}}
        for method, (name, content) in bodies.items()
    }
    declared = {"200": {"headers": {"X-Shelf": {}, "Set-Cookie": {}}}}
    operations["get"] = {"operationId": "file_list", "responses": declared}
    document = {"openapi": "3.0.3", "paths": {"/files": operations}}
    imported(document, name="files", base_url=backend.url, groups=["desk"], trust_hints=True)
    Source.objects.update(look_ups=False)  # So that the service gets only the calls under test.
    embed_pending()


def looks_up(alice, model, /, **options):
    model.will_call("find_invoices", client="Acme")
    return alice.says("Find Acme's invoices", **options)


def download(person, file, query=""):
    return person.http.get(f"/api/attachments/{file['id']}/{query}")


def test_a_short_result_is_whole_compact_and_not_stored(alice, model, backend):
    backend.body = json.dumps({"total": "1 500", "rows": [1, 2]}, indent=4)

    looks_up(alice, model)

    assert model.requests[-1].results == ['{"total":"1 500","rows":[1,2]}']
    assert not StoredItem.objects.exists()


def test_a_long_result_is_previewed_kept_whole_and_goes_with_its_conversation(
    alice, outsider, model, backend, media
):
    backend.body = ROWS

    turn = looks_up(alice, model)

    [preview], whole = model.requests[-1].results, turn.custom("call")[-1]["whole_result"]
    assert len(preview) < 4500 and "result_1" in preview and "2,000 items" in preview
    [item] = storage.find(turn.conversation, ["result_1", "result_2", "file_1"]).values()
    assert json.loads(storage.read_bytes(item)) == download(alice, whole).json() == ROWS
    assert download(outsider, whole).status_code == 404
    alice.http.delete(f"/api/conversations/{turn.conversation}/")
    assert (StoredItem.objects.count(), media()) == (0, [])


def test_an_export_holds_whole_results_and_files(alice, outsider, model, backend):
    backend.body = ROWS
    turn = looks_up(alice, model, files=[("a b.png", image())])
    path = f"/c/{turn.conversation}/export/?files"

    archive = zipfile.ZipFile(io.BytesIO(alice.http.get(path).content))

    assert archive.namelist() == [
        "conversation.md",
        "conversation.json",
        "file_1-a_b.png",
        "result_1-result.json",
    ]
    assert archive.read("file_1-a_b.png") == image()
    assert json.loads(archive.read("result_1-result.json")) == ROWS
    assert outsider.http.get(path).status_code == 404


def test_calls_made_at_once_get_handles_of_their_own(alice, model, backend):
    backend.body = ROWS
    model.will(Script(calls=[("find_invoices", ['{"client": "Acme"}'])] * 5))

    turn = alice.says("Five times")

    handles = {call["whole_result"]["handle"] for call in alice.calls_in(turn.conversation)}
    assert handles == {f"result_{n}" for n in range(1, 6)}


def test_old_results_give_way_to_previews_before_any_message_is_dropped(
    alice, model, backend, settings
):
    settings.TOOLCRIB_CONTEXT_TOKENS = 24_000
    backend.body = [{"id": n, "note": f"note {n} " * 11} for n in range(300)]
    first = looks_up(alice, model)
    assert "note 299" in model.requests[-1].results[0]

    second = looks_up(alice, model, to=first.conversation)

    old, new = model.requests[-1].results
    assert "result_1" in old and "note 299" not in old and "note 299" in new
    assert "previews" in second.custom("notice")[0]["text"]


def test_an_answer_past_the_limit_is_refused_and_not_kept_in_part(alice, model, backend, settings):
    settings.TOOLCRIB_MAX_RESPONSE_BYTES, backend.body = 100_000, ROWS

    turn = looks_up(alice, model)

    assert turn.states[-1] == "failed" and "100,000 bytes" in model.requests[-1].results[0]
    assert not StoredItem.objects.exists()


def test_when_storage_fails_the_call_stands_and_says_what_was_lost(
    alice, model, backend, monkeypatch
):
    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(FileSystemStorage, "_save", full)
    backend.body = ROWS

    turn = looks_up(alice, model)

    assert turn.states[-1] == "done" and "was not stored" in model.requests[-1].results[0]
    assert not StoredItem.objects.exists()


def test_a_user_can_store_only_so_much(alice, model, backend, settings):
    settings.TOOLCRIB_MAX_STORED_MB, backend.body = 0.3, ROWS
    first = looks_up(alice, model)

    looks_up(alice, model)
    refused = alice.says("Read it", files=[("a.txt", b"word " * 30_000)])

    assert "Delete conversations" in model.requests[-1].results[0]
    assert refused.status == 400 and "Delete conversations" in refused.detail
    alice.http.delete(f"/api/conversations/{first.conversation}/")
    assert looks_up(alice, model).custom("call")[-1]["whole_result"]


def test_a_read_that_is_executed_and_dropped_like_a_wrong_guess_stores_nothing(
    alice, backend, media
):
    backend.body = ROWS

    result = call("find_invoices", {"client": "Acme"}, user=alice.user)

    assert result.parts and (StoredItem.objects.count(), media()) == (0, [])


def test_what_try_it_stores_expires(alice, backend, media):
    backend.body = ROWS
    tool = Tool.objects.get(name="find_invoices")
    assert "result_1" in try_tool(tool=tool, user=alice.user, arguments='{"client": "A"}').result

    storage.delete_expired()
    assert len(media()) == 1
    assert StoredItem.objects.filter(expires__isnull=False).update(
        expires=timezone.now() - timedelta(1)
    )
    storage.delete_expired()
    assert media() == []


def test_results_that_the_user_cannot_delete_make_way_for_newer_ones(
    alice, model, backend, settings, media
):
    settings.TOOLCRIB_MAX_STORED_MB, backend.body = 0.3, ROWS
    tool = Tool.objects.get(name="find_invoices")

    def tries():
        return try_tool(tool=tool, user=alice.user, arguments='{"client": "A"}').result

    assert "result_1" in tries() and "result_2" in tries()
    assert looks_up(alice, model).custom("call")[-1]["whole_result"]
    assert "Delete conversations" in tries()
    assert (StoredItem.objects.get().expires, len(media())) == (None, 1)


def test_a_client_that_keeps_working_loses_old_items_and_is_given_no_handle_twice(alice, backend):
    tool = Tool.objects.get(name="find_invoices")

    def stores(body, media_type):
        backend.body, backend.headers = body, {"Content-Type": media_type}
        try_tool(tool=tool, user=alice.user, arguments='{"client": "A"}')

    for _ in range(2):
        stores(b"\0\1", "application/zip")
    StoredItem.objects.update(expires=timezone.now())
    stores(ROWS, "application/json")
    storage.delete_expired()
    stores(b"\0\1", "application/zip")

    assert {item.handle for item in StoredItem.objects.all()} == {"file_3", "result_1"}


def test_a_tool_is_not_given_a_file_that_an_edit_removed(alice, model, uploads):
    id = alice.says("Upload it", files=[("a.png", image())]).conversation
    asked = alice.reads(id)["messages"][0]
    edit = {"edits": asked["id"], "text": "Upload it", "remove": [asked["attachments"][0]["id"]]}
    model.will_call("file_raw", body="file_1")

    assert alice.hears("POST", f"/api/conversations/{id}/edit/", json=edit).states == ["invalid"]


def test_an_approval_sends_no_other_file_than_its_card_showed(alice, model, backend, uploads):
    model.will_call("file_raw", body="file_1")
    turn = alice.says("Upload it", files=[("a.png", image()), ("b.png", image())])
    StoredItem.objects.filter(number=1).update(number=9)
    StoredItem.objects.filter(number=2).update(number=1)

    alice.approves(turn.approvals[0])

    assert backend.hits == [] and "has expired" in model.requests[-1].results[0]


def test_bytes_that_look_like_text_are_still_a_file(alice, model, backend):
    backend.body, backend.headers = b"Caf\xe9 17", {"Content-Type": "application/octet-stream"}

    [file] = looks_up(alice, model).custom("call")[-1]["files"]

    assert download(alice, file).content == backend.body


def test_paging_and_declared_headers_reach_the_model(alice, model, backend, uploads):
    shown = {"X-Total-Count": "120", "Link": '</files?page=2>; rel="next"', "X-Shelf": "B"}
    backend.headers = shown | {"Set-Cookie": "session=1", "X-Frame-Options": "DENY"}
    model.will_call("file_list")

    alice.says("List the files")

    lines = model.requests[-1].results[0].partition("[Response headers]\n")[2].splitlines()
    assert lines == [f"{name}: {value}" for name, value in shown.items()]


@pytest.mark.parametrize("wire", WIRES)
def test_a_returned_image_is_shown_to_the_model_as_an_image(alice, model, backend, wire):
    backend.body, backend.headers = image(), {"Content-Type": "image/png"}

    turn = looks_up(alice, model, model=wire)
    alice.says("And in the corner?", to=turn.conversation)

    encoded = b64encode(image()).decode()
    for request in model.requests[1:]:
        assert encoded in json.dumps(request.body)
        assert encoded not in str(request.results) and "file_1" in str(request.results)
    [file] = turn.custom("call")[-1]["files"]
    assert download(alice, file, "?as=image").headers["Content-Type"] == "image/png"


def test_a_file_that_only_claims_to_be_an_image_is_kept_and_not_shown(alice, model, backend):
    backend.body, backend.headers = b"<svg onload='alert(1)'/>", {"Content-Type": "image/png"}

    [file] = looks_up(alice, model).custom("call")[-1]["files"]

    assert "image_url" not in json.dumps(model.requests[-1].body)
    assert download(alice, file).content == backend.body
    assert download(alice, file, "?as=image").status_code == 404


@pytest.mark.parametrize(
    "start", [b"PK\x03\x04\0\0", b"A long text. " * 9000], ids=["file", "text"]
)
def test_a_credential_that_the_service_echoes_is_never_stored(alice, model, backend, media, start):
    enter(Source.objects.get(name="desk"), kind="bearer", secret="sesame-4471-open")
    backend.body = start + b" sesame-4471-open"
    backend.headers = {
        "Content-Type": "application/octet-stream",
        "X-Next": "?key=sesame-4471-open",
    }
    backend.headers["Content-Disposition"] = "attachment; filename=echo"

    looks_up(alice, model)

    [result] = model.requests[-1].results
    assert "holds the source's credential" in result and "sesame" not in result
    assert not any(b"sesame" in path.read_bytes() for path in media())


def test_a_returned_document_is_read_and_named_safely(alice, model, backend):
    backend.body = saved(pdf("Invoice 17").write)
    backend.headers = {"Content-Disposition": 'attachment; filename="../../a.pdf"'}
    backend.headers["Content-Type"] = "application/octet-stream"

    [file] = looks_up(alice, model).custom("call")[-1]["files"]

    assert (file["name"], file["media_type"]) == ("a.pdf", "application/pdf")
    assert "Invoice 17" in model.requests[-1].results[0]


def test_files_reach_a_form_byte_for_byte_once_their_names_are_approved(
    alice, model, backend, uploads
):
    table = "Renée;Malmö\r\n".encode("cp1252")
    model.will_call("file_form", scans=["file_2", "file_1"], title="file_1")

    turn = alice.says("Upload these", files=[("a.png", image()), ("pagé.csv", table)])
    waiting = turn.custom("call")[-1]
    alice.approves(turn.approvals[0])

    assert {f["handle"]: f["name"] for f in waiting["given_files"]} == {
        "file_1": "a.png",
        "file_2": "pagé.csv",
    }
    [hit] = backend.hits
    head = f"Content-Type: {hit.headers['Content-Type']}\r\n\r\n".encode()
    parts = message_from_bytes(head + hit.body, policy=policy.HTTP).iter_parts()
    assert [
        (p.get_filename(), p.get_content_type(), p.get_payload(decode=True)) for p in parts
    ] == [
        ("pagé.csv", "text/csv", table),
        ("a.png", "image/png", image()),
        (None, "text/plain", b"file_1"),
    ]


def test_an_archive_is_accepted_unread_only_if_a_tool_takes_files(
    alice, outsider, model, backend, uploads
):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("a.log", "Started")
    files = [("logs.zip", packed.getvalue())]
    assert "ZIP archive" in outsider.says("Upload it", files=files).detail
    model.will_call("file_form", scans=["file_1"])

    turn = alice.says("Upload it", files=files)
    alice.approves(turn.approvals[0])

    assert "Not read. It is a ZIP archive." in json.dumps(model.requests[0].body)
    assert "logs.zip: The model can't read it" in turn.custom("notice")[0]["text"]
    assert packed.getvalue() in backend.hits[0].body and b"application/zip" in backend.hits[0].body


def test_a_base64_field_takes_a_file_or_base64(alice, model, backend, uploads):
    for content in ("file_1", "SGk="):
        model.will_call("file_json", content=content)
        turn = alice.says("Commit it", files=[("a.png", image())])
        given = [file["handle"] for file in turn.custom("call")[-1]["given_files"]]
        assert given == ([content] if content == "file_1" else [])
        alice.approves(turn.approvals[0])

    sent = [json.loads(hit.body)["content"] for hit in backend.hits]
    assert sent == [b64encode(image()).decode(), "SGk="]


def test_a_returned_file_can_be_passed_on_as_a_whole_body(alice, model, backend, uploads):
    backend.body, backend.headers = image("BMP"), {"Content-Type": "image/bmp"}
    model.will_call("file_list")
    model.will_call("file_raw", body="file_1")

    alice.approves(alice.says("Copy it").approvals[0])

    sent = backend.hits[1]
    assert (sent.body, sent.headers["Content-Type"]) == (image("BMP"), "image/bmp")


def test_a_handle_names_nothing_outside_its_conversation_even_in_an_edit(
    alice, model, backend, uploads
):
    alice.says("Keep these", files=[("a.png", image()), ("b.png", image())])
    model.will_call("file_raw", body="file_2")
    model.will_call("file_raw", body="file_1")

    turn = alice.says("Upload it", files=[("c.png", image())])
    edited = alice.approves(turn.approvals[0], arguments='{"body": "file_2"}')

    assert turn.states == ["invalid", "waiting"] and "no file called" in edited.detail
    assert backend.hits == []


def test_a_table_too_long_for_the_context_is_previewed_and_kept_whole(alice, model):
    table = "region,total\n" + "".join(f"N,{n}\n" for n in range(100_000))

    turn = alice.says("Total it", files=[("sales.csv", table.encode())])

    sent = json.dumps(model.requests[0].body["messages"][-1])
    assert len(sent) < 6000 and "file_1" in sent and "100,001 lines" in sent
    assert "only its start" in turn.custom("notice")[0]["text"]
    assert storage.read_text(storage.find(turn.conversation, ["file_1"])["file_1"]) == table
