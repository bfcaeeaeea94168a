"""Asks a model for the profiles of a batch of tools, and reads them from its answer.

A tool's text comes from its source, and may try to steer the model. So the model is given no tools,
and nothing is taken from its answer but valid profiles of the tools that it was asked about.
"""

import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from assistant.providers.context import BYTES_PER_TOKEN, tokens_in
from assistant.providers.model import ChatModel
from assistant.providers.prompt import Prompt, UserMessage
from selection.directory import MAX_TOKENS, Directory
from selection.profiles import ProfileData
from tools.models import Tool

MAX_BATCH = 25
DESCRIPTION_CHARACTERS = 500
ARGUMENTS_CHARACTERS = 500
MAX_CHOICES = 12
# Of output for one tool. Each further language adds about as much again.
PROFILE_TOKENS = 55

INSTRUCTIONS = Path(__file__).with_name("instructions.txt").read_text(encoding="utf-8").strip()
LANGUAGES = (
    "The team also writes in: {languages}. After a tool's English requests, add requests in each "
    "of these languages: 1 for a rare tool, 2 for an occasional one, and 3 for an everyday one. "
    "Word them as a native speaker would type them, not as translations."
)


class Batch(NamedTuple):
    tools: list[Tool]
    prompt: Prompt


def batches(
    tools: Sequence[Tool], *, siblings: Sequence[Tool], model: ChatModel, languages: Sequence[str]
) -> Iterator[Batch]:
    """Split a source's tools into batches, each with a prompt that asks for their profiles.

    Tools of the same tag and path go together, so that the model can tell them apart. Every request
    also names all the `siblings`, which are the source's tools.
    """
    system = _system_prompt(siblings, model, languages)
    room = model.prompt_tokens - tokens_in(_batch({}, system, model).prompt)
    size = min(MAX_BATCH, model.reply_tokens // (2 * output_tokens(1, languages)))
    lines: dict[str, Tool] = {}
    used = 0
    for tool in sorted(tools, key=lambda t: (t.tag, str(t.binding.get("path")), t.name)):
        line = _line(tool)
        tokens = len(line.encode()) // BYTES_PER_TOKEN + 1
        if lines and (len(lines) >= size or used + tokens > room):
            yield _batch(lines, system, model)
            lines, used = {}, 0
        lines[line] = tool
        used += tokens
    if lines:
        yield _batch(lines, system, model)


def output_tokens(tools: int, languages: Sequence[str]) -> int:
    """Estimate how many tokens a model writes for the profiles of this many tools."""
    return tools * PROFILE_TOKENS * (1 + len(languages))


def read_profiles(answer: str, batch: Batch, *, siblings: Collection[str]) -> list[ProfileData]:
    """Parse the valid profiles of the batch's tools from a model's answer.

    Prerequisites that are not among `siblings` are dropped.
    """
    asked = {tool.name for tool in batch.tools}
    profiles: dict[str, ProfileData] = {}
    for value in _objects_in(answer):
        with suppress(ValueError):
            profile = ProfileData.model_validate(value | {"edited": False})
            if profile.tool in asked and profile.requests:
                profile.needs = [name for name in profile.needs if name in siblings]
                profiles.setdefault(profile.tool, profile)
    return list(profiles.values())


def _objects_in(text: str) -> Iterator[dict[str, Any]]:
    """Yield each flat JSON object that is found in a text, ignoring everything else."""
    for match in re.finditer(r'\{(?:[^{}"]|"(?:[^"\\\n]|\\.)*+")*+\}', text):
        with suppress(ValueError, RecursionError):
            yield json.loads(match[0])


def _system_prompt(siblings: Sequence[Tool], model: ChatModel, languages: Sequence[str]) -> str:
    """Build the system prompt for writing profiles: instructions and the source's tool names."""
    names = Directory(siblings).text(min(MAX_TOKENS, model.context_tokens // 5))
    parts = [INSTRUCTIONS, f"All the tools of this service:\n{names}"]
    if languages:
        parts.insert(1, LANGUAGES.format(languages=", ".join(languages)))
    return "\n\n".join(parts)


def _batch(lines: dict[str, Tool], system: str, model: ChatModel) -> Batch:
    text = "\n".join([*lines, "", f"Write the JSON lines for these {len(lines)} tools."])
    return Batch(list(lines.values()), Prompt(model, system, [], [UserMessage(text)], "profiles"))


def _line(tool: Tool) -> str:
    """Describe a tool as one line of JSON, for the prompt that asks for profiles.

    As JSON, its text can't pass for another tool's.
    """
    schema = tool.input_schema
    required = schema.get("required", [])
    described = {
        "name": tool.name,
        "description": tool.description[:DESCRIPTION_CHARACTERS],
        "required": _arguments(schema, lambda name: name in required),
        "optional": _arguments(schema, lambda name: name not in required),
    }
    return json.dumps({key: text for key, text in described.items() if text}, ensure_ascii=False)


def _arguments(schema: dict[str, Any], wanted: Callable[[str], bool]) -> str:
    """Summarise a schema's wanted arguments with their choices, as in `state(open|closed)`."""
    described = []
    for name, argument in schema.get("properties", {}).items():
        if wanted(name):
            details = isinstance(argument, dict) and (
                argument.get("enum") or argument.get("properties")
            )
            inner = "|".join(map(str, islice(details or (), MAX_CHOICES)))
            described.append(f"{name}({inner})" if inner else name)
    return " ".join(described)[:ARGUMENTS_CHARACTERS]
