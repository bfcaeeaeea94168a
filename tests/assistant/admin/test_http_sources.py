"""The admin's forms for OpenAPI sources and hand-made endpoints."""

import json

import pytest

from tests.assistant.admin.helpers import staff_with, submit
from tests.assistant.admin.test_sources import add, send
from tests.support.backend import Backend
from tests.tools.sources.helpers import call
from tests.tools.sources.test_openapi import TEXT, api, is_refused, parameter
from tools.models import Credential, Source, Tool

pytestmark = pytest.mark.django_db(transaction=True)
ORDER = {"type": "object", "properties": {"id": TEXT}, "required": ["id"]}
QUERY_KEY = {"type": "apiKey", "in": "query", "name": "k"}


def document(**schemes):
    get = {"tags": ["Orders"], "parameters": [parameter("k", "query", required=True)]}
    content = api({"/orders": {"get": get}, "/staff": {"get": {}}})
    content["components"]["securitySchemes"] = schemes
    return json.dumps(content).encode()


def add_order(root, url, name="order", **more):
    fields = {"description": "An order.", "method": "GET", "input_schema": json.dumps(ORDER)}
    send(root, "endpoint", name=name, url=url, **fields, **{"credential-kind": "none"} | more)
    return f"/admin/tools/tool/{Tool.objects.get(name=name).pk}/change/"


@pytest.mark.parametrize(
    ("scheme", "values"),
    [
        (QUERY_KEY, {"kind": "query", "name": "k"}),
        ({"type": "apiKey", "in": "header", "name": "X-Key"}, {"kind": "header", "name": "X-Key"}),
        ({"type": "http", "scheme": "Bearer"}, {"kind": "bearer"}),
        ({"type": "http", "scheme": "basic"}, {"kind": "basic"}),
        (
            {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": "/token"}}},
            {"kind": "client", "oauth_url": "https://shop.example/token"},
        ),
    ],
)
def test_a_security_scheme_fills_both_credential_forms(root, scheme, values):
    given = {"name": "shop", "content": document(it=scheme), "base_url": "https://shop.example"}

    on_preview = send(root, "document", **given).context["form"].credential
    page = add(root, "document", **given).url
    [on_page] = root.get(page).context["inline_admin_formsets"][0].formset.forms

    for form in (on_preview, on_page):
        assert {name: form[name].value() for name in values} == values
    assert submit(root, page).status_code == 302 and not Credential.objects.exists()


@pytest.mark.parametrize(
    ("schemes", "typed"),
    [({"it": QUERY_KEY}, {}), ({}, {"credential-kind": "query", "credential-name": "k"})],
)
def test_a_typed_query_key_is_sent_and_is_no_argument(root, backend, schemes, typed):
    given = {"name": "shop", "content": document(**schemes), "base_url": backend.url}

    add(root, "document", **given, **typed, **{"credential-secret": "sesame"})
    call("get_orders")

    assert backend.hits[0].path == "/orders?k=sesame"
    assert is_refused("get_orders", {"k": "mine"})


@pytest.mark.parametrize(("kind", "name"), [("none", ""), ("query", "k")])
def test_a_suggested_credential_can_be_left_for_later(root, backend, kind, name):
    backend.body = document(it=QUERY_KEY | {"description": "Ask the shop for one."})
    given = {"name": "shop", "document_url": f"{backend.url}/api.json", "base_url": backend.url}

    page = add(root, "document", **given, **{"credential-kind": kind, "credential-name": name}).url

    assert "Ask the shop for one." in root.get(page).text
    assert not Credential.objects.exists()


def test_the_filter_headers_and_a_key_are_set_on_the_sources_pages(root, backend):
    given = {"name": "shop", "content": document(it=QUERY_KEY), "base_url": backend.url}
    page = add(root, "document", **given, tags="orders\r\n").url

    assert "looks like a secret" in submit(root, page, headers="X-Api-Key: sesame").text
    assert "be opened" in submit(root, page, open_headers="Host").text
    submit(root, page, headers="X-Tenant: acme", url=f"{backend.url}?k=sesame")
    call("get_orders")

    assert Tool.objects.count() == 1
    assert Source.objects.get().config["tags"] == ["orders"]
    assert (backend.hits[0].path, backend.hits[0].headers["X-Tenant"]) == (
        "/orders?k=sesame",
        "acme",
    )
    assert "sesame" not in root.get(page).text


def test_a_hand_made_tools_url_and_method_are_edited(root, backend):
    page = add_order(root, f"{backend.url}/orders/{{id}}", read_only="on")
    moved = {"url": f"{backend.url}/v2/orders/{{id}}", "method": "DELETE"}

    assert "may write" in submit(root, page, **moved).text
    submit(root, page, **moved, read_only=False)
    call("order", {"id": "7"})

    assert (backend.hits[0].method, backend.hits[0].path) == ("DELETE", "/v2/orders/7")
    assert "/v2/orders" in root.get(page.replace("change", "history")).text
    assert 'name="url"' not in staff_with("change_tool").get(page).text


def test_a_credential_does_not_follow_a_tool_to_another_host(root, backend):
    bearer = {"credential-kind": "bearer", "credential-secret": "sesame"}
    page = add_order(root, f"{backend.url}/orders/{{id}}?token=first", **bearer)

    with Backend() as other:
        submit(root, page, url=f"{other.url}/orders/{{id}}")
        assert "No secret follows a tool to another host" in root.get(page).text
        assert "An admin must enter it again" in call("order", {"id": "7"}).text

    assert other.hits == []
    assert root.get(page.replace("change", "history")).status_code == 200


@pytest.mark.parametrize(
    "edit", [{"input_schema": '{"type": "object"}'}, {"url": "https://shop.example/{number}"}]
)
def test_the_schema_and_the_path_cannot_part_ways(root, edit):
    page = add_order(root, "https://shop.example/orders/{id}")

    assert "must be a required argument" in submit(root, page, **edit).text
    assert Tool.objects.get().input_schema == ORDER


def test_a_renamed_source_still_takes_its_hosts_endpoints(root):
    add_order(root, "https://shop.example/orders/{id}")
    Source.objects.update(name="shop")

    add_order(root, "https://shop.example/invoices/{id}", name="invoice")

    assert Source.objects.get().tools.count() == 2
