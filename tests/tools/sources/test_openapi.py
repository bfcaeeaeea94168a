import email
import json
from urllib.parse import unquote

import pytest

from tests.support.backend import Backend
from tests.tools.sources.helpers import call, finished, imported
from tools.calls.arguments import Rejected
from tools.decorator import File
from tools.errors import SourceError
from tools.models import Source, Tool
from tools.sources.http.request import build_request

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
LIST = {"type": "array", "items": TEXT}
FORM = "application/x-www-form-urlencoded"


@pytest.fixture
def backend(db):
    with Backend() as backend:
        yield backend


def api(paths, **schemas):
    return {"openapi": "3.0.3", "paths": paths, "components": {"schemas": schemas}}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def parameter(name, place, schema=TEXT, **more):
    return {"name": name, "in": place, "schema": schema, **more}


def taking(schema, media_type="application/json", **more):
    return {"requestBody": {"required": True, "content": {media_type: {"schema": schema, **more}}}}


def is_refused(name, arguments):
    return isinstance(finished(name, arguments), Rejected)


def test_parameters_and_body_fields_are_top_level_arguments(backend):
    shared = {"parameters": [parameter("id", "path", NUMBER), parameter("dry", "query")]}
    put = taking(ref("Node")) | {"parameters": [parameter("dry", "query", {"type": "boolean"})]}
    base = {"properties": {"id": TEXT, "made": TEXT | {"readOnly": True}}}
    own = {"properties": {"kids": {"items": ref("Node")}, "note": TEXT | {"nullable": True}}}
    node = {"allOf": [ref("Base"), own | {"required": ["id", "made"]}]}
    document = api({"/nodes/{id}": shared | {"put": put}}, Base=base, Node=node)
    imported(document, base_url=f"{backend.url}/v1")
    fields = {"note": None, "kids": [{"id": "b", "kids": []}]}

    call("put_nodes_id", {"id": 7.0, "dry": True, "body_id": "a", **fields})

    [hit] = backend.hits
    assert (hit.method, hit.path) == ("PUT", "/v1/nodes/7?dry=true")
    assert hit.arguments == {"id": "a", **fields}
    assert is_refused("put_nodes_id", {"id": 7, "body_id": "a", "made": "now"})
    assert is_refused("put_nodes_id", {"id": 7, "body_id": "a", "kids": [{"id": 1}]})


@pytest.mark.parametrize(
    ("how", "value", "query"),
    [
        ({}, ["a", "b"], "f=a&f=b"),
        ({"explode": False}, ["a", "b"], "f=a,b"),
        ({"style": "pipeDelimited"}, ["a", "b"], "f=a|b"),
        ({"style": "deepObject"}, {"a": {"b": 1}, "c": [2]}, "f[a][b]=1&f[c][0]=2"),
        ({}, {"a": 1}, "a=1"),
        ({"content": {"application/json": {}}}, {"a": 1}, 'f={"a":1}'),
    ],
)
def test_query_styles(backend, how, value, query):
    get = {"parameters": [parameter("f", "query", {}, **how)]}
    imported(api({"/x": {"get": get}}), base_url=backend.url)

    call("get_x", {"f": value})

    assert unquote(backend.hits[0].path) == f"/x?{query}"


def test_form_multipart_text_and_list_bodies(backend):
    fields = {"properties": {"a": TEXT, "meta": {"type": "object"}}}
    with_file = {"properties": {"a": TEXT, "photo": TEXT | {"format": "binary"}}}
    paths = {
        "/form": {"post": taking(fields, FORM, encoding={"meta": {"style": "deepObject"}})},
        "/parts": {"post": taking(with_file, "multipart/form-data")},
        "/text": {"post": taking(TEXT, "text/plain")},
        "/list": {"post": taking(LIST, "application/vnd.api+json")},
    }
    imported(api(paths), base_url=backend.url)

    call("post_form", {"a": "x&y", "meta": {"k": "v"}})
    call("post_parts", {"a": "one\r\ntwo"})
    call("post_text", {"body": "é"})
    call("post_list", {"body": ["a"]})

    form, parts, text, items = backend.hits
    assert (form.headers["Content-Type"], form.body) == (FORM, b"a=x%26y&meta%5Bk%5D=v")
    heading = f"Content-Type: {parts.headers['Content-Type']}\r\n\r\n".encode()
    [part] = email.message_from_bytes(heading + parts.body).get_payload()
    assert part.get_payload() == "one\r\ntwo"
    assert "must name a file" in call("post_parts", {"photo": "x"}).text
    assert text.body == "é".encode()
    assert (items.headers["Content-Type"], items.arguments) == ("application/vnd.api+json", ["a"])


