import json
import sys
from pathlib import Path

import pytest

from tests.mcp_servers.desk import NAMES
from tests.mcp_servers.helpers import DESK, answer
from tests.sources.helpers import import_command
from tools.credentials.shared import Secrets, set_secrets
from tools.models import Credential, Source, Tool
from tools.sources import SourceError
from tools.sources.mcp import is_servers_file, sources_in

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
    manual = (Path(__file__).parents[2] / "docs/mcp.md").read_text()
    example = json.loads(manual.split("```json")[1].split("```")[0])

    found, skipped = sources_in(example, name="team")

    assert ([each.source.name for each in found], skipped) == (["team-time", "team-desk"], {})


def test_an_openapi_document_is_not_taken_for_one():
    assert not is_servers_file({"openapi": "3.1.0", "servers": [{"url": "/"}]})


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        (TIME | {"disabled": True}, "disabled"),
        (TIME | {"env": {"KEY": "${env:OPENAI_API_KEY}"}}, "in place of ${env:OPENAI_API_KEY}"),
        (TIME | {"args": ["${DIR:-hunter2}"]}, "in place of ${DIR}"),
        (TIME | {"envFile": ".env"}, "envFile"),
        (TIME | {"args": "hunter2"}, '"args" has the wrong type'),
        (TIME | {"args": ["a\0"]}, "characters"),
        ({"type": "sse", "url": "https://a.example/sse"}, "SSE"),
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


def test_a_file_with_nothing_usable_is_refused():
    with pytest.raises(SourceError, match="time: It is disabled"):
        sources_in({"mcpServers": {"time": TIME | {"disabled": True}}}, name="clock")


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
