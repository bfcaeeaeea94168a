"""Applying changes what the file names, leaves the rest, and keeps secrets at their address."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from django.contrib.auth.models import Group
from django.db import connection

from assistant.accounts.users import add_user
from assistant.models import ConnectedModel
from tests.assistant.configuration.helpers import apply, refused, run, state, tool
from tests.support.desk import DESK, listed
from tests.tools.sources.helpers import imported
from tests.tools.sources.mcp.helpers import PLAIN
from tools.credentials.shared import read_secrets
from tools.models import Credential, Rule, Source, Tool
from tools.permissions import permitted_tools
from tools.registry import editing

HERE, THERE = "http://127.0.0.1:9", "http://127.0.0.1:10"
MODEL = {"name": "fast", "wire": "openai-chat", "model": "f-1", "base_url": HERE}
SOURCE = {"name": "desk", "kind": "http", "url": HERE, "trust_hints": True}


@pytest.fixture
def desk():
    imported({"tools": DESK}, base_url=HERE, groups=["desk"], trust_hints=True)


def test_a_dry_run_shows_a_diff_and_changes_nothing(monkeypatch):
    apply(models=[MODEL])
    monkeypatch.setenv("FAST_KEY", "first-secret")
    before, changed = state(), MODEL | {"model": "f-2", "api_key_env": "FAST_KEY"}

    shown = apply("", "--dry-run", models=[changed])

    assert "models: fast\n" in shown and "- model: f-1\n+ model: f-2\n" in shown
    assert "key is set" in shown and "first-secret" not in shown and state() == before


def test_a_models_key_is_kept_replaced_and_removed_but_never_moved(monkeypatch):
    keyed = MODEL | {"api_key_env": "FAST_KEY"}
    for key in ("first-secret", "second-secret"):
        monkeypatch.setenv("FAST_KEY", key)
        assert "Applied" in apply(models=[keyed]) and ConnectedModel.objects.get().key() == key
    monkeypatch.delenv("FAST_KEY")

    assert "is kept" in apply(models=[keyed]) and "Nothing to change" in apply(models=[MODEL])
    assert "FAST_KEY is not set" in refused(models=[keyed | {"base_url": THERE}])
    assert "can't be sent" in refused(models=[MODEL | {"base_url": THERE}])
    apply(models=[MODEL | {"base_url": THERE, "api_key_env": ""}])
    assert ConnectedModel.objects.get().key() == ""


def test_a_credential_never_follows_an_address_or_a_kind(desk, monkeypatch):
    credential = {"kind": "bearer", "secret_env": "DESK_TOKEN"}
    monkeypatch.setenv("DESK_TOKEN", "first-secret")
    apply(sources=[SOURCE | {"credential": credential}])
    monkeypatch.delenv("DESK_TOKEN")
    moved = SOURCE | {"url": THERE}

    assert "not kept for a new address" in refused(sources=[moved])
    assert "is not set" in refused(sources=[moved | {"credential": credential}])
    basic = credential | {"kind": "basic", "name": "kim"}
    assert "is not set" in refused(sources=[SOURCE | {"credential": basic}])
    monkeypatch.setenv("DESK_TOKEN", "second-secret")
    apply(sources=[moved | {"credential": credential}])
    assert read_secrets(Credential.objects.get()).secret == "second-secret"


def test_a_commands_secrets_never_follow_it_to_another_command(monkeypatch):
    monkeypatch.setenv("PLAIN_TOKEN", "hunter2")
    settings = {"command": sys.executable, "args": [PLAIN, {"env": "PLAIN_TOKEN"}]}
    source = {"name": "plain", "kind": "mcp", "settings": settings}
    shown = apply(sources=[source | {"credential": {"extras_env": {"TOKEN": "PLAIN_TOKEN"}}}])
    monkeypatch.delenv("PLAIN_TOKEN")

    assert Source.objects.get().config["args"] == [PLAIN, "hunter2"]
    assert "hunter2" not in shown + run("export")
    for args, report in ([{"env": "PLAIN_TOKEN"}], "is not set"), (["-V"], "for TOKEN"):
        assert report in refused(sources=[source | {"settings": settings | {"args": args}}])


def test_a_key_in_a_path_is_kept_but_never_moved_or_shown(monkeypatch):
    hook = {"name": "post", "method": "POST", "path": "/hooks/${HOOK}"}
    source = SOURCE | {"endpoints": [hook | {"input_schema": {"type": "object"}}]}
    keyed = SOURCE | {"name": "keyed", "url": HERE + "/${HOOK}/mcp"}
    monkeypatch.setenv("HOOK", "hunter2")
    shown = apply(sources=[source, keyed])
    monkeypatch.delenv("HOOK")

    assert tool("post").binding["path"] == "/hooks/hunter2"
    assert Source.objects.get(name="keyed").url == f"{HERE}/hunter2/mcp"
    assert "hunter2" not in shown + run("export") and "/hooks/${HOOK}" in run("export")
    assert "Nothing to change" in apply(sources=[source, keyed])
    assert "HOOK is not set" in refused(sources=[source | {"url": THERE}])
    for url in (THERE + "/${HOOK}/mcp", HERE + "/${HOOK}/other"):
        assert "HOOK is not set" in refused(sources=[keyed | {"url": url}])


def test_a_value_that_is_written_out_is_applied_although_the_diff_hides_it(monkeypatch):
    monkeypatch.setenv("PART", "hunter2")
    for part in ("${PART}", "a1" * 10, "b2" * 10, "v2"):
        assert "Applied" in apply(sources=[SOURCE | {"url": f"{HERE}/{part}"}])
        assert "Applied" in apply(models=[MODEL | {"headers": {"Proxy-Auth": part}}])

    assert f"url: {HERE}/v2" in run("export") and "${PART}" not in run("export")


def test_with_single_sign_on_a_new_user_comes_with_a_warning(settings):
    settings.TOOLCRIB_OIDC_ISSUER = HERE

    assert "would give them another account" in apply(users=["kim"])


def test_what_a_section_leaves_out_is_named(desk):
    apply(models=[MODEL], assistants=[{"name": "old"}], budgets=[{"group": "desk", "cost": 5}])

    shown = apply(assistants=[{"name": "new"}], budgets=[], sources=[])

    assert [line for line in shown.splitlines() if "not in the file" in line] == [
        "These sources are not in the file, and stay as they are: desk",
        "These assistants are not in the file, and stay as they are: old",
        "These budgets are not in the file, and stay as they are: group desk",
    ]


def test_two_applies_at_once_take_turns(transactional_db, backend):
    backend.body, backend.delay = {"tools": DESK}, 0.3
    sources = [SOURCE | {"document_url": backend.url}]
    Path("site.yaml").write_text(json.dumps({"sources": sources}))

    def last_line(_):
        with closing(connection):
            return run("apply", "site.yaml").splitlines()[-1]

    with ThreadPoolExecutor() as threads:
        assert set(threads.map(last_line, range(2))) == {"Applied.", "Nothing to change."}


def test_absent_parts_of_a_source_are_left_and_present_ones_are_complete(desk):
    user = add_user(name="kim", groups=["desk"])
    editing.override(Tool.objects.all(), by=None, enabled=False, description="Ours.", pinned=True)
    assert "Nothing to change" in apply(sources=[SOURCE])

    apply(sources=[SOURCE | {"overrides": [{"tools": ["send_mail"], "calls_per_minute": 5}]}])
    mail = tool("send_mail")
    assert (mail.description, mail.pinned, mail.calls_per_minute) == ("Send an e-mail.", False, 5)
    assert mail.overrides == {} and len(permitted_tools(user).tools) == 2

    shown = apply(sources=[SOURCE | {"grants": [{"user": "kim", "tools": ["find_invoices"]}]}])
    assert "The group desk loses 2 of the tools of desk: find_invoices, send_mail" in shown
    assert "The user kim gains 1 of the tools of desk: find_invoices" in shown
    assert list(permitted_tools(user).tools) == ["find_invoices"]
    assert not Source.objects.get().groups.exists()


def test_applying_twice_leaves_a_gate_that_a_sync_closed(desk):
    schema = {"type": "object", "properties": {"url": {"type": "string"}}}
    source = SOURCE | {"overrides": [{"tools": ["find_invoices"], "input_schema": schema}]}
    apply(sources=[source])
    now_a_read = listed("send_mail", readOnlyHint=True)
    imported({"tools": [DESK[0], now_a_read]}, trust_hints=True)

    assert "Nothing to change" in apply(sources=[source])
    assert tool("find_invoices").sends_outside and not tool("send_mail").read_only


def test_withdrawing_trust_gates_reads_at_once(desk):
    apply(sources=[SOURCE | {"trust_hints": False}])

    assert not tool("find_invoices").read_only


def test_a_source_is_asked_only_when_its_entry_changes(backend):
    backend.body = {"tools": DESK}
    source = SOURCE | {"document_url": backend.url, "deleted": ["send_mail"]}
    apply(sources=[source])
    apply(sources=[source | {"grants": [{"group": "new"}]}])
    assert len(backend.hits) == 1 and Group.objects.get(name="new").tools.count() == 1

    backend.status = 500
    assert "HTTP 500" in refused(sources=[source | {"deleted": []}])
    backend.status = 200
    apply(sources=[source | {"deleted": []}])
    assert Group.objects.get(name="new").tools.count() == 2


def test_a_renamed_tool_stays_under_its_rules(desk):
    apply(rules=[{"name": "four-eyes", "tools": ["send_mail"], "approvers": "managers"}])

    apply(sources=[SOURCE | {"overrides": [{"tools": ["send_mail"], "name": "mail"}]}])
    assert Rule.objects.get().tools == ["mail"]
    editing.override(Tool.objects.filter(name="mail"), by=None, name="post")  # As the admin does.
    assert Rule.objects.get().tools == ["post"]
