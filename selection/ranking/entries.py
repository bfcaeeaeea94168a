"""Turns one tool into the search terms and vectors that the index is built from."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from selection.embedding import Floats
from selection.ranking import text
from selection.ranking.forms import forms_taken
from selection.ranking.keywords import TermCounts, count_terms
from selection.ranking.operations import ToolOperation, operation_of

BIGRAM_CHARACTERS = 300
_COMPOUND = re.compile(r"\b(?=[\w-]{0,63}(?:_|[a-z][A-Z]))[\w-]+")


class ToolFacts(NamedTuple):
    """The facts about a tool that ranking uses: its own text, its profile and example requests."""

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
    """One tool's search terms and vectors, reused by each new index until the tool changes."""

    name: str
    source: int
    source_name: str
    operation: ToolOperation
    use: int | None
    needs: Sequence[str]
    mentions: Sequence[str]  # The words of its text that could be other tools' names.
    forms: tuple[bool, ...]  # From `forms_taken`.
    tokens: int
    text_terms: TermCounts
    name_terms: TermCounts
    bigrams: TermCounts  # Of its name and the start of its description.
    parameter_terms: TermCounts
    request_terms: TermCounts
    vectors: Floats | None  # From `tool_vectors`. None until its present text has been embedded.


def tool_vectors(embed: Callable[[str], Floats], tool: ToolFacts) -> Floats:
    """Embed a tool as rows: its purpose, its whole text, each noun of its name, and each request.

    The purpose is the mean of the vectors of the name, the first sentence and the whole text.
    """
    name = " ".join(text.words(tool.name))
    whole = embed(text.summary(tool.name, tool.description, tool.schema))
    purpose = (embed(name) + embed(text.first_sentence(tool.description) or name) + whole) / 3
    nouns = operation_of(tool.name, tool.schema, tool.binding).nouns
    requests = map(text.without_identifiers, tool.requests)
    return np.array([purpose, whole, *map(embed, nouns), *map(embed, requests)])


def make_entry(tool: ToolFacts, vectors: Floats | None) -> IndexEntry:
    """Extract a tool's search terms and operation, and bundle them with the tool's vectors."""
    operation = operation_of(tool.name, tool.schema, tool.binding)
    whole = text.full_text(tool.name, tool.description, tool.schema)
    name_terms = text.terms(tool.name)
    description_terms = text.terms(tool.description[:BIGRAM_CHARACTERS])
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
        text_terms=count_terms(text.terms(whole)),
        name_terms=count_terms(name_terms),
        bigrams=count_terms(text.bigrams(name_terms) + text.bigrams(description_terms)),
        parameter_terms=count_terms(text.terms(text.parameter_text(tool.schema))),
        request_terms=count_terms(text.terms(" ".join(tool.requests))),
        vectors=vectors,
    )
