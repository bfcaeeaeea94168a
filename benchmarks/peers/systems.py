"""How each system is started, and how one turn is asked of it."""

import asyncio
import json
import os
import random
import subprocess
import sys
import time
import venv
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from itertools import cycle
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import urlopen
from uuid import uuid4

import aiohttp
import psutil

from assistant.embedded.home import Home
from assistant.embedded.servers import running_servers
from benchmarks.rules import write_site
from tests.support.cluster import free_port

Hear = Callable[[bytes], None]
HERE = Path(__file__).parent


class System:
    name: str
    ready_path = "/"
    headers: dict[str, str] = {}

    def __init__(self, *, folder: Path, tools: Path, model_url: str, environments: Path) -> None:
        self.folder, self.tools, self.environments = folder, tools, environments
        self.model_url, self.port = model_url, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.cleanup = ExitStack()
        self.helpers: list[int] = []  # The ids of servers that it needs and does not start.
        inherited = {k: v for k, v in os.environ.items() if k not in ("DATABASE_URL", "REDIS_URL")}
        self.env = inherited | {"OPENAI_BASE_URL": f"{model_url}/v1", "OPENAI_API_KEY": "unused"}

    def command(self) -> Sequence[object]:
        raise NotImplementedError

    async def set_up(self, http: aiohttp.ClientSession) -> None:
        """Once, after the first start."""

    async def connect(self, http: aiohttp.ClientSession) -> None:
        """After the last start."""

    async def turn(self, http: aiohttp.ClientSession, text: str, hear: Hear) -> None:
        raise NotImplementedError

    def start(self) -> float:
        """The seconds until it answers."""
        command = [str(word) for word in self.command()]
        started = time.monotonic()
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                command, env=self.env, cwd=self.folder, stdout=log, stderr=log
            )
        while self.process.poll() is None and time.monotonic() < started + 600:
            with suppress(OSError):
                with suppress(HTTPError):
                    urlopen(self.url + self.ready_path, timeout=5).close()
                return time.monotonic() - started
            time.sleep(0.02)
        raise RuntimeError(f"{self.name} did not start:\n{(self.folder / 'log').read_text()}")

    def stop(self) -> None:
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(40)
        self.process.kill()

    def processes(self) -> list[psutil.Process]:
        roots = [psutil.Process(pid) for pid in (self.process.pid, *self.helpers)]
        return [*roots, *(child for root in roots for child in root.children(recursive=True))]

    def python_with(self, name: str, *installs: str) -> Path:
        """A peer gets an environment of its own, installed on first use."""
        python = self.environments / name / "bin/python"
        if not python.exists():
            venv.create(python.parents[1], with_pip=True)
            for packages in installs:
                subprocess.run([python, "-m", "pip", "install", *packages.split()], check=True)
        return python

    def uvicorn(self, python: object, app: str) -> list[object]:
        quiet = ["--no-access-log", "--lifespan", "off", "--timeout-keep-alive", "600"]
        return [python, "-m", "uvicorn", "--app-dir", HERE, "--port", self.port, *quiet, app]

    async def stream(self, http: aiohttp.ClientSession, path: str, body: Any, hear: Hear) -> None:
        async with http.post(self.url + path, json=body, headers=self.headers) as response:
            response.raise_for_status()
            async for data in response.content.iter_any():
                hear(data)


class Toolcrib(System):
    """Asked as its page asks, by signed-in users who take turns."""

    name, ready_path, workers = "Toolcrib", "/healthz", 1
    model = "openai-chat:paced"
    toolcrib = [sys.executable, "-m", "assistant"]
    phases = random.Random(0)

    def command(self) -> Sequence[object]:
        self.env |= {
            "PYTHONPATH": str(HERE.parents[1]),
            "TOOLCRIB_HOME": str(self.folder / "home"),
            "TOOLCRIB_MODELS": self.model,
            "TOOLCRIB_PROFILE_MODEL": "off",
            "TOOLCRIB_TURNS_PER_MINUTE": "1000000",
            "TOOLCRIB_TURNS_AT_ONCE": "10000",
        }
        return [*self.toolcrib, "up", "--port", self.port, "--workers", self.workers]

    async def set_up(self, http: aiohttp.ClientSession) -> None:
        options = ["--base-url", f"{self.model_url}/tools", "--grant", "all", "--trust-hints"]
        self.run("import_tools", str(self.tools), "--source", "all", *options)
        tools = json.loads(self.tools.read_text())["tools"]
        self.run("apply", write_site(self.folder / "site.yaml", source="all", tools=tools))
        printed = self.run("shell", "--no-imports", "-c", (HERE / "sessions.py").read_text())
        self.users = cycle(json.loads(printed))

    def run(self, *words: str) -> str:
        return subprocess.check_output([*self.toolcrib, *words], env=self.env, text=True)

    async def turn(self, http: aiohttp.ClientSession, text: str, hear: Hear) -> None:
        """One message in a new chat.

        An open page also counts its approvals each minute, so some turns meet that request.
        """
        url, headers = f"{self.url}/api/conversations/", next(self.users)

        async def count_approvals() -> None:
            await asyncio.sleep(self.phases.uniform(0, 60))
            async with http.get(f"{self.url}/api/approvals/summary/", headers=headers) as response:
                response.raise_for_status()
                await response.read()

        counting = asyncio.create_task(count_approvals())
        body = {"text": text, "model": self.model, "assistant": "team"}
        key = {"Idempotency-Key": uuid4().hex}
        async with http.post(url, json=body, headers=headers | key) as response:
            response.raise_for_status()
            async for data in response.content.iter_any():
                hear(data)
        if not counting.cancel():
            counting.result()


