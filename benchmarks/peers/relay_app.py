"""The floor: an ASGI app that passes the model's bytes on, and does nothing else."""

import os
from functools import cache
from typing import Any

import aiohttp
import orjson


@cache
def session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))


async def app(scope: Any, receive: Any, send: Any) -> None:
    messages = [{"role": "user", "content": (await receive())["body"].decode()}]
    await send({"type": "http.response.start", "status": 200, "headers": []})
    while scope["method"] == "POST":
        url, called = f"{os.environ['OPENAI_BASE_URL']}/chat/completions", False
        async with session().post(url, data=orjson.dumps({"messages": messages})) as reply:
            async for data in reply.content.iter_any():
                called |= b"tool_calls" in data
                await send({"type": "http.response.body", "body": data, "more_body": True})
        if not called:
            break
        messages.append({"role": "tool", "tool_call_id": "call12345", "content": "ok"})
    await send({"type": "http.response.body"})
