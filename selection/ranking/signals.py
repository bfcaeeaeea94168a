"""The evidence that a passage asks for a tool. A tool's score is the weighted sum of these."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from selection.embedding import Floats, unit
from selection.ranking import text
from selection.ranking.forms import forms_in
from selection.ranking.index import Index
from selection.ranking.operations import Action
from selection.ranking.reading import Reading

# By name. Each has a row for every passage, or one for them all, and a column for every tool.
Signals = dict[str, Floats]

ALIKE = 0.3  # Below this cosine, a past message has nothing to do with the new one.
HABIT = 10  # A person with this many lessons for a source counts fully as one of its users.


class Lessons(NamedTuple):
    """One person's past messages, and the tool that each led to."""

    tools: Sequence[str]
    vectors: Floats


def signals(index: Index, reading: Reading, lessons: Lessons | None = None) -> Signals:
    found = _of_text(index, reading)
    found |= _of_operations(index, reading)
    found |= _of_context(index, reading, found)
    found |= _of_requests(index, reading, found)
    found |= _of_subjects(index, found)
    found |= _of_sources(index, reading, lessons)
    if lessons:
        found["own past message"] = _of_lessons(index, reading, lessons)
    return found


def text_match(found: Signals) -> Floats:
    """A plain measure of how well each passage matches each tool, in meaning and in words."""
    return found["purpose"] + found["keywords, relative"] / np.float32(2)


def rows_of(index: Index, names: Iterable[str]) -> list[int]:
    return sorted({index.rows[name] for name in names if name in index.rows})


def _of_text(index: Index, reading: Reading) -> Signals:
    terms = [passage.terms for passage in reading.passages]
    keywords = index.text_keywords.match(terms)
    relative = keywords / (keywords.max(axis=1, keepdims=True) + 1)
    # Scaled so that embedding models whose vectors lie close together give the same range.
    centred = reading.vectors - index.purposes.mean
    scaled = reading.vectors / (np.linalg.norm(centred, axis=1, keepdims=True) + np.float32(1e-6))
    nouns = index.nouns.match(unit(centred))[:, index.noun_places]
    counts = index.noun_counts[index.embedded]
    starts = np.cumsum(counts) - counts

    vague = np.zeros(len(index.names), dtype=np.float32)
    vague[index.embedded] = index.purposes.cosines(reading.neutral[None])[0]

    def for_all(matches: Floats) -> Floats:
        """Extend the matches to all tools. Keywords stand in for those not yet embedded."""
        whole: Floats = relative.copy()
        whole[:, index.embedded] = matches
        return whole

    return {
        "purpose": for_all(index.purposes.match(scaled)),
        "whole text": for_all(index.texts.match(unit(centred))),
        "best noun": for_all(np.maximum.reduceat(nouns, starts, axis=1)),
        "mean noun": for_all(np.add.reduceat(nouns, starts, axis=1) / counts),
        "vague": vague,
        "keywords": keywords,
        "keywords, relative": relative,
        "keywords, HTTP": relative * index.http,
        "parameters": index.parameter_keywords.match(terms),
    }


def _of_operations(index: Index, reading: Reading) -> Signals:
    said = [passage.text for passage in reading.passages]
    asks = _column([1 if text.is_question(each) else -1 for each in said])
    given = _column([text.count_identifiers(each) for each in said])
    verb = reading.actions[:, index.actions]
    return {
        "verb": verb,
        "verb, HTTP": verb * index.http,
        "question": asks * index.reads,
        "question, HTTP": asks * index.reads * index.http,
        "gets one, id given": index.http * (index.actions == Action.GET) * (given > 0),
        "HTTP": index.http,
        "gets one": index.http * (index.actions == Action.GET),
        "lists": index.http * (index.actions == Action.LIST),
        "long name": np.log1p(index.noun_counts),
        "paths below": np.log1p(index.paths_below),
        "ids not given": index.http * (index.identifiers > given),
    }


