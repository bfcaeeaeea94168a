"""A source's `settings`: filters, fixed headers, or the command of an MCP server."""

import re
from typing import Any

from assistant.configuration.mistakes import Mistake, at, suggestion
from assistant.configuration.variables import Slot, Variables
from tools.credentials.recognition import is_secret
from tools.models import Source
from tools.sources import settings_form_of

_SHAPES = {
    "BooleanField": "true or false",
    "HeadersField": "names with their values, as text",
    "LinesField": "a list of texts",
}


def export_settings(source: Source, variables: Variables) -> dict[str, Any]:
    """A command's argument that looks like a secret, or came from a variable, is left out."""
    settings = _stated(source.config)
    if args := settings.get("args"):
        slots = [_slot(source.name, settings, position) for position in range(len(args))]
        settings["args"] = [
            {"env": variables.name_for(slot)}
            if variables.knows(slot) or _holds_secret(argument, after=before)
            else argument
            for slot, before, argument in zip(slots, ["", *args], args, strict=False)
        ]
    return settings


def config_for(source: Source, settings: dict[str, Any], variables: Variables) -> dict[str, Any]:
    """The source's config as it will be, checked by the form that the admin uses."""
    config = dict(settings)
    if "args" in config:
        with at("args"):
            config["args"] = _arguments(source, settings, variables)
    fields = settings_form_of(Source(kind=source.kind, config=config)).declared_fields
    known = [*fields, *(("args", "cwd") if "command" in fields else ())]
    edited = {key: value for key, value in config.items() if value != source.config.get(key, ...)}
    for key, value in edited.items() if known else ():  # A kind without a form takes any.
        with at(key):
            if key not in known:
                hint = suggestion(key, known) or f" The keys here are {', '.join(known)}."
                raise Mistake(f"Unknown key.{hint}")
            field = fields["command"] if key == "cwd" else fields.get(key)
            if field and not _is_clean(field, value):
                raise Mistake(f"Give {_SHAPES.get(type(field).__name__, 'text')}.")
    return dict(source.config) if _stated(config) == _stated(source.config) else config


def _is_clean(field: Any, value: Any) -> bool:
    """Whether the field accepts the value as it is, without converting it from text."""
    try:
        cleaned = field.clean(field.prepare_value(value))
    except TypeError:
        return False
    return type(cleaned) is type(value) and bool(cleaned == value)


def _stated(config: dict[str, Any]) -> dict[str, Any]:
    stated = {key: config[key] for key in sorted(config, key=lambda key: (key != "command", key))}
    return {key: value for key, value in stated.items() if value not in ([], {}, "", None)}


def _arguments(source: Source, settings: dict[str, Any], variables: Variables) -> list[str]:
    given, stored = settings["args"], source.config.get("args", [])
    if not isinstance(given, list):
        raise Mistake("Give a list, such as [a, b].")
    is_same_command = (
        settings.get("command") == source.config.get("command")
        and len(given) == len(stored)
        and all(isinstance(new, dict) or new == old for new, old in zip(given, stored, strict=True))
    )
    args = []
    for position, argument in enumerate(given):
        slot = _slot(source.name, settings, position)
        with at(position):
            match argument:
                case str():
                    variables.written_out(slot)
                    args.append(argument)
                case {"env": str(name)} if len(argument) == 1:
                    kept = stored[position] if is_same_command else ""
                    args.append(variables.read(name, slot, stored=kept))
                case _:
                    raise Mistake("Give text, in quotes if it is a number, or {env: VARIABLE}.")
    return args


def _slot(source: str, settings: dict[str, Any], position: int) -> Slot:
    return Slot(f"source {source} argument {position + 1}", str(settings.get("command")))


def _holds_secret(argument: str, *, after: str) -> bool:
    if "${" in argument:  # The program fills it in from its environment.
        return False
    # Long words in a path or a package's name are no sign of a key.
    pairs = [("path" if "/" in argument and "://" not in argument else "", argument)]
    if after.startswith("--") and not argument.startswith("-"):
        pairs.append((f"{after} path" if argument.startswith("/") else after, argument))
    pairs += re.findall(r"([\w-]+)(?:=|: )([^&]+)", argument)
    return any(is_secret(name, value) for name, value in pairs)
