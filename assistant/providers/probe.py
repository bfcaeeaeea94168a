"""The admin's checks of a model: list what its server offers, and test a tool call."""

import asyncio
import secrets
import time
from dataclasses import replace
from typing import Any, NamedTuple

from yarl import URL

from assistant.providers import http, ollama
from assistant.providers.client import stream_reply
from assistant.providers.errors import Failure
from assistant.providers.formats import WIRES
from assistant.providers.model import ChatModel
from assistant.providers.prompt import AssistantMessage, PastCall, Prompt, UserMessage
from assistant.providers.reply import ProviderError, Reply, Stop
from tools.calls.arguments import Rejected, parse_strictly
from tools.schemas.spec import ToolSpec

TEST_SECONDS = 120  # docker/nginx.conf must wait longer.
# Azure's /models is its whole catalogue. Only this old version lists what a resource has deployed.
AZURE_DEPLOYMENTS = "/openai/deployments?api-version=2023-03-15-preview"
LOCKERS = ToolSpec(
    "get_locker_code",
    "Get the code that opens a locker.",
    {"type": "object", "properties": {"locker": {"type": "string"}}, "required": ["locker"]},
)
QUESTION = UserMessage("What is the code of locker B7?")
# Where providers' lists of models give the context size.
CONTEXT_FIELDS = (
    "context_length",
    "context_window",
    "max_context_length",
    "max_input_tokens",
    "max_model_len",
)
WHAT_TO_CHANGE = {
    401: "The key was refused. Enter it again, and check that it is for this provider.",
    403: "The key may not use this model. Check the key's permissions, or choose another model.",
    404: "Nothing was found there. Check the model's name, the wire and the address, which for "
    "most servers ends in /v1.",
    405: "The address doesn't speak this wire. Check both.",
    502: "No reply came. Check the address and the wire, and that Toolcrib's server can reach it.",
}


class ListedModel(NamedTuple):
    id: str
    context_tokens: int | None


class Finding(NamedTuple):
    outcome: str  # "passed", "warning" or "failed".
    text: str


def list_models(model: ChatModel) -> list[ListedModel]:
    """Ask the server at this model's base URL which models it offers. Raises ProviderError."""
    path, url = WIRES[model.wire].MODELS_PATH, URL(model.base_url)
    if (url.host or "").endswith(".azure.com") and url.path.startswith("/openai"):
        headers = {"api-key": model.key, **model.headers}
        model = replace(model, base_url=str(url.origin()), headers=headers)
        path = AZURE_DEPLOYMENTS
    try:
        body = http.run_sync(http.get_json(model, path))
    except Failure as failure:
        raise ProviderError(_what_to_change(failure, model)) from None
    entries = body.get("data") if isinstance(body, dict) else body
    if not isinstance(entries, list):
        raise ProviderError("The address lists no models. Check it, or type the model's name.")
    return sorted(
        {_listed(entry) for entry in entries if isinstance(entry, dict) and entry.get("id")},
        key=lambda listed: listed.id,
    )


def try_model(model: ChatModel) -> list[Finding]:
    """Test that a model can call a tool and use its result. Return a finding for each step."""
    findings: list[Finding] = []
    try:
        http.run_sync(asyncio.wait_for(_call_and_read(model, findings), TEST_SECONDS))
    except ProviderError as error:
        cause = error.__cause__
        text = _what_to_change(cause, model) if isinstance(cause, Failure) else str(error)
        return [*findings, Finding("failed", text)]
    except TimeoutError:
        text = f"It took over {TEST_SECONDS} seconds. Lower its reasoning effort, or try again."
        return [*findings, Finding("failed", text)]
    if not model.price:
        text = "No price is known, so its turns will show no cost. Enter its prices, even if 0."
        findings.append(Finding("warning", text))
    return findings


async def _call_and_read(model: ChatModel, findings: list[Finding]) -> None:
    prompt = Prompt(model, "Use your tools to answer.", [LOCKERS], [QUESTION], "test")
    started = time.monotonic()
    await stream_reply(prompt, first := Reply())
    findings.append(Finding("passed", f"It answered in {time.monotonic() - started:.1f} s."))
    if (
        first.is_from_ollama
        and (tokens := await ollama.context_tokens(model)) < model.context_tokens
    ):
        size = f"Ollama gives it only {tokens:,} tokens of context."
        findings.append(Finding("warning", f"{size} {ollama.RAISE_IT} Enter the same size here."))
    _check_call(first)
    findings.append(Finding("passed", "It called a tool with the right arguments."))

    code = str(100 + secrets.randbelow(900))
    calls = [PastCall(draft.id, draft.name, draft.text, code, False) for draft in first.drafts]
    called = AssistantMessage(first.text, first.reasoning, calls, first.native)
    await stream_reply(replace(prompt, messages=[QUESTION, called]), second := Reply())
    if code not in second.text:
        raise ProviderError(
            f"Given the tool's result, {code}, it said {second.text[:200]!r}. Its server's chat "
            "template may leave results out. Fix that, or choose another model."
        )
    findings.append(Finding("passed", "It answered from the tool's result."))


def _check_call(reply: Reply) -> None:
    if reply.stop is Stop.CUT_OFF:
        raise ProviderError("Its reply was cut off. Raise the output limit in its options.")
    if not reply.drafts:
        raise ProviderError(
            f"It called no tool, and said {reply.text[:200]!r}. Choose a model that supports "
            "tools, and on a server of your own turn on the parsing of tool calls."
        )
    draft = reply.drafts[0]
    arguments = parse_strictly(draft.text)
    locker = "" if isinstance(arguments, Rejected) else str(arguments.get("locker"))
    if draft.name != LOCKERS.name or "B7" not in locker.upper():
        raise ProviderError(
            f"Asked about locker B7, it called {draft.name} with {draft.text[:200]}. "
            "Choose a stronger model."
        )


def _listed(entry: dict[str, Any]) -> ListedModel:
    sizes = (
        entry[name] for name in CONTEXT_FIELDS if type(entry.get(name)) is int and entry[name] > 0
    )
    return ListedModel(str(entry["id"]).removeprefix("models/"), next(sizes, None))  # As Gemini's.


def _what_to_change(failure: Failure, model: ChatModel) -> str:
    advice = WHAT_TO_CHANGE.get(failure.status, "")
    if 300 <= failure.status < 400:
        advice = "The address redirects, and a key never follows. Enter where it leads."
    elif failure.status in (400, 422):
        advice = "The request was refused. Check the model's name, the key and the options."
    return failure.explained(secrets=model.secrets, advice=advice)
