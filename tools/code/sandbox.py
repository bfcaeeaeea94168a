"""Runs Python in WebAssembly, in a new process, and answers what the code asks of the worker.

A message is a line of JSON that ends with a size, and then that many bytes. The sandbox sends
`[function, name, size]`, and the worker `[kind, headers, size]`. The worker's first message is the
code, and the sandbox's last is `done` or `failed`. Results cross as text and are parsed inside,
where the limits on CPU and memory apply.
"""

import asyncio
import json
import os
import re
import socket
import subprocess
import sys
import threading
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack, closing
from itertools import chain
from typing import Literal, NamedTuple

from django.conf import settings

from tools.code import RUN_LIMITS
from tools.results.parts import Spool

CHUNK_BYTES = 1 << 18
NOT_SET_UP = "Not run: the sandbox could not be set up. The server's log tells an admin why."
BROKE_OFF = "The sandbox broke off. Try simpler code, or less data at once."
MAX_OUTPUT_BYTES = 1_000_000

# For each error, the advice of the first pattern that matches the start of a line.
_ADVICE = {
    r"ModuleNotFoundError": "There is only the standard library, and nothing can be installed.",
    r"NameError: name": (
        "Each run starts afresh, so import or define it. Run a tool with call(name, arguments)."
    ),
    r"TypeError: call\(\)": 'Give the arguments as one dict: call("name", {{"key": "value"}}).',
    r"TypeError: the JSON object must be": "Results are already parsed, so leave json.loads out.",
    r"TypeError.*Decimal": (
        "A result's fractions are Decimal if a float would round any. Convert other numbers with "
        "Decimal(str(x)), and write one into JSON as str(x) or float(x)."
    ),
    r"FileNotFoundError|PermissionError|URLError": (
        "There are no files or network. A file is in a variable such as file_1, and "
        "save(name, content) makes one."
    ),
    r"RuntimeError: can't start new thread": "There are no threads. Use a plain loop.",
    r"MemoryError": "Code may hold {memory:,} MB. Total as you go, and keep no copies.",
    r"TimeoutError$": "Code may compute for {cpu:g} s. Look for an endless loop, or do less.",
}


class CodeError(Exception):
    """Raised when sandboxed code fails or passes a limit. The message is shown to the model."""


class Value(NamedTuple):
    """A message from the worker to sandboxed code: text, JSON, pickled rows or an error."""

    kind: Literal["text", "json", "rows", "error"] = "text"
    data: bytes = b""
    headers: Mapping[str, str] = {}


# Takes a name and bytes, both untrusted. A `CodeError` is raised in the code, as RuntimeError.
HostFunction = Callable[[str, Spool], Awaitable[Value]]


