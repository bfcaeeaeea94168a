"""Sends a prompt to a model and streams its reply, retrying where that is safe."""

import asyncio
import logging
import random
import re
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

import aiohttp
from django.conf import settings
from prometheus_client import Counter

from assistant.providers import http, ollama
from assistant.providers.call_tool import unwrapping
from assistant.providers.context import estimate_usage, tokens_in
from assistant.providers.errors import Failure
from assistant.providers.formats import WIRES, chat, gemini
from assistant.providers.formats.wire import NATIVE_ADDITIONS, UNREADABLE, Json, Reader, dumps
from assistant.providers.prompt import Prompt
from assistant.providers.reply import ProviderError, Reply, Usage
from assistant.providers.retries import Attempt

logger = logging.getLogger(__name__)

MAX_STREAM_BYTES = 500_000_000  # Framing is often a hundred times the text.
RETRIES = Counter(
    "toolcrib_provider_retries", "Requests sent to a model again.", ["cause", "model"]
)
# How open models write a call, up to the tool's name, when their server doesn't parse it.
CALL_AS_TEXT = re.compile(
    r'"name":\s*"([\w-]+)",\s*"(?:arguments|parameters)"'
    r"|(?:<function=|<tool_call>|\[TOOL_CALLS\])\s*([\w-]+)"
)

# The wire and optional fields that each model was last seen to accept.
_accepted: dict[tuple[str, ...], tuple[str, tuple[str, ...]]] = {}


class PromptShortened(Failure):
    """Raised when a prompt was too long for the server, and has been shortened for a retry."""


async def stream_reply(prompt: Prompt, reply: Reply) -> None:
    """Send the prompt to its model, and write the streamed answer into `reply`.

    A failure is retried only before any output. On ProviderError, `reply` keeps what had arrived.
    """
    model = prompt.model
    if model.problem:
        raise ProviderError(model.problem)
    with unwrapping(reply) if prompt.may_add_tools else nullcontext():
        await _stream_with_retries(prompt, reply)
    if prompt.tools and not reply.drafts and (name := _called_in_text(prompt, reply.text)):
        reply.notices.append(
            f"The model wrote a call to {name} as text, so nothing was run. Ask again, or have an "
            "administrator test whether its server reads tool calls."
        )


async def _stream_with_retries(prompt: Prompt, reply: Reply) -> None:
    model = prompt.model
    # The conversation remembers a refusal too, so that every worker sends it the same way.
    refused = any("tools_as_text" in native for native in prompt.own_natives)
    additions = (NATIVE_ADDITIONS,) if model.added_tools == "native" and not refused else ()
    served = (model.base_url, model.wire, model.id, str(model.options), *additions)
    untried = (model.wire, (*WIRES[model.wire].EXTRAS, *chat.known_extras(model), *additions))
    attempt, retries = Attempt(prompt, *_accepted.get(served, untried)), 0
    while failure := await _send_once(attempt, reply):
        cause, wait = "", 0.0
        # Groq may refuse a call after streaming what led to it.
        if failure.is_bad_call and reply.drafts:
            return  # The reply stays failed, so its calls don't run, and the model is told so.
        if not reply.has_begun or failure.is_bad_call:
            if reply.usage.is_estimate:
                reply.usage = Usage()  # Providers don't bill a request that they failed to start.
            cause = "too_long" if isinstance(failure, PromptShortened) else attempt.amend(failure)
            if not cause and failure.is_transient and retries < settings.TOOLCRIB_PROVIDER_RETRIES:
                cause, wait = "passing", _retry_delay(failure, retries)
                retries += 1
        # The provider's own words may quote the user's, so they stay out of the log.
        logger.warning("%s failed with %s; retry: %s", model.name, failure.status, cause or "no")
        if not cause:
            raise ProviderError(failure.explained(secrets=model.secrets)) from failure
        RETRIES.labels(cause, model.name).inc()
        if reply.text:  # The next attempt starts the answer again.
            reply.take_text_as_reasoning(without="")
        await asyncio.sleep(wait)
    _accepted[served] = attempt.wire, (*attempt.extras, *attempt.guessed_extras)