def test_swagger_2(backend):
    tags = {"name": "tags", "in": "query", **LIST}
    body = {"name": "pet", "in": "body", "schema": {"$ref": "#/definitions/Pet"}}
    field = {"name": "age", "in": "formData", "required": True, "minimum": 0, **NUMBER}
    document = {
        "swagger": "2.0",
        "schemes": ["http"],
        "host": backend.url.removeprefix("http://"),
        "basePath": "/v2",
        "parameters": {"tags": tags},
        "definitions": {"Pet": {"properties": {"name": TEXT | {"x-nullable": True}}}},
        "paths": {
            "/pets": {
                "post": {"parameters": [{"$ref": "#/parameters/tags"}, body]},
                "put": {"parameters": [field | {"exclusiveMinimum": True}]},
            }
        },
    }
    imported(document)

    call("post_pets", {"tags": ["a", "b"], "name": None})
    call("put_pets", {"age": 3})

    sent = [(unquote(hit.path), hit.body) for hit in backend.hits]
    assert sent == [("/v2/pets?tags=a,b", b'{"name":null}'), ("/v2/pets", b"age=3")]
    assert is_refused("put_pets", {"age": 0}) and is_refused("put_pets", {})


def test_no_argument_becomes_a_header_unless_it_is_open(backend):
    headers = [
        parameter("Api-Version", "header", {"enum": ["2"]}, required=True),
        parameter("Tenant", "header", required=True),
    ]
    report = imported(api({"/x": {"get": {"parameters": headers}}}), base_url=backend.url)
    Source.objects.update(config={"headers": {"Tenant": "acme"}})

    call("get_x")

    assert "Tenant" in report.notes[0]
    assert [backend.hits[0].headers[name] for name in ("Api-Version", "Tenant")] == ["2", "acme"]
    assert is_refused("get_x", {"Tenant": "other"})


def test_a_documents_path_cannot_name_another_host(backend):
    imported(api({"@elsewhere.example/x": {"get": {"operationId": "x"}}}), base_url=backend.url)

    call("x")

    assert backend.hits[0].path == "/@elsewhere.example/x"


def test_a_query_that_is_written_into_the_path(backend):
    get = {"operationId": "x", "parameters": [parameter("town", "path", required=True)]}
    imported(api({"/weather?v=2&city={town}#now": {"get": get}}), base_url=backend.url)

    call("x", {"city": "a&v=3"})

    assert backend.hits[0].path == "/weather?v=2&city=a%26v%3D3"


def test_only_get_and_head_are_reads_and_repeated_ids_stay_apart(db):
    same = {"operationId": "same"}
    imported(api({"/a": {"get": same, "delete": same, "head": {}}}), trust_hints=True)

    gates = {tool.binding["method"]: tool.read_only for tool in Tool.objects.all()}
    assert gates == {"GET": True, "HEAD": True, "DELETE": False}


def test_what_cannot_be_supported_is_skipped_with_its_reason(db):
    reasons = {
        "application/xml": taking({}, "application/xml"),
        "form's field": taking({"format": "binary"}, "multipart/form-data"),
        "one file": taking({"$ref": "other.yaml#/Pet"}),
        "points at nothing": taking(ref("Missing")),
        "another server": {"servers": [{"url": "https://uploads.example"}]},
        "malformed": {"parameters": [7]},
    }
    paths = {f"/{n}": {"post": operation} for n, operation in enumerate(reasons.values())}

    report = imported(api(paths | {"/fine": {"get": {}}}))

    assert [tool.name for tool in Tool.objects.all()] == ["get_fine"]
    for reason, given in zip(reasons, report.skipped.values(), strict=True):
        assert reason in given


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "string", "enum": [1, True]}, "true", "2"),
        ({"type": "array", "enum": ["a"]}, ["a"], ["b"]),
        ({"type": "String", "pattern": "[", "description": None}, "x", 1),
        ({"type": "string", "enum": ["a"], "nullable": True}, None, "b"),
        ({"anyOf": [TEXT, {"nullable": True}]}, None, 1),
        ({"properties": {"a": TEXT | {"required": True}}}, {"a": "x"}, {}),
        ({"oneOf": [{"type": "object"}] * 2, "discriminator": {}}, {}, 1),
        ({"oneOf": [TEXT | {"format": "date"}, TEXT | {"format": "date-time"}]}, "2027-01-01", 1),
        ({"oneOf": [{"type": "object", "properties": {n: TEXT}} for n in "ab"]}, {"a": "x"}, 1),
        ({"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}, {"a": 1}, {"a": 1, "b": 2}),
        ({"type": "string", "pattern": "/^[a-z]+$/i"}, "x", 1),
    ],
)
def test_common_slips_are_read_as_they_were_meant(db, schema, good, bad):
    imported(api({"/x": {"post": taking({"properties": {"value": schema}})}}))

    assert not is_refused("post_x", {"value": good})
    assert is_refused("post_x", {"value": bad})