class _ForkServer:
    """Starts the helper process that forks sandboxes, and restarts it if it has died."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._requests: socket.socket | None = None

    def request_run(self, sockets: list[socket.socket]) -> "subprocess.Popen[bytes]":
        memory = settings.TOOLCRIB_CODE_MEMORY_MB * 1_000_000
        limits = RUN_LIMITS.pack(settings.TOOLCRIB_CODE_CPU_SECONDS, memory)
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._start()
            assert self._process and self._requests
            socket.send_fds(self._requests, [limits], [each.fileno() for each in sockets])
            return self._process

    def _start(self) -> None:
        if self._requests:
            self._requests.close()
        self._requests, theirs = socket.socketpair()
        self._requests.setblocking(False)
        # No secrets: only where to find the packages and the cache.
        env = {name: os.environ[name] for name in ("HOME", "XDG_CACHE_HOME") if name in os.environ}
        env["PYTHONPATH"] = os.pathsep.join(sys.path)
        command = [sys.executable, "-P", "-m", "tools.code.fork_server"]
        with theirs:
            self._process = subprocess.Popen(
                command, stdin=theirs.fileno(), env=env, start_new_session=True
            )


_fork_server = _ForkServer()


class Sandbox:
    """Runs one script in a WebAssembly process, and answers its requests with `functions`.

    `on_delay` is called each second while the sandbox is still being built.
    """

    def __init__(self, functions: Mapping[str, HostFunction], on_delay: Callable[[], None]) -> None:
        self._functions, self._on_delay = functions, on_delay
        self._printed = bytearray()

    @property
    def printed(self) -> str:
        return self._printed[:MAX_OUTPUT_BYTES].decode(errors="replace")

    async def run(self, code: str) -> str:
        """Run the code and return its last expression as text. Raises `CodeError` on failure."""
        with ExitStack() as stack:
            ours, theirs = zip(socket.socketpair(), socket.socketpair(), strict=True)
            for each in theirs:
                stack.enter_context(each)
            self._reader, self._writer = await asyncio.open_unix_connection(sock=ours[0])
            stack.callback(self._writer.transport.abort)
            output, lifeline = await asyncio.open_unix_connection(sock=ours[1])
            stack.enter_context(closing(lifeline))  # Closing it ends the process.
            await self._wait_for_start(_fork_server.request_run(list(theirs)))
            for each in theirs:  # No sooner, since macOS drops a socket that is closed in transit.
                each.close()
            printing = asyncio.create_task(self._collect(output, lifeline))
            stack.callback(printing.cancel)
            try:
                has_failed, text = await self._converse(code)
            except (asyncio.IncompleteReadError, ConnectionError):
                has_failed, text = True, BROKE_OFF
            self._writer.transport.abort()
            await printing
        if len(self._printed) > MAX_OUTPUT_BYTES:
            raise CodeError(f"Code may print {MAX_OUTPUT_BYTES:,} bytes, so print a summary.")
        if has_failed:
            raise CodeError(_with_advice(text))
        return text

    async def _wait_for_start(self, server: "subprocess.Popen[bytes]") -> None:
        while True:
            try:
                async with asyncio.timeout(1):
                    await self._reader.readline()
                return
            except TimeoutError:
                if server.poll() is not None:
                    raise CodeError(NOT_SET_UP) from None
                self._on_delay()

    async def _collect(self, output: asyncio.StreamReader, lifeline: asyncio.StreamWriter) -> None:
        """Read what the code prints, and end its process if that passes the size limit."""
        while len(self._printed) <= MAX_OUTPUT_BYTES and (chunk := await output.read(CHUNK_BYTES)):
            self._printed += chunk
        lifeline.close()

    async def _converse(self, code: str) -> tuple[bool, str]:
        """Send the code and answer its requests. Returns (failed, final value or error)."""
        await self._send(Value("text", code.encode(errors="replace")))
        while True:
            function, name, data = await self._receive()
            if function in ("done", "failed"):
                if data.size > MAX_OUTPUT_BYTES:
                    return True, (
                        f"The last expression is over {MAX_OUTPUT_BYTES:,} bytes long. "
                        "End with a summary, or give it to the user with save(name, text)."
                    )
                return function == "failed", data.read().decode(errors="replace")
            if function not in self._functions:
                return True, BROKE_OFF
            try:
                answer = await self._functions[function](name, data)
            except CodeError as error:
                answer = Value("error", str(error).encode(errors="replace"))
            await self._send(answer)

    async def _receive(self) -> tuple[str, str, Spool]:
        try:
            head = json.loads(await self._reader.readline())
        except (ValueError, RecursionError):
            head = None
        match head:
            case [str(function), str(name), int(size)]:
                if size > (limit := max(settings.TOOLCRIB_MAX_RESPONSE_BYTES, MAX_OUTPUT_BYTES)):
                    raise CodeError(f"Code may save, send or end with {limit:,} bytes at most.")
                data = Spool()
                while data.size < size:
                    data.write(await self._reader.readexactly(min(size - data.size, CHUNK_BYTES)))
                return function, name, data
        return "", "", Spool()

    async def _send(self, value: Value) -> None:
        head = json.dumps([value.kind, dict(value.headers), len(value.data)])
        chunks = (
            value.data[at : at + CHUNK_BYTES] for at in range(0, len(value.data), CHUNK_BYTES)
        )
        for chunk in chain([f"{head}\n".encode()], chunks):
            await self._writer.drain()  # First, since it raises if the process has ended.
            self._writer.write(chunk)


def _with_advice(problem: str) -> str:
    """Append a hint on how to fix the code to an exception's text, if one is known for it."""
    matching = (text for start, text in _ADVICE.items() if re.search(f"(?m)^(?:{start})", problem))
    limits = {"memory": settings.TOOLCRIB_CODE_MEMORY_MB, "cpu": settings.TOOLCRIB_CODE_CPU_SECONDS}
    return f"{problem}\n{next(matching, '').format(**limits)}".rstrip()
