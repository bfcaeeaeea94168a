import json
import sys

import pytest

from tests import ROOT
from tests.tools.sources.helpers import import_command, imported
from tests.tools.sources.mcp.desk import NAMES
from tests.tools.sources.mcp.helpers import DESK, answer
from tools.credentials.shared import Secrets, set_secrets
from tools.errors import SourceError
from tools.models import Credential, Source, Tool
from tools.sources.mcp.servers_file import is_servers_file, sources_in
from tools.tasks import sync_one

TIME = {"command": "uvx", "args": ["mcp-server-time"]}


@pytest.mark.parametrize(
    "document",
    [
        {"mcpServers": {"time": TIME}, "globalShortcut": ""},
        {"servers": {"time": TIME | {"type": "stdio"}}, "inputs": []},
        {"mcp": {"servers": {"time": TIME}}},
    ],
)
def test_each_apps_file_gives_the_same_source(document):
    [found] = sources_in(document, name="clock").found

    assert is_servers_file(document)
    assert (found.source.name, found.source.url, found.source.config) == ("clock", "", TIME)


def test_the_manuals_example_gives_the_sources_that_it_names():
    manual = (ROOT / "docs/mcp.md").read_text()
    example = json.loads(manual.split("```json")[1].split("```")[0])

    found, skipped = sources_in(example, name="team")

    assert ([each.source.name for each in found], skipped) == (["team-time", "team-desk"], {})


def test_placeholders_that_need_no_environment_are_filled_in(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    monkeypatch.setenv("LEVEL", "from-our-environment")
    args = ["${userHome}${/}notes", "${LEVEL:-info}", "Authorization:${AUTH}"]
    entry = {"command": "bridge", "args": args, "env": {"AUTH": "${KEY:-open}"}}

    [found], _ = sources_in({"mcpServers": {"notes": entry}}, name="notes")

    assert found.source.config["args"] == ["/home/ada/notes", "info", "Authorization:${AUTH}"]
    assert found.extras == {"AUTH": "open"}


def test_an_openapi_document_is_not_taken_for_one():
    assert not is_servers_file({"openapi": "3.1.0", "servers": [{"url": "/"}]})


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        (TIME | {"disabled": True}, "disabled"),
        (TIME | {"env": {"KEY": "${env:OPENAI_API_KEY}"}}, "in place of ${env:OPENAI_API_KEY}"),
        ({"url": "https://a.example/${userHome}"}, "in place of ${userHome}"),
        (TIME | {"envFile": ".env"}, "envFile"),
        (TIME | {"args": "hunter2"}, '"args" has the wrong type'),
        (TIME | {"args": ["a\0"]}, "characters"),
        ({"url": "https://me:hunter2@a.example"}, "passwords"),
        ({"url": "https://[a.example"}, "full address"),
        ({"url": "https://a.example", "headers": {"X-Key": "hunter2\r\nX: y"}}, "one line"),
        ({}, 'a "command" or a "url"'),
        ("hunter2", "must be an object"),
    ],
)
def test_an_unusable_entry_is_skipped_with_a_reason_that_quotes_no_secret(entry, reason):
    found, skipped = sources_in({"mcpServers": {"My Time": TIME, "bad": entry}}, name="mine")

    assert [each.source.name for each in found] == ["mine-my-time"]
    assert reason in skipped["bad"] and "hunter2" not in skipped["bad"]


def test_a_file_with_nothing_usable_is_refused(db):
    with pytest.raises(SourceError, match="time: It is disabled"):
        imported({"mcpServers": {"time": TIME | {"disabled": True}}})


def test_an_imported_file_works_and_leaves_its_secrets_encrypted(
    transactional_db, server, call, tmp_path
):
    servers = {
        "local": {"command": sys.executable, "args": [DESK], "env": {"KEY": "hunter2", "N": 3}},
        "remote": {"url": server.url, "headers": {"Authorization": "Bearer hunter3"}},
    }
    file = tmp_path / "mcp.json"
    file.write_text(json.dumps({"mcpServers": servers}), encoding="utf-8-sig")

    printed = import_command(file, "--source", "desk", "--trust-hints")

    local, remote = Source.objects.filter(kind="mcp")
    assert local.tools.count() == remote.tools.count() == len(NAMES)
    assert [tool.name_at_source for tool in local.tools.filter(read_only=True)] == ["whoami"]
    assert answer(call(local, "whoami"))["environment"]["N"] == "3"
    assert answer(call(remote, "whoami"))["authorization"] == "[redacted]"
    stored = [list(m.objects.values()) for m in (Source, Credential, Tool)]
    assert "hunter" not in f"{stored}{printed}"


def test_importing_again_keeps_the_credential_that_an_admin_entered(
    transactional_db, server, tmp_path
):
    file, seen = tmp_path / "mcp.json", set()
    file.write_text(json.dumps({"mcpServers": {"desk": {"url": server.url}}}))
    import_command(file, "--source", "desk")
    credential = Credential(source=Source.objects.get(name="desk"), kind="bearer")
    set_secrets(credential, Secrets("hunter2"))
    credential.save()

    async def watch(request):
        seen.add(request.headers.get("Authorization"))

    server.front = watch
    import_command(file, "--source", "desk")

    assert seen == {"Bearer hunter2"}
    assert Credential.objects.get().sealed == credential.sealed


def test_an_address_that_ends_in_mcp_is_imported_as_a_server(transactional_db, server):
    for _ in range(2):
        printed = import_command(server.url, "--source", "desk")

    assert list(Source.objects.values_list("name", "kind", "url")) == [("desk", "mcp", server.url)]
    assert f"{len(NAMES)} unchanged" in printed


def test_a_server_that_fails_is_named_and_the_others_are_imported(
    transactional_db, server, tmp_path
):
    servers = {"broken": {"command": str(tmp_path / "missing")}, "well": {"url": server.url}}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))

    printed = import_command(tmp_path / "mcp.json", "--source", "desk")

    assert "Skipped broken: The MCP server could not be started" in printed
    assert Source.objects.get().name == "desk-well"


def test_a_file_that_grows_or_shrinks_updates_the_same_sources(transactional_db, server, tmp_path):
    servers = {"a": {"url": server.url}, "b": {"url": f"{server.url}?team=b"}}

    for keys in ("a", "ab", "b"):
        (tmp_path / "mcp.json").write_text(json.dumps({"servers": {k: servers[k] for k in keys}}))
        import_command(tmp_path / "mcp.json", "--source", "desk")

    assert dict(Source.objects.values_list("name", "url")) == {
        "desk": servers["a"]["url"],
        "desk-b": servers["b"]["url"],
    }


def test_a_failed_sync_shows_stderr_to_the_admin_and_logs_none(transactional_db, caplog):
    config = {"command": sys.executable, "args": ["-c", "raise SystemExit('hunter2')"]}
    source = Source.objects.create(name="desk", kind="mcp", config=config)

    sync_one(source.pk)

    assert "hunter2" in source.sync_state.error
    assert "Could not sync" in caplog.text and "hunter2" not in caplog.text
