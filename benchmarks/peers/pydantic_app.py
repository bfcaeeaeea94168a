"""Pydantic AI behind Starlette: no auth, database or selection, and tools that answer at once."""

import json
import os
from pathlib import Path

from pydantic_ai import Agent, Tool
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.ui.vercel_ai import VercelAIAdapter
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route


async def answer(**arguments: object) -> str:
    return "ok"


listed = json.loads(Path(os.environ["TOOLS"]).read_text())["tools"]
tools = [Tool.from_schema(answer, t["name"], t["description"], t["inputSchema"]) for t in listed]
agent = Agent(OpenAIChatModel("paced"), tools=tools)


async def chat(request: Request) -> Response:
    return await VercelAIAdapter.dispatch_request(request, agent=agent)


app = Starlette(routes=[Route("/chat", chat, methods=["POST"])])
