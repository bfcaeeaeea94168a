"""The official Python MCP client, signing in with OAuth. test_oauth.py drives it line by line."""

import asyncio
import json
import sys
from urllib.parse import parse_qsl, urlsplit

import httpx2
from mcp import Client
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata


class Storage:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


async def show(url):
    print(json.dumps({"open": url}), flush=True)


async def come_back():
    url = json.loads(await asyncio.to_thread(input))
    return AuthorizationCodeResult(**dict(parse_qsl(urlsplit(url).query)))


async def call(url, back, storage, name, arguments):
    metadata = OAuthClientMetadata(client_name="Python editor", redirect_uris=[back])
    auth = OAuthClientProvider(url, metadata, storage, show, come_back)
    async with (
        httpx2.AsyncClient(auth=auth, trust_env=False, timeout=60) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        return await client.call_tool(name, arguments)


if __name__ == "__main__":
    storage = Storage()
    for order in map(json.loads, sys.stdin):
        if order.pop("expired"):
            storage.tokens.access_token = "expired"
        result = asyncio.run(call(*sys.argv[1:], storage, **order))
        told = {"text": result.content[0].text, "refresh_token": storage.tokens.refresh_token}
        print(json.dumps(told), flush=True)
