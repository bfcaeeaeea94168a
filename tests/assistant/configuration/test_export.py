"""An export changes nothing in its own site, and rebuilds that site in an empty one."""

import json
import re
import sys
from decimal import Decimal
from pathlib import Path

import pytest
import yaml
from django.contrib.auth.models import Group
from django.core.management import CommandError
from django.forms.models import model_to_dict

from assistant.accounts.users import add_user
from assistant.models import ConnectedModel, SystemPrompt
from assistant.models.connected_model import save_model
from assistant.operations.preparation import set_up
from tests.assistant.configuration.helpers import apply, run, state, tool
from tests.support.desk import DESK, fillers, listed, schema_with
from tests.tools.sources.helpers import import_command, imported
from tests.tools.sources.mcp.helpers import PLAIN
from tools.credentials.addresses import document_keys
from tools.credentials.shared import Secrets, read_secrets, set_secrets
from tools.importing.endpoints import add_endpoint
from tools.models import Assistant, Budget, Credential, Rule, Source, Tool, User
from tools.registry import editing

SECRETS = {
    "MODEL_FAST_KEY": "model-secret",
    "MODEL_FAST_PROXY_AUTH": "proxy-secret",
    "SOURCE_BRANCH_URL_PART_2": "path0secret0of0branch",
    "SOURCE_DESK_SECRET": "desk-secret",
    "SOURCE_DESK_X_SIGNATURE": "header-secret",
    "SOURCE_PETS_DOCUMENT_TOKEN": "document-secret",
    "SOURCE_PLAIN_ARGUMENT_3": "argument-secret",
    "SOURCE_PLAIN_TOKEN": "variable-secret",
    "SOURCE_SHOP_API_KEY": "query-secret",
    "TOOL_GET_ORDER_PATH_PART_1": "0b1f6c2e-5a7d-4e3b-9c8a-2d4f6e8a0c1b",
}
OPERATIONS = {"get": {"operationId": "pets/list"}, "post": {"operationId": "pets/add"}}


def choose(*names, **values):
    editing.override(Tool.objects.filter(name__in=names), by=None, **values)


@pytest.fixture
def lived_in(transactional_db, backend):
    """A site made as admins make one, with every kind of source."""
    set_up()
    kim = add_user(name="kim", groups=["support"])
    support, url = kim.groups.get(), backend.url
    desk = {"tools": [*DESK, *fillers(4)]}
    imported({"tools": [*desk["tools"], listed("old")]}, base_url=url, groups=["support"])
    editing.grant(Tool.objects.filter(name="old"), holder=kim, by=None)
    imported(desk, trust_hints=True, warm=True)
    keyed = f"{url}/s/{SECRETS['SOURCE_BRANCH_URL_PART_2']}/mcp"
    imported({"tools": DESK}, name="branch", base_url=keyed)  # Its names clash, and it sorts first.
    credential = Credential(source=Source.objects.get(name="desk"), kind="bearer")
    set_secrets(credential, Secrets("desk-secret", {"X-Signature": "header-secret"}))
    credential.save()
    backend.body = {"openapi": "3.1.0", "paths": {"/pets": OPERATIONS}}
    import_command(f"{url}/doc?token=document-secret", "--source", "pets", "--method", "GET")
    server = {"command": sys.executable, "args": [PLAIN, "--token", "argument-secret"]}
    server["env"] = {"TOKEN": "variable-secret"}
    imported({"mcpServers": {"plain": server}}, name="plain", allow_commands=True)
    order = {"name": "get_order", "description": "Ünï 🙂\n", "method": "GET", "read_only": True}
    keyed = f"{url}/{SECRETS['TOOL_GET_ORDER_PATH_PART_1']}"
    order |= {"url": f"{keyed}/orders/{{id}}?api_key=query-secret", "groups": [support]}
    made = add_endpoint(**order, input_schema=schema_with({"id": {"type": "string"}}))
    Source.objects.filter(pk=made.source_id).update(name="shop")

    Source.objects.update(notes="Ask Kim.\nOr Lee.")
    choose("send_mail", description="Ours.", timeout_seconds=5, price_per_call=Decimal("0.01"))
    choose("gauge_0", "gauge_1", enabled=False)
    choose("world_clock", name="clock", pinned=True)
    editing.delete(Tool.objects.filter(name="gauge_2"))
    editing.revoke(Tool.objects.filter(name="gauge_3"), holder=support, by=None)
    editing.grant(Tool.objects.filter(name="pets_list"), holder=kim, by=None)
    model = ConnectedModel(name="fast", wire="openai-chat", model="1.10", base_url=url)
    model.everyone, model.input_price, model.output_price = False, 1, Decimal("0.000002")
    model.added_tools = "replace"
    model.headers = {"Proxy-Auth": "proxy-secret", "anthropic-beta": "some-feature-2025-05-14"}
    save_model(model, key="model-secret", groups=[support])
    Assistant.objects.create(name="no", model="fast", tools=["source:desk"], prompt="A\n\nB")
    Assistant.objects.create(name="stale", model="retired", tools=["old", "source:sold"])
    limits = {"to": {"enum": ["no", 1.5, "1e3"]}}
    rule = Rule.objects.create(name="own", all_tools=True, arguments=limits, approvers=support)
    rule.groups.add(Group.objects.create(name="interns"))
    Budget.objects.bulk_create(
        [Budget(user=kim, cost=Decimal("9.99")), Budget(group=support, tokens=5)]
    )
    SystemPrompt.objects.create(text="Be brief.\r\nVery.")