def test_references_past_the_limit_are_refused_before_they_are_expanded(db):
    paths = {f"/{n}": {"post": taking(ref("Order"))} for n in range(3000)}
    wide = {"properties": {f"field_{n}": TEXT for n in range(2000)} | {"next": ref("Order")}}

    with pytest.raises(SourceError, match="expand past the limit"):
        imported(api(paths, Order={"allOf": [ref("Wide")]}, Wide=wide))


def test_an_operation_with_an_endless_lineage_is_skipped(db):
    chain = {f"S{n}": {"allOf": [ref(f"S{n + 1}")]} for n in range(500)} | {"S500": {}}

    report = imported(api({"/x": {"post": taking(ref("S0")), "get": {}}}, **chain))

    assert "over 200 others" in report.skipped["POST /x"]


def test_an_operation_that_changes_its_method_loses_an_admins_read_only_mark(db):
    imported(api({"/a": {"post": {"operationId": "search"}}}))
    Tool.objects.update(read_only=True)

    imported(api({"/a": {"delete": {"operationId": "search"}}}))

    assert not Tool.objects.get().read_only


def test_an_object_in_a_form_keeps_its_name_and_a_json_type_its_version(backend):
    fields = {"properties": {"to": TEXT, "meta": {"type": "object"}}}
    versioned = taking(fields, "application/json; charset=utf-16; version=2")
    imported(api({"/x": {"post": taking(fields, FORM), "put": versioned}}), base_url=backend.url)

    call("post_x", {"to": "a", "meta": {"to": "b"}})
    call("put_x")

    assert unquote(backend.hits[0].body) == 'to=a&meta={"to":"b"}'
    assert backend.hits[1].headers["Content-Type"] == "application/json; version=2"


def test_an_upload_that_is_also_offered_as_json_sends_the_file_and_otherwise_json(backend):
    fields = {"label": TEXT, "tags": {"type": "array"}, "image": TEXT | {"format": "binary"}}
    form = {"schema": {"type": "object", "properties": fields}}
    body = {"content": {"application/json": form, "multipart/form-data": form}}
    imported(
        api({"/photos": {"post": {"operationId": "add", "requestBody": body}}}),
        base_url=backend.url,
    )
    tool, files = Tool.objects.get(), {"file_1": File("gate.png", b"picture", "image/png")}

    upload = build_request(tool, {"label": "Gate", "image": "file_1"}, files)
    plain = build_request(tool, {"label": "Gate", "tags": []})

    assert upload.headers["Content-Type"].startswith("multipart/") and b"picture" in upload.body
    assert json.loads(plain.body) == {"label": "Gate", "tags": []}


def test_a_body_that_is_a_file_or_json_can_be_either(backend):
    link = {"properties": {"link": TEXT}, "required": ["link"]}
    file = {"properties": {"image": TEXT | {"format": "binary"}}, "required": ["image"]}
    content = {"application/json": {"schema": link}, "multipart/form-data": {"schema": file}}
    operation = {"operationId": "add", "requestBody": {"content": content}}
    imported(api({"/photos": {"post": operation}}), base_url=backend.url)

    call("add", {"link": "a"})

    assert json.loads(backend.hits[0].body) == {"link": "a"}
    assert Tool.objects.get().binding["files"] == ["image"]
