"""A key in an address's query is sent, and is stored only encrypted."""

import json
from importlib import import_module
from io import StringIO

import pytest
from django.apps import apps
from django.core.management import call_command

from tests.tools.credentials.helpers import desk, enter
from tests.tools.sources.helpers import call, finished, import_command, imported
from tests.tools.sources.test_openapi import api, is_refused, parameter
from tools.importing.endpoints import add_endpoint
from tools.importing.sync import sync_source
from tools.models import Credential, Source, Tool

pytestmark = pytest.mark.django_db(transaction=True)
KEY = "sesame42"
encrypt_keys = import_module("tools.migrations.0009_query_keys").encrypt_keys


def stored():
    tables = (Source.objects, Credential.objects, Tool.objects, Tool.history)
    return json.dumps([list(rows.values()) for rows in tables], default=str)


def endpoint(name, url):
    return add_endpoint(
        name=name, description="", method="GET", url=url, input_schema={"type": "object"}
    )


def test_a_key_in_the_base_url_is_no_argument_and_outlasts_an_import_without_it(backend):
    document = api({"/a": {"get": {"parameters": [parameter("api_key", "query", required=True)]}}})
    imported(document, base_url=f"{backend.url}/v1?api_key={KEY}&lang=de")
    imported(document)
    backend.body = f"next=?api_key={KEY}"

    assert call("get_a").text == "next=?api_key=[redacted]"
    assert backend.hits[0].path == f"/v1/a?lang=de&api_key={KEY}"
    assert is_refused("get_a", {"api_key": "mine"}) and KEY not in stored()


def test_a_scheme_names_a_key_that_would_not_be_recognised(backend):
    document = api({"/a": {"get": {"parameters": [parameter("k", "query", required=True)]}}})
    document["components"]["securitySchemes"] = {
        "k": {"type": "apiKey", "in": "query", "name": "k"}
    }

    imported(document)
    assert not is_refused("get_a", {})
    imported(document, base_url=f"{backend.url}?k={KEY}")
    call("get_a")

    assert backend.hits[0].path == f"/a?k={KEY}" and KEY not in stored()


def test_no_argument_replaces_the_credentials_key(backend):
    enter(desk(backend), kind="query", name="key", secret="a b&c")
    Tool.objects.update(binding={"method": "GET", "path": "/find"})

    assert "credential gives key" in finished("find", {"key": "mine"}).reason
    call("find")

    assert [hit.path for hit in backend.hits] == ["/find?key=a%20b%26c"]


def test_a_documents_key_is_sent_for_the_document_alone(backend, elsewhere, settings):
    settings.TOOLCRIB_ENCRYPTION_KEYS = ["old" * 11]
    call_command("rotate_keys", stdout=StringIO())
    backend.body = elsewhere.body = api({"/a": {"get": {}}})
    import_command(f"{backend.url}/api.json?token={KEY}", "--source", "a")
    settings.TOOLCRIB_ENCRYPTION_KEYS = ["new" * 11, "old" * 11]
    call_command("rotate_keys", stdout=StringIO())
    settings.TOOLCRIB_ENCRYPTION_KEYS = ["new" * 11]

    sync_source(Source.objects.get())
    call("get_a")
    Source.objects.update(document_url=f"{elsewhere.url}/api.json")
    sync_source(Source.objects.get())

    assert [hit.path for hit in backend.hits] == [f"/api.json?token={KEY}"] * 2 + ["/a"]
    assert elsewhere.hits[0].path == "/api.json" and KEY not in stored()


def test_endpoints_with_different_keys_each_keep_their_own(backend):
    for name in ("one", "two"):
        endpoint(name, f"{backend.url}/{name}?token={KEY}{name}")

    call("one")
    call("two")

    assert [hit.path for hit in backend.hits] == [f"/{n}?token={KEY}{n}" for n in ("one", "two")]
    assert KEY not in stored()


def test_the_upgrade_encrypts_stored_keys_and_calls_stay_the_same(backend, elsewhere):
    enter(desk(backend), kind="bearer", secret="bearer-1")
    Source.objects.update(url=f"{backend.url}?key={KEY}", document_url=f"{backend.url}?token={KEY}")
    tool = endpoint("weather", f"{elsewhere.url}/now")
    tool.binding["path"] = f"/now?units=si&appid={KEY}"
    tool.save()

    encrypt_keys(apps, None)
    call("find")
    call("weather")

    assert KEY not in stored()
    assert backend.hits[0].path == f"/find?key={KEY}"
    assert backend.hits[0].headers["Authorization"] == "Bearer bearer-1"
    assert elsewhere.hits[0].path == f"/now?units=si&appid={KEY}"