def contents():
    """What a site does, read without the exporter."""
    found = {}
    for row in Tool.objects.all():
        holders = sorted(map(str, [*row.groups.all(), *row.users.all()]))
        fields = model_to_dict(row, exclude=["id", "source", "groups", "users"])
        found[row.name] = None if row.is_gone else (row.source.name, fields, holders)
    for row in Source.objects.all():
        secrets = hasattr(row, "credential") and vars(read_secrets(row.credential))
        config = {key: value for key, value in row.config.items() if value}
        found[f"source:{row}"] = (
            row.url,
            row.notes,
            config,
            secrets,
            document_keys(row, row.document_url),
        )
    model = ConnectedModel.objects.get()
    found["added tools"] = model.added_tools
    return {name: facts for name, facts in found.items() if facts}, model.key(), model.headers


def empty_the_site():
    for model in (
        Rule,
        Assistant,
        ConnectedModel,
        SystemPrompt,
        Source,
        User,
        Group,
    ):
        model.objects.all().delete()
    set_up()


def test_applying_an_export_needs_no_variable_and_writes_nothing(lived_in, backend):
    before, backend.hits = state(), []
    exported = before[0]

    shown = apply(exported)
    assert "Nothing to change" in shown and "are missing: old, retired, source:sold" in shown
    assert "Applied" in apply(
        exported.replace("- group: support\n    tokens: 5", "- group: support\n    tokens: 6")
    )
    assert "Applied" in apply(exported)

    assert state() == before and backend.hits == []
    assert not [secret for secret in SECRETS.values() if secret in exported]
    assert re.findall(r"(?m)^#   (\w+)$", exported) == sorted(SECRETS)
    assert yaml.safe_load(exported)["missing"] == ["old", "retired", "source:sold"]


@pytest.mark.parametrize("beside", [False, True])
def test_an_export_rebuilds_the_site_in_an_empty_one(lived_in, monkeypatch, beside):
    exported, before = run("export"), contents()
    Path("git").mkdir()
    run("export", "git/site.yaml") if beside else Path("git/site.yaml").write_text(exported)
    empty_the_site()
    for name, secret in SECRETS.items():
        monkeypatch.setenv(name, secret)

    shown = run("apply", "git/site.yaml")

    assert contents() == before and run("export") == exported
    assert not [secret for secret in SECRETS.values() if secret in shown]
    assert "Nothing to change" in run("apply", "git/site.yaml")


def test_an_export_needs_the_servers_encryption_key(settings):
    run("export")
    settings.TOOLCRIB_ENCRYPTION_KEYS = ["another key"]

    with pytest.raises(CommandError, match="encryption key"):
        run("export")


def test_the_file_is_short_however_many_tools_there_are():
    imported({"tools": fillers(200)}, base_url="http://127.0.0.1:9", groups=["support"])

    run("export", "site.yaml")

    assert len(Path("site.yaml").read_text().splitlines()) < 15
    assert len(Path("site.tools/desk.jsonl").read_text().splitlines()) == 200

    imported({"tools": fillers(200)}, name="copy", base_url="http://127.0.0.1:9")
    run("export", "site.yaml")

    assert len(Path("site.yaml").read_text().splitlines()) < 50


def test_a_document_beside_the_file_is_read_at_each_apply():
    source = {"name": "pets", "kind": "openapi", "url": "http://127.0.0.1:9", "document": "p.json"}
    Path("p.json").write_text(json.dumps({"openapi": "3.1.0", "paths": {"/pets": OPERATIONS}}))

    assert "1 added: pets_list" in apply(sources=[source | {"settings": {"methods": ["GET"]}}])
    assert "1 added: pets_add" in apply(sources=[source])
    assert "Nothing to change" in apply(sources=[source]) and tool("pets_add").enabled


