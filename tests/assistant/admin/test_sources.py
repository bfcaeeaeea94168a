import json
import re
import sys

import pytest
from django.contrib.auth.models import Group
from django.core.files.uploadedfile import SimpleUploadedFile

from tests.assistant.admin.helpers import act, staff_with, submit
from tests.support.desk import listed
from tests.tools.sources.helpers import call
from tests.tools.sources.mcp.website import serving
from tools.models import Credential, Source, Tool
from tools.permissions import permitted_tools

pytestmark = pytest.mark.django_db(transaction=True)
SOURCES = "/admin/tools/source/"
BEARER = {"credential-kind": "bearer", "credential-secret": "s3cret"}
MANAGER = ("add_source", "change_source", "change_tool")


def send(client, way, *, content=None, **fields):
    file = {} if content is None else {"file": SimpleUploadedFile("tools.json", content)}
    return client.post(f"{SOURCES}add/{way}/", fields | file)


def add(client, way, **fields):
    """Preview, then import."""
    before = Tool.objects.count()
    preview = send(client, way, **fields)
    assert preview.context["plans"], preview.context["form"].errors
    assert Tool.objects.count() == before
    return send(client, way, **fields, **{"import": preview.context["digest"]})


def openapi(url, *operations):
    paths = {f"/{name}": {"get": {"operationId": name, "responses": {}}} for name in operations}
    return {"openapi": "3.0.3", "servers": [{"url": url}], "paths": paths}


def test_an_uploaded_tool_list_is_previewed_imported_granted_and_called(root, backend):
    content = json.dumps({"tools": [listed("ping", readOnlyHint=True)]}).encode("utf-8-sig")
    options = {"name": "desk", "base_url": backend.url, "groups": Group.objects.get().pk}

    added = add(root, "document", content=content, **options, **BEARER)

    assert not permitted_tools(root.user).tools["ping"].read_only
    call("ping", user=root.user)
    assert backend.hits[0].headers["Authorization"] == "Bearer s3cret"
    page = root.get(added.url).text
    assert "0 of 1" in page
    assert "s3cret" not in page + Credential.objects.get().sealed


def test_a_document_at_a_url_is_synced_on_request_and_a_failure_is_shown(root, backend):
    backend.body = openapi(backend.url, "orders")
    page = add(root, "document", name="shop", document_url=f"{backend.url}/openapi.json").url
    sync = page.replace("change", "sync")

    backend.body = openapi(backend.url, "orders", "refunds")
    assert "1 added" in root.post(sync, follow=True).text
    backend.status = 503
    root.post(sync, follow=True)

    assert "HTTP 503" in root.get(SOURCES).text
    assert Tool.objects.filter(enabled=True).count() == 2


def test_one_tick_flags_the_reads_that_state_nothing(root, backend):
    closed = listed("closed", readOnlyHint=True, openWorldHint=False)
    content = json.dumps({"tools": [listed("ping", readOnlyHint=True), closed]}).encode()
    fields = {"name": "desk", "base_url": backend.url, "trust_hints": "on", "content": content}
    assert "<p>ping</p>" in send(root, "document", **fields).text

    add(root, "document", **fields, flag_unstated_reads="on")

    assert Tool.objects.get(sends_outside=True).overrides == {"sends_outside": True}


def test_typed_secrets_outlast_an_error_without_being_shown(root, backend):
    fields = {"name": "ping", "description": "Pings.", "method": "GET", "url": f"{backend.url}/a"}
    fields |= {"input_schema": '{"type": "object"}', "credential-kind": "bearer"}
    typed = {"credential-secret": "s3cret", "credential-extras": "X-Team=blue-team"}

    refused = send(root, "endpoint", **fields | {"method": ""}, **typed)
    assert "s3cret" not in refused.text and "blue-team" not in refused.text
    [kept] = re.findall(r'type="checkbox" name="credential-typed" value="(.+?)"', refused.text)
    send(root, "endpoint", **fields, **{"credential-typed": kept})

    call("ping", user=root.user)
    headers = backend.hits[0].headers
    assert (headers["Authorization"], headers["X-Team"]) == ("Bearer s3cret", "blue-team")


def test_an_import_does_not_move_a_source_away_from_its_credential(root, backend):
    content = json.dumps({"tools": [listed("ping")]}).encode()
    add(root, "document", content=content, name="desk", base_url=backend.url, **BEARER)

    moved = send(root, "document", content=content, name="desk", base_url="https://desk.example")
    assert "entered for another address" in moved.text
    nearby = {"base_url": f"{backend.url}/v2", "credential-kind": "none"}
    add(root, "document", content=content, name="desk", **nearby)

    call("ping", user=root.user)
    assert backend.hits[0].headers["Authorization"] == "Bearer s3cret"


def test_staff_search_the_pickers_of_the_forms_that_they_may_edit(shop):
    clerk = staff_with("change_source", "change_tool")

    def search(model, field):
        asked = {"app_label": "tools", "model_name": model, "field_name": field}
        return clerk.get("/admin/autocomplete/", asked)

    assert search("source", "groups").json()["results"][0]["text"] == "sales"
    assert search("tool", "users").json()["results"][0]["text"] == "clerk"
    assert search("call", "user").status_code == 403


