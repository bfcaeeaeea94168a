"""Documents as vendors publish them: in several files, in 3.2, with extensions, and filtered."""

import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest
from django.core.management import CommandError

from tests.support.backend import Backend
from tests.tools.sources.helpers import call, import_command, imported
from tests.tools.sources.test_openapi import FORM, LIST, TEXT, api, is_refused, parameter, taking
from tools.errors import SourceError
from tools.importing.sync import sync_source
from tools.models import Source, Tool


@pytest.fixture
def backend(db):
    with Backend() as backend:
        yield backend


@pytest.fixture
def website(tmp_path):
    """The address at which the temporary folder is served."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(content))


def enabled():
    return {tool.name for tool in Tool.objects.filter(enabled=True)}


CLOSED = {"type": "object", "additionalProperties": False}
SPLIT = {
    "api/main.json": api(
        {
            "/bins": {"post": {"$ref": "bins/add.json"}, "get": {"$ref": "bins/missing.json"}},
            "/far": {"get": {"$ref": "https://elsewhere.invalid/far.json"}},
        },
        Label=TEXT,
    ),
    "api/bins/add.json": {"summary": "Add a bin.", **taking({"$ref": "../shapes.json#/Bin"})},
    "api/shapes.json": {
        "Bin": {
            "properties": {
                "label": {"$ref": "main.json#/components/schemas/Label"},
                "inside": {"$ref": "#/Bin"},
            }
        }
    },
}


@pytest.mark.parametrize("by_url", [False, True])
def test_references_to_files_beside_the_document_are_followed(backend, tmp_path, website, by_url):
    write(tmp_path, SPLIT)
    where = f"{website if by_url else tmp_path}/api/main.json"

    printed = import_command(where, "--source", "bins", "--base-url", backend.url)
    call("post_bins", {"label": "a", "inside": {"label": "b"}})

    assert Tool.objects.get().description.startswith("Add a bin.")
    assert backend.hits[0].arguments == {"label": "a", "inside": {"label": "b"}}
    assert is_refused("post_bins", {"inside": {"label": 1}})
    assert "Skipped GET /bins: It refers to bins/missing.json" in printed
    assert "Skipped GET /far: It refers to https://elsewhere.invalid/far.json. Only" in printed


def test_a_file_outside_the_documents_folder_is_not_read(db, tmp_path):
    paths = {"/a": {"get": {"$ref": "../private.json"}, "put": {}}}
    write(tmp_path, {"api/main.json": api(paths), "private.json": {"summary": "Private."}})

    printed = import_command(tmp_path / "api/main.json", "--source", "a")

    assert enabled() == {"put_a"} and "Only files in the document's folder" in printed


def test_an_uploaded_document_names_the_file_that_it_lacks(db):
    report = imported(api({"/a": {"get": {"$ref": "a.json"}, "put": {}}}))

    assert enabled() == {"put_a"} and "a.json" in report.skipped["GET /a"]


@pytest.mark.parametrize(
    ("server", "given", "path"),
    [
        ("/v2", "", "/v2/a"),
        ("https://api.example/v2/", "/", "/v2/a"),
        ("{host}/v2", "", "/v2/a"),
        ("v2", "", "/v2/a"),
        ("api.example", "", "/a"),
        ("/v2", "/proxy", "/proxy/a"),
    ],
)
def test_a_bare_host_keeps_the_documents_base_path(backend, server, given, path):
    imported(
        api({"/a": {"get": {}}}) | {"servers": [{"url": server}]}, base_url=backend.url + given
    )

    call("get_a")

    assert backend.hits[0].path == path


def test_openapi_3_2(db):
    fields = {"properties": {"q": TEXT, "near": {"type": "object"}}, "required": ["q"]}
    whole = {"name": "all", "in": "querystring", "content": {FORM: {"schema": fields}}}
    item = {
        "query": taking(fields),
        "get": {"parameters": [whole]},
        "put": {"parameters": [whole | {"content": {"application/json": {}}}]},
        "additionalOperations": {"COPY": {}},
    }
    with Backend() as backend:
        report = imported(api({"/a": item}), base_url=backend.url, trust_hints=True)
        call("get_a", {"q": "x", "near": {"km": 1}})

    gates = {tool.binding["method"]: tool.read_only for tool in Tool.objects.all()}
    assert gates == {"QUERY": True, "GET": True, "COPY": False}
    assert unquote(backend.hits[0].path) == '/a?q=x&near={"km":1}'
    assert is_refused("get_a", {}) and "not a form" in report.skipped["PUT /a"]


@pytest.mark.parametrize(
    ("schema", "good"),
    [
        (TEXT | {"format": "int-or-string"}, 8080),
        (TEXT | {"x-kubernetes-int-or-string": True}, 8080),
        (TEXT | {"enum": ["card"], "x-stripeBypassValidation": True}, "pix"),
        (TEXT | {"enum": ["Basic"], "x-ms-enum": {"modelAsString": True}}, "Premium"),
        (CLOSED | {"oneOf": [{"properties": {"a": TEXT}}]}, {"a": "x"}),
        (CLOSED | {"properties": {"row": TEXT | {"readOnly": True}}}, {"row": "x"}),
    ],
)
def test_vendors_habits_refuse_no_right_value(db, schema, good):
    imported(api({"/x": {"post": taking({"properties": {"value": schema}})}}))

    assert not is_refused("post_x", {"value": good})
    assert is_refused("post_x", {"value": []})


def test_an_object_is_sent_as_a_merge_patch_and_not_as_a_json_patch(backend):
    kinds = ["application/json-patch+json", "application/merge-patch+json"]
    body = {"content": {kind: {"schema": {"type": "object"}} for kind in kinds}}
    imported(api({"/x": {"patch": {"requestBody": body}}}), base_url=backend.url)

    call("patch_x", {"body": {"replicas": 2}})

    assert backend.hits[0].headers["Content-Type"] == kinds[1]


def test_a_json_patch_is_a_list_whatever_the_document_says(db):
    imported(api({"/x": {"put": taking({"type": "object"}, "application/json-patch+json")}}))

    assert not is_refused("put_x", {"body": [{"op": "remove", "path": "/name"}]})
    assert is_refused("put_x", {"body": {"name": None}})


def test_a_list_body_beside_a_parameter_called_body(backend):
    put = taking(LIST) | {"parameters": [parameter("body", "query")]}
    imported(api({"/x": {"put": put}}), base_url=backend.url)

    call("put_x", {"body": "brief", "body_body": ["a"]})

    assert (backend.hits[0].path, backend.hits[0].arguments) == ("/x?body=brief", ["a"])


def test_conditional_and_opened_headers_are_arguments(backend):
    headers = [parameter(name, "header") for name in ("If-Match", "X-Locale", "X-Role")]
    document = api({"/x": {"put": {"parameters": headers}}})
    imported(document, base_url=backend.url, config={"open_headers": ["x-locale"]})

    call("put_x", {"If-Match": '"v3"', "X-Locale": "de"})
    Source.objects.update(config={})

    assert [backend.hits[0].headers[name] for name in ("If-Match", "X-Locale")] == ['"v3"', "de"]
    assert is_refused("put_x", {"X-Role": "admin"})
    assert is_refused("put_x", {"X-Locale": "de"})


SHOP = {
    "/orders": {"get": {"tags": ["Sales"]}, "post": {"tags": ["Sales"]}},
    "/orders/{id}": {"get": {"tags": ["Sales"]}},
    "/ordersheets": {"get": {}},
}


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ("--tag sales --method get", {"get_orders", "get_orders_id"}),
        ("--path /orders/", {"get_orders", "post_orders", "get_orders_id"}),
        ("--path /*/{id} --path /*sheets", {"get_orders_id", "get_ordersheets"}),
    ],
)
def test_a_filter_chooses_operations(db, tmp_path, flags, names):
    write(tmp_path, {"shop.json": api(SHOP)})

    import_command(tmp_path / "shop.json", "--source", "shop", *flags.split())

    assert enabled() == names


def test_a_filter_holds_until_it_is_cleared(transactional_db, tmp_path, website):
    write(tmp_path, {"shop.json": api(SHOP)})
    again = partial(import_command, f"{website}/shop.json", "--source", "shop")
    again("--method", "POST")
    write(tmp_path, {"shop.json": api(SHOP | {"/refunds": {"post": {}, "get": {}}})})

    sync_source(Source.objects.get())
    assert "takes 2 of 6 operations" in again()
    assert enabled() == {"post_orders", "post_refunds"}

    with pytest.raises(CommandError, match="its tags are: Sales"):
        again("--tag", "Sale")
    again("--no-filter")
    assert len(enabled()) == 6


def test_a_filter_does_not_pass_a_name_to_another_operation(db):
    same = {"operationId": "same"}
    document = api({"/a": {"get": same, "delete": same}})
    imported(document)

    imported(document, config={"methods": ["DELETE"]})

    assert Tool.objects.get(name="same").binding["method"] == "GET"


def test_a_filter_is_refused_for_a_tool_list(db):
    with pytest.raises(SourceError, match="only for OpenAPI"):
        imported({"tools": []}, config={"tags": ["a"]})