class TwoWorkers(Toolcrib):
    name, workers = "Toolcrib, two workers", 2


class PydanticAI(System):
    name = "Pydantic AI"

    def command(self) -> Sequence[object]:
        self.env |= {"TOOLS": str(self.tools), "PYDANTIC_AI_NO_VERSION_CHECK": "1"}
        python = self.python_with("peer", "pydantic-ai-slim[openai,ui] starlette uvicorn[standard]")
        return self.uvicorn(python, "pydantic_app:app")

    async def turn(self, http: aiohttp.ClientSession, text: str, hear: Hear) -> None:
        message = {"id": "1", "role": "user", "parts": [{"type": "text", "text": text}]}
        body = {"trigger": "submit-message", "id": "chat", "messages": [message]}
        await self.stream(http, "/chat", body, hear)


class BareRelay(System):
    name = "Bare relay"

    def command(self) -> Sequence[object]:
        return self.uvicorn(sys.executable, "relay_app:app")

    async def turn(self, http: aiohttp.ClientSession, text: str, hear: Hear) -> None:
        await self.stream(http, "/", text, hear)


class OpenWebUI(System):
    """On Postgres, with its own model requests off. Tokens come over Socket.IO, as in its page."""

    name, ready_path = "Open WebUI", "/health"

    def command(self) -> Sequence[object]:
        home = Home(self.folder / "home")
        if not self.helpers:
            postgres = self.cleanup.enter_context(running_servers(home)).postgres
            self.helpers = [postgres.process.pid] if postgres.process else []
        off = ("OLLAMA_API", "TITLE_GENERATION", "TAGS_GENERATION", "FOLLOW_UP_GENERATION")
        self.env |= {f"ENABLE_{feature}": "false" for feature in off} | {
            "DATA_DIR": str(self.folder),
            "DATABASE_URL": home.database_url,
            "OFFLINE_MODE": "true",
            "ANONYMIZED_TELEMETRY": "false",
            "OPENAI_API_BASE_URL": f"{self.model_url}/v1",
            "RAG_OPENAI_API_BASE_URL": f"{self.model_url}/v1",
            "RAG_EMBEDDING_ENGINE": "openai",
        }
        program = self.python_with("webui", "torch==2.13.0", "open-webui[postgres]").parent
        return [program / "open-webui", "serve", "--host", "127.0.0.1", "--port", self.port]

    async def set_up(self, http: aiohttp.ClientSession) -> None:
        account = {"name": "Load", "email": "load@example.org", "password": uuid4().hex}
        self.token = (await self.post(http, "/api/v1/auths/signup", account))["token"]
        self.headers = {"Authorization": f"Bearer {self.token}"}
        methods = "".join(map(_as_method, json.loads(self.tools.read_text())["tools"]))
        tools = {"id": "all", "name": "all", "meta": {}, "content": f"class Tools:\n{methods}"}
        await self.post(http, "/api/v1/tools/create", tools)
        meta = {"capabilities": {"builtin_tools": False}}
        model = {"id": "own", "base_model_id": "paced", "name": "own", "meta": meta, "params": {}}
        await self.post(http, "/api/v1/models/create", model)

    async def connect(self, http: aiohttp.ClientSession) -> None:
        (await http.get(f"{self.url}/api/models", headers=self.headers)).release()
        path = "/ws/socket.io/?EIO=4&transport=websocket"
        socket = await http.ws_connect(self.url + path, max_msg_size=0)
        await socket.receive()
        await socket.send_str(f'40{{"token": "{self.token}"}}')
        self.session = json.loads((await socket.receive_str())[2:])["sid"]
        self.turns: dict[str, tuple[Hear, asyncio.Event]] = {}
        self.listening = asyncio.create_task(self.listen(socket))

    async def listen(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        async for message in socket:
            if message.data == "2":
                await socket.send_str("3")
            elif message.data.startswith('42["events"'):
                event = json.loads(message.data[2:])[1]
                if turn := self.turns.get(event.get("message_id")):
                    hear, done = turn
                    hear(message.data.encode())
                    if (event["data"].get("data") or {}).get("done"):
                        done.set()

    async def turn(self, http: aiohttp.ClientSession, text: str, hear: Hear) -> None:
        id, done = str(uuid4()), asyncio.Event()
        self.turns[id] = hear, done
        message = {"id": str(uuid4()), "role": "user", "content": text, "parentId": None}
        body = {"model": "own", "stream": True, "tool_ids": ["all"], "session_id": self.session}
        body |= {"id": id, "parent_id": None, "user_message": message, "messages": [message]}
        await self.post(http, "/api/chat/completions", body)
        await done.wait()
        del self.turns[id]

    async def post(self, http: aiohttp.ClientSession, path: str, body: Any) -> Any:
        async with http.post(self.url + path, json=body, headers=self.headers) as response:
            response.raise_for_status()
            return await response.json()


def _as_method(tool: dict[str, Any]) -> str:
    """Open WebUI reads its tools from Python source, so nested schemas become flat parameters."""
    fields = tool["inputSchema"].get("properties", {})
    parameters = "".join(f", p{number}: str = ''" for number in range(len(fields)))
    lines = [
        f":param p{n}: {field.get('description', '')}" for n, field in enumerate(fields.values())
    ]
    name, docstring = tool["name"].replace("-", "_"), "\n".join([tool["description"], *lines])
    return f"    async def {name}(self{parameters}):\n        {docstring!r}\n        return 'ok'\n"


SYSTEMS = {
    "toolcrib": Toolcrib,
    "pydantic-ai": PydanticAI,
    "open-webui": OpenWebUI,
    "relay": BareRelay,
    "two-workers": TwoWorkers,
}