def test_only_what_was_previewed_is_imported(root, backend):
    fields = {"name": "shop", "document_url": f"{backend.url}/openapi.json"}
    backend.body = openapi(backend.url, "orders")
    digest = send(root, "document", **fields).context["digest"]
    backend.body = openapi(f"{backend.url}/elsewhere", "orders")

    assert (
        "changed since the preview" in send(root, "document", **fields, **{"import": digest}).text
    )
    assert not Source.objects.exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "it is empty"), (b'{"tools": [', "invalid JSON"), (None, "either a file or a URL")],
)
def test_a_broken_file_is_refused_with_its_cause(root, content, cause):
    assert cause in send(root, "document", name="desk", content=content).text


def test_one_endpoint_becomes_a_tool(root, backend):
    schema = '{"properties": {"id": {"type": "string"}}, "required": ["id"]}'
    fields = {"name": "get_order", "description": "Gets one.", "method": "GET"}
    fields |= {"url": f"{backend.url}/orders/{{id}}", "input_schema": schema}

    refused = send(root, "endpoint", **fields, **BEARER | {"credential-secret": ""})
    assert "Enter the secret" in refused.text
    assert (
        "required argument" in send(root, "endpoint", **fields | {"input_schema": '{"a": 1}'}).text
    )
    assert not Source.objects.exists()
    send(root, "endpoint", **fields, **BEARER)

    call("get_order", {"id": "7"}, user=root.user)
    [hit] = backend.hits
    assert (hit.path, hit.headers["Authorization"]) == ("/orders/7", "Bearer s3cret")


def test_an_unreachable_server_is_named_and_not_added(root, backend):
    backend.status = 404

    page = send(root, "mcp", name="desk", url=f"{backend.url}/mcp")

    assert "404" in page.context["form"].non_field_errors()[0]


def test_a_server_that_wants_each_users_sign_in_is_added_without_tools(root, backend):
    backend.status = 401

    add(root, "mcp", name="mail", url=f"{backend.url}/mcp", **{"credential-kind": "user_token"})

    assert Source.objects.get().credential.kind == "user_token"


def test_a_superuser_adds_a_command(root, tmp_path):
    (tmp_path / "my server.py").write_text(SERVER)
    command = f'{sys.executable} "{tmp_path}/my server.py"'

    added = add(root, "command", name="local", command=command, **{"credential-extras": "WHO=Ada"})
    submit(root, added.url, stateless=True)

    assert Tool.objects.get().name == "greet_Ada"
    config = {"command": sys.executable, "args": [f"{tmp_path}/my server.py"], "stateless": True}
    assert Source.objects.get().config == config


def test_staff_neither_add_nor_change_a_command(root, tmp_path):
    clerk = staff_with(*MANAGER)
    config = {"command": "touch", "args": [f"{tmp_path}/ran"]}
    source = Source.objects.create(name="local", kind="mcp", config=config)
    content = json.dumps({"mcpServers": {"x": config}}).encode()

    assert send(clerk, "command", name="x", command=f"touch {tmp_path}/ran").status_code == 404
    assert "Only a superuser" in send(clerk, "document", name="x", content=content).text
    assert clerk.post(f"{SOURCES}{source.pk}/change/", {"command": "id"}).status_code == 403
    assert str(tmp_path) not in clerk.get(f"{SOURCES}{source.pk}/change/").text
    assert not (tmp_path / "ran").exists()


def test_staff_do_not_import_a_server_in_place_of_a_command():
    Source.objects.create(name="local", kind="mcp", config={"command": "true"})

    with serving() as server:
        content = json.dumps({"mcpServers": {"x": {"url": server.url}}}).encode()
        page = send(staff_with(*MANAGER), "document", name="local", content=content)

    assert "Only a superuser may replace it" in page.text


def test_staff_who_may_not_grant_tools_do_not_have_a_sync_do_it(shop):
    clerk, own = staff_with("change_source"), Group.objects.create(name="clerks")
    Source.objects.update(trust_hints=False)

    changes = {"name": "store", "trust_hints": True, "groups": [own.pk]}
    submit(clerk, f"{SOURCES}{shop[0].source_id}/change/", **changes)

    source = Source.objects.get()
    assert (source.name, source.trust_hints, source.groups.get().name) == ("store", False, "sales")


def test_a_source_is_edited_and_deleted_while_its_calls_stay_in_the_log(root, shop):
    url = f"{SOURCES}{shop[0].source_id}/"
    root.user.calls.create(workspace=root.user.workspaces.create(), tool=shop[0], name="find_order")

    submit(root, f"{url}change/", url="http://127.0.0.1:1/v2")
    assert Source.objects.get().url == "http://127.0.0.1:1/v2"
    assert "Tools: 2" in act(root, SOURCES, "delete_selected", [shop[0].source]).text
    root.post(f"{url}delete/", {"post": "yes"})

    assert not Tool.objects.exists()
    assert root.user.calls.get().name == "find_order"


SERVER = """
import json, os, sys
for line in sys.stdin:
    asked = json.loads(line)
    answer = {"error": {"code": -32601, "message": "Unknown method"}}
    if asked["method"] == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
        answer = {"result": about | {"protocolVersion": "2025-06-18"}}
    if asked["method"] == "tools/list":
        tool = {"name": "greet_" + os.environ["WHO"], "inputSchema": {"type": "object"}}
        answer = {"result": {"tools": [tool]}}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"]} | answer), flush=True)
"""
