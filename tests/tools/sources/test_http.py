import pytest
from django.core.exceptions import ValidationError

from tests.support.backend import Backend
from tests.support.desk import listed
from tests.tools.sources.helpers import call, finished, imported
from tools.importing.endpoints import add_endpoint
from tools.models import Source, Tool
from tools.sources.http.documents import fetch_document

TEXT = {"type": "string"}
ORDER = {"type": "object", "properties": {"id": TEXT, "note": TEXT}, "required": ["id"]}


@pytest.fixture
def backend(db):
    with Backend() as backend:
        tools = [listed("look.up/it", readOnlyHint=True), listed("write")]
        imported({"tools": tools}, base_url=f"{backend.url}/api/", trust_hints=True)
        yield backend


def endpoint(method, url, **given):
    given = {"name": "order", "description": "An order.", "input_schema": ORDER} | given
    return add_endpoint(method=method, url=url, **given)


def test_a_listed_tool_is_posted_to_its_name_in_the_file(backend):
    result = call("look_up_it", {"text": "é"})
    call("write")

    read, write = backend.hits
    assert result[:2] == ("done", '{"receipt":"receipt-1"}')
    assert (read.method, read.path, read.arguments) == ("POST", "/api/look.up/it", {"text": "é"})
    assert (read.headers["Idempotency-Key"], write.headers["Idempotency-Key"]) == (None, "key-1")
    assert write.arguments == {}


def test_an_endpoint_from_a_form_fills_its_path_then_its_query_or_body(backend):
    endpoint("GET", f"{backend.url}/orders/{{id}}?v=2")
    endpoint("PATCH", f"{backend.url}/orders/{{id}}", name="amend")

    for name in ("order", "amend"):
        call(name, {"id": "a/b #?", "note": "x&y=z"})

    assert [(hit.method, hit.path, hit.arguments) for hit in backend.hits] == [
        ("GET", "/orders/a%2Fb%20%23%3F?v=2&note=x%26y%3Dz", None),
        ("PATCH", "/orders/a%2Fb%20%23%3F", {"note": "x&y=z"}),
    ]


@pytest.mark.parametrize("value", ["", ".", "..", "../admin", "a\\..\\b"])
def test_no_argument_moves_to_another_path(backend, value):
    endpoint("GET", f"{backend.url}/orders/{{id}}")

    assert "path" in finished("order", {"id": value}).reason


@pytest.mark.parametrize(
    ("url", "given", "field"),
    [
        ("http://{id}.example/x", {}, "url"),
        ("http://me:secret@shop.example/x", {}, "url"),
        ("http://shop.example/{note}", {}, "url"),
        ("http://shop.example/x?note=sample", {}, "url"),
        ("http://shop.example/x", {"name": "write"}, "name"),
        ("http://shop.example/x", {"input_schema": {"type": 7}}, "input_schema"),
    ],
)
def test_a_bad_form_names_its_field_and_leaves_nothing(backend, url, given, field):
    with pytest.raises(ValidationError) as refusal:
        endpoint("GET", url, **given)

    assert list(refusal.value.message_dict) == [field]
    assert Source.objects.count() == 1


def test_an_error_carries_its_status_and_the_services_words(backend):
    backend.status, backend.body = 422, "No such customer"

    result = call("write")

    assert result.state == "failed"
    assert "HTTP 422" in result.text and "No such customer" in result.text


def test_no_redirect_is_followed(backend):
    backend.status, backend.headers = 307, {"Location": f"{backend.url}/elsewhere"}

    assert "not followed" in call("look_up_it").text
    assert len(backend.hits) == 1


def test_a_write_that_gets_no_answer_is_sent_once_and_called_unknown(backend):
    endpoint("DELETE", f"{backend.url}/orders/{{id}}")
    backend.status = None

    assert call("order", {"id": "1"}).state == "unknown"
    assert len(backend.hits) == 1


def test_a_write_that_never_connects_is_known_not_to_have_run(db):
    with Backend() as gone:
        imported({"tools": [listed("write")]}, base_url=gone.url)

    assert call("write")[:2] == (
        "failed",
        "Not run: desk could not be reached: connection refused.",
    )


def test_answers_are_bounded_decoded_or_kept_as_files(backend, settings):
    settings.TOOLCRIB_MAX_RESPONSE_BYTES = 1000
    answers = []
    for kind, body in [
        ("image/png", b"\x89PNG\0"),
        ("text/plain; charset=latin-1", "café".encode("latin-1")),
        ("text/plain", b""),
        ("text/plain", b"x" * 100_000),
    ]:
        backend.headers, backend.body = {"Content-Type": kind}, body
        answers.append(call("look_up_it"))

    assert [answer.text for answer in answers[:3]] == ["", "café", "HTTP 200 OK."]
    assert answers[0].parts[0].content.read() == b"\x89PNG\0"
    assert answers[3].text.startswith("The answer is over the limit of 1,000 bytes")


def test_a_hung_service_times_out(backend):
    Tool.objects.update(timeout_seconds=0.05)
    backend.delay = 1

    assert "did not answer within 0.05 s" in call("look_up_it").text


def test_no_argument_overrides_the_query_that_the_admin_fixed(backend):
    endpoint("GET", f"{backend.url}/orders?action=list", input_schema={"type": "object"})

    assert "fixes action" in finished("order", {"action": "cancel"}).reason
    call("order", {"action": "list", "page": 2})

    assert [hit.path for hit in backend.hits] == ["/orders?action=list&page=2"]


def test_calls_and_documents_go_through_the_proxy_unless_exempt(backend, monkeypatch):
    with Backend() as proxy:
        proxy.body = {"tools": []}
        monkeypatch.setenv("http_proxy", proxy.url.removeprefix("http://"))
        monkeypatch.setenv("no_proxy", "")
        call("write")  # Loopback.

        monkeypatch.setattr("tools.proxies.LOOPBACK", ())
        call("write")
        fetch_document(f"{backend.url}/tools.json")

        monkeypatch.setenv("no_proxy", "127.0.0.1")
        call("write")

    assert [hit.path for hit in proxy.hits] == [
        f"{backend.url}/api/write",
        f"{backend.url}/tools.json",
    ]
    assert len(backend.hits) == 2


@pytest.mark.parametrize("status", [502, 504])
def test_a_gateways_error_leaves_a_writes_outcome_unknown(backend, status):
    backend.status = status

    assert [call(name).state for name in ("write", "look_up_it")] == ["unknown", "failed"]
    assert len(backend.hits) == 2


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_an_answer_without_a_charset_is_read_and_says_how(backend, encoding):
    rows = "name;city\nZoë;Besançon\nJosé;Göteborg\n"
    backend.headers, backend.body = {"Content-Type": "text/csv"}, rows.encode(encoding)

    result = call("look_up_it")

    assert "was read as" in result.note and result.text == rows