async def _send_once(attempt: Attempt, reply: Reply) -> Failure | None:
    model, wire = attempt.prompt.model, WIRES[attempt.wire]
    body, checksum = await asyncio.to_thread(_encode, attempt)
    reply.native = {"model": model.name, "binding": checksum, "ids": []}
    if chat.GEMINI_TOOLS in attempt.extras:
        reply.real_names = {v: k for k, v in gemini.aliases(attempt.prompt.tools).items()}
    stall, total = settings.TOOLCRIB_STALL_SECONDS, settings.TOOLCRIB_MAX_REPLY_SECONDS
    # The local model answers one request at a time, and is silent to those that wait.
    timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=None if model.is_local else stall)
    try:
        async with (
            asyncio.timeout(total),
            http.send(
                model, wire.PATH, body=body, timeout=timeout, betas=attempt.betas
            ) as response,
        ):
            if response.status != 200:
                return await http.refusal(response)
            attempt.report_to(reply)
            try:
                first = await response.content.readany()
                reply.is_from_ollama = ollama.FINGERPRINT in first
                if reply.is_from_ollama and tokens_in(attempt.prompt) > ollama.SAFE_PROMPT_TOKENS:
                    await _check_ollamas_context(attempt)
                await _read(first, response.content, wire.reader(reply))
            finally:
                estimate_usage(attempt.prompt, reply)
    except Failure as failure:
        return failure
    except aiohttp.SocketTimeoutError:
        raise ProviderError(f"The model sent nothing for {stall:g} seconds. Try again.") from None
    except aiohttp.ClientError as error:
        return http.connection_failure(error)
    except TimeoutError:
        raise ProviderError(f"The reply took more than {total:g} seconds. Try again.") from None
    return None


def _encode(attempt: Attempt) -> tuple[bytes, int]:
    model = attempt.prompt.model
    body, checksum = WIRES[attempt.wire].request(attempt.prompt, attempt.extras)
    body = _with_options(body, model.options)
    return dumps({"model": model.id, "stream": True} | body), checksum


def _with_options(body: Json, options: Mapping[str, Any]) -> Json:
    """Merge a model's options into a request's body. An option set to None removes the field."""
    for name, value in options.items():
        ours = body.pop(name, None)
        # An object with a `type` is one variant among several, so ours may not suit it.
        if isinstance(ours, dict) and isinstance(value, dict) and "type" not in value:
            body[name] = _with_options(ours, value)
        elif value is not None:
            body[name] = value
    return body


async def _check_ollamas_context(attempt: Attempt) -> None:
    """Raise if the prompt is longer than Ollama's real context, shortening it for a retry."""
    model = attempt.prompt.model
    tokens = await ollama.context_tokens(model)
    room = replace(model, context_tokens=tokens).prompt_tokens
    if tokens >= model.context_tokens or tokens_in(attempt.prompt) <= room:
        return
    if attempt.fit_into(room) and tokens_in(attempt.prompt) <= room:
        raise PromptShortened("")
    raise ProviderError(
        f"Ollama gives this model {tokens:,} tokens of context, too few for the instructions and "
        f"tools. Tell an administrator. {ollama.RAISE_IT}"
    )


async def _read(chunk: bytes, content: aiohttp.StreamReader, reader: Reader) -> None:
    try:
        while chunk:
            reader.feed(chunk)
            if content.total_bytes > MAX_STREAM_BYTES:
                raise ProviderError("The provider's stream would not end. Try again.")
            chunk = b"" if reader.is_done else await content.readany()
        if not content.is_eof():
            # The connection can be used again only once the response has ended.
            with suppress(TimeoutError, aiohttp.ClientError):
                await asyncio.wait_for(content.wait_eof(), 0.05)
        reader.close()
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        logger.exception("An event had a shape that its wire doesn't have.")
        raise Failure(UNREADABLE) from error


def _called_in_text(prompt: Prompt, text: str) -> str:
    """The name of an offered tool that the model tried to call in plain text, or ""."""
    written = {first or second for first, second in CALL_AS_TEXT.findall(text)}
    return next((t.name for t in (*prompt.tools, *prompt.added_tools) if t.name in written), "")


def _retry_delay(failure: Failure, retries: int) -> float:
    asked = failure.retry_after
    seconds = asked if asked is not None and asked >= 0 else 2**retries * random.uniform(0.25, 0.5)
    return float(min(seconds, settings.TOOLCRIB_MAX_RETRY_SECONDS))
