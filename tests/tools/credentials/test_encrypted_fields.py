"""Addresses, headers, options and bindings are stored encrypted, and no lost key destroys them."""

import json
from io import StringIO

import pytest
from django.core.exceptions import FieldError, ValidationError
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from assistant.models.connected_model import ConnectedModel, save_model
from assistant.providers.available import resolve
from tests.tools.sources.helpers import call, imported
from tests.tools.sources.test_openapi import api
from tools.credentials.vault import seal
from tools.importing.endpoints import add_endpoint, move_endpoint
from tools.models import Source, Tool
from tools.registry import editing

pytestmark = pytest.mark.django_db(transaction=True)
KEY = "hunter2"
TABLES = ["tools_source", "tools_tool", "tools_historicaltool", "assistant_connectedmodel"]


def dump():
    with connection.cursor() as cursor:
        return str([cursor.execute(f"SELECT * FROM {table}").fetchall() for table in TABLES])


def rotate(settings, *keys):
    settings.TOOLCRIB_ENCRYPTION_KEYS = [key * 11 for key in keys]
    call_command("rotate_keys", stdout=StringIO())


@pytest.fixture
def keyed(backend, settings):
    rotate(settings, "old")
    header = {"name": "X-App", "in": "header", "required": True, "schema": {"const": KEY}}
    listed = api({"/a": {"get": {"operationId": "listed", "parameters": [header]}}})
    imported(listed, base_url=f"{backend.url}/{KEY}")
    source = Source.objects.get()
    source.config, source.document_url = {"headers": {"X-Team": KEY}}, f"{backend.url}/{KEY}.json"
    source.save()
    hook = {"name": "hook", "description": "", "input_schema": {"type": "object"}}
    tool = add_endpoint(**hook, method="GET", url=f"{backend.url}/old/{KEY}")
    move_endpoint(tool, method="GET", url=f"{backend.url}/new/{KEY}", by=None)
    model = ConnectedModel(name="m", wire="openai-chat", model="m", options={"user": KEY})
    model.base_url, model.headers = f"{backend.url}/{KEY}/v1", {"X-Key": KEY}
    save_model(model)


def assert_all_is_sent(backend):
    call("listed")
    call("hook")
    model = resolve(ConnectedModel.objects.get())

    assert [hit.path for hit in backend.hits] == [f"/{KEY}/a", f"/new/{KEY}"]
    assert backend.hits[0].headers["X-Team"] == KEY == model.headers["X-Key"]
    assert (model.base_url, model.options) == (f"{backend.url}/{KEY}/v1", {"user": KEY})


def test_they_are_sent_but_not_stored_in_clear_and_follow_a_rotation(keyed, backend, settings):
    assert KEY not in dump()

    rotate(settings, "new", "old")
    settings.TOOLCRIB_ENCRYPTION_KEYS = ["new" * 11]

    assert_all_is_sent(backend)
    assert KEY in Tool.history.filter(name="hook").earliest().binding["path"]
    assert KEY in Tool.objects.get(name="listed").as_listed["binding"]["headers"]["X-App"]


def test_without_the_key_nothing_is_sent_and_no_edit_loses_them(keyed, backend, settings):
    settings.TOOLCRIB_ENCRYPTION_KEYS = ["new" * 11]

    assert "can't be decrypted" in call("hook").text and backend.hits == []
    assert "can't be decrypted" in resolve(ConnectedModel.objects.get()).problem
    with pytest.raises(ValidationError, match="encryption key"):
        Source.objects.first().full_clean()
    editing.override(Tool.objects.all(), by=None, pinned=True)
    for row in [*Source.objects.all(), *Tool.objects.all(), ConnectedModel.objects.get()]:
        row.save()

    settings.TOOLCRIB_ENCRYPTION_KEYS = ["old" * 11]
    assert_all_is_sent(backend)


def test_a_filter_that_could_never_match_is_refused():
    with pytest.raises(FieldError):
        Source.objects.filter(url="https://example.org")


@pytest.mark.parametrize("has_key", [True, False])
def test_the_upgrade_encrypts_them_and_exports_keep_their_variables(settings, has_key):
    host = "https://example.org"
    model = ConnectedModel(name="m", wire="openai-chat", model="m", base_url=host)
    model.sealed = seal("model-key", audience=f"model at {host}")
    model.save()
    hook = {"name": "hook", "description": "", "input_schema": {"type": "object"}}
    add_endpoint(**hook, method="GET", url=f"{host}/hook")
    slots = {
        f"model m key for {host}": "MODEL_KEY",
        f"model m X-Team for {host}": "TEAM",
        f"source example_org url part 1 for {host}": "IN_URL",
        "tool hook path part 2 for /hooks": "IN_PATH",
    }
    upgrade = MigrationExecutor(connection).loader.get_migration_by_prefix("assistant", "0013")
    state = MigrationExecutor(connection).loader.project_state()
    with connection.cursor() as cursor:  # The rows as release 0.2.0 stored them.
        cursor.execute("UPDATE tools_source SET url = %s", [f"{host}/{KEY}a"])
        binding = json.dumps({"method": "GET", "path": f"/hooks/{KEY}b"})
        cursor.execute("UPDATE assistant_connectedmodel SET base_url = %s", [host])
        for table in ("tools_tool", "tools_historicaltool"):
            cursor.execute(f"UPDATE {table} SET binding = %s", [binding])
        headers = json.dumps({"X-Team": f"{KEY}c"})
        cursor.execute("UPDATE assistant_connectedmodel SET headers = %s", [headers])
    old = MigrationExecutor(connection).loader.get_migration_by_prefix("assistant", "0008")
    with connection.schema_editor() as editor:
        state = old.apply(state, editor)
    variables = state.apps.get_model("assistant", "SecretVariable")
    variables.objects.bulk_create(variables(slot=s, name=name) for s, name in slots.items())
    upgrade.operations = upgrade.operations[-3:]
    if not has_key:
        settings.TOOLCRIB_ENCRYPTION_KEYS = ["new" * 11]

    with connection.schema_editor() as editor:
        upgrade.apply(state, editor)

    assert (KEY not in dump()) == has_key
    settings.TOOLCRIB_ENCRYPTION_KEYS = []
    call_command("export", stdout=(printed := StringIO()))
    assert KEY not in printed.getvalue()
    assert all(name in printed.getvalue() for name in ("IN_PATH", "IN_URL", "TEAM"))
    assert ("MODEL_KEY" in printed.getvalue()) == has_key
