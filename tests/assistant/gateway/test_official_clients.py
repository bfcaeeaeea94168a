"""The official Python and TypeScript clients work, in both revisions of the protocol."""

import asyncio
import json
import os
import shutil
import subprocess
from pathlib import Path

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

HERE = Path(__file__).parent
LISTED = ["find_tools", "call_tool", "call_result", "run_code"]
RAN = [("find_invoices", {"client": "Acme"}), ("send_mail", {"to": "kim", "body": "Hi"})]
revisions = pytest.mark.parametrize(
    ("mode", "revision"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")]
)


@revisions
def test_the_python_client(site, agent, alice, backend, mode, revision):
    async def use():
        headers = {"Authorization": f"Bearer {agent.token}"}
        async with (
            httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60) as http,
            Client(streamable_http_client(f"{site}/mcp", http_client=http), mode=mode) as client,
        ):
            assert client.protocol_version == revision
            assert [tool.name for tool in (await client.list_tools()).tools] == LISTED
            read, write = [
                await client.call_tool("call_tool", {"name": name, "arguments": arguments})
                for name, arguments in RAN
            ]
            alice.approves(id := write.structured_content["id"])
            return read, await client.call_tool("call_result", {"id": id})

    read, outcome = asyncio.run(use())

    assert "receipt-1" in read.content[0].text and "receipt-2" in outcome.content[0].text
    assert backend.ran == RAN


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    if not shutil.which("npm") and not os.environ.get("CI"):
        pytest.skip("The TypeScript client needs Node.js and npm.")
    folder = tmp_path_factory.mktemp("client")
    for name in ("package.json", "official_client.js"):
        shutil.copy(HERE / name, folder)
    install = ["npm", "install", "--prefer-offline", "--no-audit", "--ignore-scripts", "--silent"]
    subprocess.run(install, cwd=folder, check=True)
    return folder / "official_client.js"


@revisions
def test_the_typescript_client(site, agent, alice, backend, script, mode, revision):
    env = {"SITE": site, "TOKEN": agent.token, "OWNERS_TOKEN": alice.token, "MODE": mode}

    told = json.loads(subprocess.check_output(["node", script], env=os.environ | env))

    assert (told["revision"], told["tools"]) == (revision, LISTED)
    assert "receipt-1" in str(told["read"]) and "receipt-2" in str(told["outcome"])
    assert backend.ran == RAN