def test_an_export_names_the_variable_that_was_applied_for_that_address_only(monkeypatch):
    monkeypatch.setenv("OUR_KEY", "model-secret")
    model = {"name": "fast", "wire": "openai-chat", "model": "f", "api_key_env": "OUR_KEY"}
    apply(models=[model := model | {"base_url": "http://127.0.0.1:9"}])
    assert yaml.safe_load(run("export")) == {"models": [model]}

    row = ConnectedModel.objects.get()
    row.base_url = "http://127.0.0.1:10"
    save_model(row, key="another-secret")

    assert "OUR_KEY" not in run("export")


def test_no_key_in_a_models_address_headers_or_options_is_printed(monkeypatch):
    key = "sk0123456789abcdef"
    model = {"name": "fast", "wire": "openai-chat", "model": "f"}
    model["base_url"] = f"http://127.0.0.1:9/k/{key}/v1?api-version=2024-10-21&sig=hunter2&{key}"
    model["headers"] = {"X-Config": json.dumps({"k": f"{key}0123"}), "api-key": "{key}"}
    model["options"] = {"servers": [{"token": "hunter3"}], "effort": "low", "max_tokens": 9}
    shown, stored = apply(models=[model]), model_to_dict(ConnectedModel.objects.get(), ["options"])

    exported = run("export")

    assert not re.search(f"{key}|hunter", shown + exported)
    assert all(text in exported for text in ("/v1?api-version=2024-10-21&", "low", "{key}"))
    assert "Nothing to change" in apply(exported)
    ConnectedModel.objects.all().delete()
    for name in re.findall(r"(?m)^#   (\w+)$", exported):
        monkeypatch.setenv(name, "hunter3")
    apply(exported)
    assert model_to_dict(ConnectedModel.objects.get(), ["options"]) == stored


def test_no_key_in_an_overridden_binding_is_printed():
    imported({"tools": DESK}, base_url="http://127.0.0.1:9")
    binding = {"method": "POST", "path": f"/{'a1' * 8}/send", "headers": {"X-Key": "hunter2"}}
    choose("send_mail", binding=binding)

    exported = run("export")

    assert "a1a1" not in exported and "hunter2" not in exported
    assert "Nothing to change" in apply(exported) and tool("send_mail").binding == binding


HOST_KEY = "k7q2m9x4v1b8n3c6z5"


def test_no_key_in_a_host_name_is_printed(monkeypatch):
    host = f"https://{HOST_KEY}.hooks.invalid:8443"
    endpoint = {"name": "ping", "description": "", "method": "POST"}
    source = add_endpoint(**endpoint, url=f"{host}/ping", input_schema=schema_with({})).source
    Credential.objects.create(source=source, kind="client", name="id", oauth_url=f"{host}/token")
    set_secrets(source.credential, Secrets("a-secret"))
    source.credential.save()
    shown = apply(models=[{"name": "fast", "wire": "openai-chat", "model": "f", "base_url": host}])

    exported = run("export")

    assert HOST_KEY not in (shown + exported).lower() and "}.hooks.invalid:8443" in exported
    assert "Nothing to change" in apply(exported)
    Source.objects.all().delete()
    for name in re.findall(r"(?m)^#   (\w+)$", exported):
        monkeypatch.setenv(name, HOST_KEY if "HOST" in name else "a-secret")
    apply(exported)
    assert Source.objects.get().url == host
    assert Credential.objects.get().oauth_url == f"{host}/token"


def test_a_stored_key_does_not_follow_a_variable_to_another_host(monkeypatch):
    url = "https://${TENANT}.models.invalid/${PATH_KEY}/v1"
    models = [{"name": "fast", "wire": "openai-chat", "model": "f", "base_url": url}]
    monkeypatch.setenv("TENANT", "ours")
    monkeypatch.setenv("PATH_KEY", "hunter2")
    apply(models=models)
    monkeypatch.delenv("PATH_KEY")
    assert "Nothing to change" in apply(models=models)

    monkeypatch.setenv("TENANT", "theirs")

    with pytest.raises(CommandError, match="PATH_KEY is not set"):
        apply(models=models)


def test_a_source_that_is_named_after_a_key_must_be_renamed_first():
    url = f"https://{HOST_KEY}.hooks.invalid"
    Source.objects.create(name=f"{HOST_KEY}_hooks_invalid", kind="http", url=url)

    with pytest.raises(CommandError, match=r"Rename them in the admin: k7q2…$"):
        run("export")
