"""A tool's name, description and schema as sent to a model, and their size in tokens."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tools.text import compact

CHARACTERS_PER_TOKEN = 4


def estimate_tokens(text: str) -> int:
    """Estimate a text's number of tokens from its length, at four characters each."""
    return -(-len(text) // CHARACTERS_PER_TOKEN)


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    schema: dict[str, Any]

    @cached_property
    def tokens(self) -> int:
        sent = {"name": self.name, "description": self.description, "parameters": self.schema}
        return estimate_tokens(compact(sent))
