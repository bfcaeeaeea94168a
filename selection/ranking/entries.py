"""One tool, in the form that an index is built from."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from selection.embedding import Floats
from selection.ranking import text
from selection.ranking.forms import forms_taken
from selection.ranking.keywords import Bag, bag
from selection.ranking.operations import ToolOperation, operation_of

_COMPOUND = re.compile(r"\b(?=[\w-]{0,63}(?:_|[a-z][A-Z]))[\w-]+")


class Described(NamedTuple):
    """What ranking knows of a tool: its own text, its profile, and admins' examples."""

    name: str
    description: str
    schema: Mapping[str, Any]
    binding: Mapping[str, Any] = {}
    source: int = 0
    source_name: str = ""
    requests: Sequence[str] = ()
    use: int | None = None  # None without a profile.
    needs: Sequence[str] = ()
    tokens: int = 0  # What sending its schema costs.


class IndexEntry(NamedTuple):
    """One tool's terms and vectors. They are kept between indexes until the tool changes."""

    name: str
    source: int
    source_name: str
    operation: ToolOperation
    use: int | None
    needs: Sequence[str]
    mentions: Sequence[str]  # The words of its text that could be other tools' names.
    forms: tuple[bool, ...]  # From `forms_taken`.
    tokens: int
    text_terms: Bag
    parameter_terms: Bag
    request_terms: Bag
    vectors: Floats | None  # From `tool_vectors`. None until its present text has been embedded.


def tool_vectors(embed: Callable[[str], Floats], tool: Described) -> Floats:
    """Embed a tool: a row for its purpose, its whole text, each noun of its name, each request."""
    name = " ".join(text.words(tool.name))
    whole = embed(text.summary(tool.name, tool.description, tool.schema))
    purpose = (embed(name) + embed(text.first_sentence(tool.description) or name) + whole) / 3
    nouns = operation_of(tool.name, tool.schema, tool.binding).nouns
    requests = map(text.without_identifiers, tool.requests)
    return np.array([purpose, whole, *map(embed, nouns), *map(embed, requests)])


def make_entry(tool: Described, vectors: Floats | None) -> IndexEntry:
    operation = operation_of(tool.name, tool.schema, tool.binding)
    whole = text.full_text(tool.name, tool.description, tool.schema)
    compounds = (word for word in dict.fromkeys(_COMPOUND.findall(whole)) if word != tool.name)
    return IndexEntry(
        name=tool.name,
        source=tool.source,
        source_name=tool.source_name,
        operation=operation,
        use=tool.use,
        needs=tool.needs,
        mentions=list(compounds),
        forms=forms_taken(text.parameters(tool.schema)),
        tokens=tool.tokens,
        text_terms=bag(text.terms(whole)),
        parameter_terms=bag(text.terms(text.parameter_text(tool.schema))),
        request_terms=bag(text.terms(" ".join(tool.requests))),
        vectors=vectors,
    )
