"""Reads and validates JSON Lines files for the management commands."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

Line = TypeVar("Line", bound=BaseModel)


class BadFile(Exception):
    """An input file is unreadable or invalid. The message says where and why."""


def read_lines(path: Path, shape: type[Line]) -> list[tuple[str, Line]]:
    """Validate each non-blank line of a file. Returns pairs of its location and its value."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BadFile(f"Could not read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise BadFile(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if "\0" in text:
        raise BadFile(f"{path} is not UTF-8 text: it may be UTF-16. Save it as UTF-8.")
    lines = {f"{path}, line {at}": line for at, line in enumerate(text.split("\n"), start=1)}
    parsed = [(where, _parse(line, shape, where)) for where, line in lines.items() if line.strip()]
    if not parsed:
        raise BadFile(f"{path} is empty.")
    return parsed


def first_ten(names: list[str]) -> str:
    """Join up to ten names for an error message, with an ellipsis if there are more."""
    return ", ".join(names[:10]) + (", …" if len(names) > 10 else "")


def _parse(line: str, shape: type[Line], where: str) -> Line:
    try:
        return shape.model_validate_json(line)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "each line must be one JSON object"
        raise BadFile(f"{where}: {field}: {first['msg']}.") from None
