"""Computes the signals that match passages to tools. A tool's score is their weighted sum."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from selection.embedding import Floats, unit
from selection.ranking import text
from selection.ranking.forms import forms_in
from selection.ranking.index import Index
from selection.ranking.operations import Action
from selection.ranking.reading import EmbeddedDialogue

# By name. Each has a row for every passage, or one for them all, and a column for every tool.
Signals = dict[str, Floats]

SMOOTHING = np.float32(0.3)  # So that matching a tool's only, common word is not a full match.
MIN_LESSON_COSINE = 0.3  # Below this cosine, a past message has nothing to do with the new one.
HABITUAL_LESSONS = 10  # With this many lessons for a source, a person counts fully as its user.


class Lessons(NamedTuple):
    """The vectors of one user's past messages, and the tool that each message led to."""

    tools: Sequence[str]
    vectors: Floats


def signals(index: Index, reading: EmbeddedDialogue, lessons: Lessons | None = None) -> Signals:
    """Compute each ranking signal for every passage and tool, keyed by the signal's name."""
    found = _text_signals(index, reading)
    found |= _operation_signals(index, reading)
    found |= _context_signals(index, reading, found)
    found |= _request_signals(index, reading, found)
    found |= _subject_signals(index, found)
    found |= _source_signals(index, reading, lessons)
    if lessons:
        found["own past message"] = _lesson_signal(index, reading, lessons)
    return found


def text_match(found: Signals) -> Floats:
    """Combine the meaning and keyword signals into one rough score for each passage and tool."""
    return found["purpose"] + found["keywords, relative"] / np.float32(2)


def rows_of(index: Index, names: Iterable[str]) -> list[int]:
    """Return the sorted index rows of the named tools, skipping unknown names."""
    return sorted({index.rows[name] for name in names if name in index.rows})


def _text_signals(index: Index, reading: EmbeddedDialogue) -> Signals:
    """Score tools by how well their names, descriptions and parameters match each passage."""
    terms = [passage.terms for passage in reading.passages]
    keywords = index.text_keywords.match(terms)
    relative = keywords / (keywords.max(axis=1, keepdims=True) + 1)
    name, parameters = index.name_keywords.match(terms), index.parameter_keywords.match(terms)
    share_of_name = name / (index.name_keywords.best_possible + SMOOTHING)
    # Scaled so that embedding models whose vectors lie close together give the same range.
    centred = reading.vectors - index.purposes.mean
    scaled = reading.vectors / (np.linalg.norm(centred, axis=1, keepdims=True) + np.float32(1e-6))
    nouns = index.nouns.match(unit(centred))[:, index.noun_places]
    counts = index.noun_counts[index.embedded]
    starts = np.cumsum(counts) - counts

    vague = np.zeros(len(index.names), dtype=np.float32)
    vague[index.embedded] = index.purposes.cosines(reading.neutral[None])[0]

    def for_all(matches: Floats) -> Floats:
        """Widen embedded tools' scores to all tools, using keyword scores for the rest."""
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
        "bigrams": np.sqrt(index.bigrams.match([text.bigrams(each) for each in terms])),
        "name": name,
        "share of name": share_of_name,
        "share of name, HTTP": share_of_name * index.http,
        "parameters": parameters,
        "share of parameters": parameters / (index.parameter_keywords.best_possible + SMOOTHING),
    }


def _operation_signals(index: Index, reading: EmbeddedDialogue) -> Signals:
    """Score tools by whether their action, such as list or delete, suits each passage."""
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
        "long name, HTTP": np.log1p(index.noun_counts) * index.http,
        "ids not given": index.http * (index.identifiers > given),
    }


def _context_signals(index: Index, reading: EmbeddedDialogue, found: Signals) -> Signals:
    """Score tools by their similarity to the whole message, the last reply and the tools called."""
    brevity = _column([4 / (4 + len(passage.terms)) for passage in reading.passages])
    match = text_match(found)
    clauses = _column(["clause" in passage.features for passage in reading.passages])
    context = {"like the whole message": clauses * match[0]}
    if reading.has_reply:
        context["like the reply"] = brevity * match[-1]
    called = (index.entries[row].vectors for row in rows_of(index, reading.called))
    if purposes := [vectors[0] for vectors in called if vectors is not None]:
        nearest, overall = np.zeros((2, len(index.names)), dtype=np.float32)
        centred = unit(np.array(purposes) - index.purposes.mean)
        cosines = index.purposes.match(centred)
        nearest[index.embedded] = cosines.max(axis=0)
        overall[index.embedded] = cosines.sum(axis=0) / (np.linalg.norm(centred.sum(axis=0)) + 1e-6)
        context["like one called"] = brevity * nearest
        context["like all called"] = overall
        context["called"] = _counts(index, reading.called).clip(max=1)
    return context


def _request_signals(index: Index, reading: EmbeddedDialogue, found: Signals) -> Signals:
    """Score tools by how well their example requests match each passage.

    The signals named "with requests" let the fit discount such a tool's own text, so that tools
    with and without requests rank fairly together.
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
    }


def _subject_signals(index: Index, found: Signals) -> Signals:
    """Score tools by the best match among those that act on the same kind of thing.

    "Get rid of :party:" may resemble only a request to add an emoji, but needs a tool to delete.
    """
    meaning = np.maximum(found["purpose"], found.get("best request", -1))
    words = np.maximum(found["keywords"], found.get("request keywords", 0))
    return {
        "subject": index.subjects.best(meaning),
        "subject's keywords": index.subjects.best(words),
    }


def _source_signals(index: Index, reading: EmbeddedDialogue, lessons: Lessons | None) -> Signals:
    """Score tools by signs that the dialogue is about their source, such as naming that source."""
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
        "person uses source": index.sources.total(used).clip(max=HABITUAL_LESSONS)
        / HABITUAL_LESSONS,
    }


def _lesson_signal(index: Index, reading: EmbeddedDialogue, lessons: Lessons) -> Floats:
    """Score tools by each passage's similarity to the user's past messages that led to them."""
    mean = index.purposes.mean
    cosines = unit(lessons.vectors - mean) @ unit(reading.vectors - mean).T
    best = np.zeros((len(reading.passages), len(index.names)), dtype=np.float32)
    for name, likeness in zip(lessons.tools, cosines - MIN_LESSON_COSINE, strict=True):
        if (row := index.rows.get(name)) is not None:
            best[:, row] = np.maximum(best[:, row], likeness)
    return best


def _counts(index: Index, names: Iterable[str]) -> Floats:
    """Count how often each indexed tool occurs in `names`."""
    rows = np.array([index.rows[name] for name in names if name in index.rows], dtype=int)
    return np.bincount(rows, minlength=len(index.names)).astype(np.float32)


def _column(values: Sequence[float]) -> NDArray[np.float32]:
    return np.array(values, dtype=np.float32)[:, None]
