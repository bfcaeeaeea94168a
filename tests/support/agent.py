"""An MCP client that speaks plain HTTP, so that a test can send exactly what it wants."""

import httpx

from tools.text import compact


class Told(dict):
    """A tool's result."""

    @property
    def text(self):
        return self["content"][0]["text"]

    @property
    def failed(self):
        return self.get("isError", False)

    @property
    def pending(self):
        return self.get("structuredContent", {})


class Agent:
    def __init__(self, url, token, **query):
        self.token = token
        headers = {
            "Authorization": f"Bearer {token}",
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
            "MCP-Protocol-Version": "2025-11-25",
        }
        self.http = httpx.Client(
            base_url=url, headers=headers, params=query, timeout=60, trust_env=False, verify=False
        )

    def posts(self, method="ping", params="{}", **options):
        body = f'{{"jsonrpc": "2.0", "id": 1, "method": "{method}", "params": {params}}}'
        return self.http.post("/mcp", content=body, **options)

    def asks(self, method, params="{}", **options):
        return self.posts(method, params, **options).raise_for_status().json()["result"]

    def lists(self):
        return {tool["name"]: tool for tool in self.asks("tools/list")["tools"]}

    def uses(self, tool, /, **arguments):
        return Told(self.asks("tools/call", compact({"name": tool, "arguments": arguments})))

    def calls(self, tool, /, **arguments):
        return self.uses("call_tool", name=tool, arguments=arguments)

    def collects(self, id):
        return self.uses("call_result", id=id)


def tools_token(person, **fields):
    made = person.http.post("/api/tokens/", json={"name": "editor", "scope": "tools", **fields})
    return made.raise_for_status().json()["secret"]


def agent_of(url, person, **query):
    return Agent(url, tools_token(person), **query)
