"""A source's `settings`: filters, fixed headers, or the command of an MCP server."""

import re
from typing import Any

from assistant.configuration.mistakes import Mistake, at, suggestion
from assistant.configuration.variables import Part, RowVariables, map_json
from tools.credentials.recognition import is_secret
from tools.models import Source
from tools.sources import settings_form_of

_SHAPES = {
    "BooleanField": "true or false",
    "HeadersField": "names with their values, as text",
    "LinesField": "a list of texts",
}


def export_settings(source: Source, variables: RowVariables) -> dict[str, Any]:
    """The source's config for an export, with a variable in place of each secret."""
    settings = _without_empty(source.config)
    settings |= variables.hide(_free_text(source.kind, settings), map_json)
    if args := settings.get("args"):
        settings["args"] = [
            {"env": variables.part(part.label).name_for(part.text)}
            if variables.hides(part)
            else part.text
            for part in map(_argument, range(len(args)), args, ["", *args])
        ]
    return settings


def config_for(
    source: Source, settings: dict[str, Any], variables: RowVariables, *, is_other_host: bool
) -> dict[str, Any]:
    """Build a source's `config` from the file's settings, validated by the admin's form."""
    free_text = _free_text(source.kind, settings)
    stored = {} if is_other_host else source.config
    config = settings | variables.fill(free_text, map_json, stored=stored)
    if "args" in config:
        with at("args"):
            config["args"] = _arguments(source, settings, variables)
    fields = _fields(source.kind, config)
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
    return (
        dict(source.config) if _without_empty(config) == _without_empty(source.config) else config
    )


def _fields(kind: str, config: dict[str, Any]) -> dict[str, Any]:
    return settings_form_of(Source(kind=kind, config=config)).declared_fields


def _free_text(kind: str, config: dict[str, Any]) -> dict[str, Any]:
    """The part of a source's config that may hold secrets: headers, or all if it has no form."""
    keys = ["headers"] if _fields(kind, config) else config.keys() - {"args"}
    return {key: value for key, value in config.items() if key in keys}


def _is_clean(field: Any, value: Any) -> bool:
    """Whether a form field accepts the value as it is, without converting it to another type."""
    try:
        cleaned = field.clean(field.prepare_value(value))
    except TypeError:
        return False
    return type(cleaned) is type(value) and bool(cleaned == value)


def _without_empty(config: dict[str, Any]) -> dict[str, Any]:
    """The config without its empty values, in the order of an export."""
    stated = {key: config[key] for key in sorted(config, key=lambda key: (key != "command", key))}
    return {key: value for key, value in stated.items() if value not in ([], {}, "", None)}


def _arguments(source: Source, settings: dict[str, Any], variables: RowVariables) -> list[str]:
    """The arguments of an MCP server's command, with each `{env: NAME}` replaced by its value."""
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
        own = variables.part(f"argument {position + 1}")
        kept = stored[position] if is_same_command else ""
        with at(position):
            match argument:
                case str():
                    args.append(argument)
                case {"env": str(name)} if len(argument) == 1:
                    args.append(own.read(name, stored=kept))
                case _:
                    raise Mistake("Give text, in quotes if it is a number, or {env: VARIABLE}.")
    return args


def _argument(position: int, text: str, previous: str) -> Part:
    """Wrap a command's argument as a Part, marked with whether it looks like a secret.

    It is judged by itself, as the value of the `previous` option, and as NAME=value.
    """
    # Long words in a path or a package's name are no sign of a key.
    pairs = [("path" if "/" in text and "://" not in text else "", text)]
    if previous.startswith("--") and not text.startswith("-"):
        pairs.append((f"{previous} path" if text.startswith("/") else previous, text))
    pairs += re.findall(r"([\w-]+)(?:=|: )([^&]+)", text)
    is_filled_in = "${" in text  # By the program, from its environment.
    looks_secret = not is_filled_in and any(is_secret(name, value) for name, value in pairs)
    return Part(text, f"argument {position + 1}", looks_secret)
