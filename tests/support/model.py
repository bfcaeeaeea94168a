"""A scripted model on loopback that speaks all three wires, and refuses what real ones refuse."""

import asyncio
import json
import threading
from collections import deque
from dataclasses import dataclass, field
from functools import partial

from aiohttp import web

from tests.support.model_requests import Request
from tests.support.model_streams import frames

PATHS = {
    "anthropic": "/v1/messages",
    "openai-chat": "/v1/chat/completions",
    "openai-responses": "/v1/responses",
}


@dataclass
class Script:
    """One reply. "drop" and "stall" come after all its content, in place of the ending."""

    text: str = ""
    reasoning: str = ""
    calls: list[tuple[str, list[str]]] = field(default_factory=list)  # Name, argument fragments.
    pause: float = 0  # Before each word and fragment.
    ending: str = "complete"  # Or "cut_off", "drop", "stall".
    status: int = 200
    error: dict | str = "Scripted failure."  # With a status other than 200.
    headers: dict = field(default_factory=lambda: {"Retry-After": "0"})
    raw: bytes | None = None  # Sent in place of the generated stream.


def fragments(text, size=5):
    return [text[start : start + size] for start in range(0, len(text), size)]


class ScriptedModel:
    """Set OPENAI_BASE_URL to `url + "/v1"` and ANTHROPIC_BASE_URL to `url`."""

    def __init__(self, port=0):
        self._port = port
        self.streams_open = 0
        self.reset()

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *exception):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def reset(self):
        self.requests = []
        self.violations = []
        self.listed = [{"id": "scripted"}]  # What /v1/models lists.
        self.loaded = []  # What Ollama's /api/ps lists.
        self.respond = None  # A function from a request to a Script, used when none is queued.
        self._queue = deque()

    def will(self, *scripts):
        self._queue.extend(scripts)

    def will_say(self, text, pause=0):
        self.will(Script(text=text, pause=pause))

    def will_call(self, name, /, **arguments):
        self.will(Script(calls=[(name, fragments(json.dumps(arguments)))]))

    async def _start(self):
        app = web.Application(client_max_size=100_000_000)
        app.add_routes(web.post(path, partial(self._answer, wire)) for wire, path in PATHS.items())
        app.add_routes([web.get("/v1/models", self._list), web.get("/api/ps", self._list_loaded)])
        self._runner = web.AppRunner(
            app, handler_cancellation=True, access_log=None, shutdown_timeout=0.1
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, backlog=2048).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _list(self, http):
        return web.json_response({"data": self.listed})

    async def _list_loaded(self, http):
        return web.json_response({"models": self.loaded})

    async def _answer(self, wire, http):
        request = Request(wire, json.loads(await http.read()), http.headers)
        request.port = http.transport.get_extra_info("peername")[1]
        self.requests.append(request)
        if violations := request.violations():
            self.violations += violations
            script = Script(status=400, error="; ".join(violations))
        elif self._queue:
            script = self._queue.popleft()
        else:
            script = self.respond(request) if self.respond else Script(text="Done.")
        if script.status != 200:
            error = script.error if isinstance(script.error, dict) else {"message": script.error}
            return web.json_response({"error": error}, status=script.status, headers=script.headers)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        self.streams_open += 1
        try:
            await response.prepare(http)
            await self._stream(script, request, response, http.transport)
        except ConnectionError:
            pass  # The client left.
        finally:
            self.streams_open -= 1
        return response

    async def _stream(self, script, request, response, transport):
        for is_content, data in frames(request, script):
            if is_content and script.pause:
                await asyncio.sleep(script.pause)
            await response.write(data)
        if script.ending == "stall":
            await asyncio.Event().wait()
        elif script.ending == "drop":
            await asyncio.sleep(0.02)  # So that the client reads what was sent first.
            transport.close()