def _of_context(index: Index, reading: Reading, found: Signals) -> Signals:
    """Score tools by their likeness to the last reply and to the tools already called.

    These signals count more for a short passage.
    """
    brevity = _column([4 / (4 + len(passage.terms)) for passage in reading.passages])
    match = text_match(found)
    clauses = _column(["clause" in passage.traits for passage in reading.passages])
    context = {"like the whole message": clauses * match[0]}
    if reading.has_reply:
        context["like the reply"] = brevity * match[-1]
    called = (index.entries[row].vectors for row in rows_of(index, reading.called))
    if purposes := [vectors[0] for vectors in called if vectors is not None]:
        kinship = np.zeros(len(index.names), dtype=np.float32)
        kinship[index.embedded] = index.purposes.cosines(np.array(purposes)).max(axis=0)
        context["like those called"] = brevity * kinship
        context["just called"] = np.zeros_like(kinship)
        context["just called"][rows_of(index, reading.just_called)] = 1
    return context


def _of_requests(index: Index, reading: Reading, found: Signals) -> Signals:
    """Score tools by their example requests.

    Requests replace a tool's own text, so that tools with and without them rank together.
    """
    rows = np.flatnonzero(index.request_counts)
    if not len(rows):
        return {"use": index.use}
    counts = index.request_counts[rows]
    cosines, starts = index.requests.cosines(reading.vectors), np.cumsum(counts) - counts
    best, overall = np.zeros((2, len(reading.passages), len(index.names)), dtype=np.float32)
    overall[:, rows] = unit(reading.vectors - index.requests.mean) @ index.centroids.T
    best[:, rows] = np.maximum.reduceat(cosines, starts, axis=1)
    # A query that repeats the tool's own words, as a model's does, is as good as a request.
    best[:, rows] = np.maximum(best, found["purpose"])[:, rows]
    keywords = index.request_keywords.match([passage.terms for passage in reading.passages])
    has_requests = (index.request_counts > 0).astype(np.float32)
    return {
        "use": index.use,
        "best request": best,
        "all requests": overall,
        "request keywords": keywords,
        "request keywords, relative": keywords / (keywords.max(axis=1, keepdims=True) + 1),
        "has requests": has_requests,
        "purpose, with requests": has_requests * found["purpose"],
        "keywords, with requests": has_requests * found["keywords, relative"],
        "verb, with requests": has_requests * found["verb"],
        "HTTP, with requests": has_requests * index.http,
    }


def _of_subjects(index: Index, found: Signals) -> Signals:
    """Score tools by the best match among those that act on the same kind of thing.

    "Get rid of :party:" may resemble only a request to add an emoji, but needs a tool to delete.
    """
    meaning = np.maximum(found["purpose"], found.get("best request", -1))
    words = np.maximum(found["keywords"], found.get("request keywords", 0))
    return {
        "subject": index.subjects.best(meaning),
        "subject's keywords": index.subjects.best(words),
    }


def _of_sources(index: Index, reading: Reading, lessons: Lessons | None) -> Signals:
    """Score tools by the evidence that the dialogue is about their source."""
    said = " ".join(passage.text for passage in reading.whole_passages)
    takes_form = index.forms @ forms_in(said)
    said_words = set(text.words(text.without_identifiers(said)))
    is_named = [bool(words) and words <= said_words for words in index.source_words]
    used = _counts(index, lessons.tools if lessons else ())
    return {
        "takes the form": takes_form,
        "source takes the form": np.sqrt(index.sources.total(takes_form) / index.sources.sizes),
        "source is named": np.array(is_named, dtype=np.float32)[index.sources.group],
        "source was called": index.sources.best(_counts(index, reading.called).clip(max=1)),
        "person uses source": index.sources.total(used).clip(max=HABIT) / HABIT,
    }


def _of_lessons(index: Index, reading: Reading, lessons: Lessons) -> Floats:
    mean = index.purposes.mean
    cosines = unit(lessons.vectors - mean) @ unit(reading.vectors - mean).T
    best = np.zeros((len(reading.passages), len(index.names)), dtype=np.float32)
    for name, likeness in zip(lessons.tools, cosines - ALIKE, strict=True):
        if (row := index.rows.get(name)) is not None:
            best[:, row] = np.maximum(best[:, row], likeness)
    return best


def _counts(index: Index, names: Iterable[str]) -> Floats:
    """For each tool, how many times it is among these names."""
    rows = np.array([index.rows[name] for name in names if name in index.rows], dtype=int)
    return np.bincount(rows, minlength=len(index.names)).astype(np.float32)


def _column(values: Sequence[float]) -> NDArray[np.float32]:
    return np.array(values, dtype=np.float32)[:, None]
