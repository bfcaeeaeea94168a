"""Cuts a dialogue into the passages that each vote for tools, and embeds them."""

import math
from collections import OrderedDict
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from selection.embedding import Embedder, Floats, unit
from selection.ranking import text
from selection.ranking.operations import PHRASES

UTTERANCES = 12
EARLIER_MESSAGES = 3
MESSAGE_TOKENS = 96  # The model's time grows with each token. Keywords still see the rest.
REPLY_CHARACTERS = 100
REMEMBERED_MESSAGES = 2000


class Utterance(NamedTuple):
    role: Literal["user", "assistant"]
    text: str
    tools: tuple[str, ...] = ()  # The names that this assistant message called.


class Passage(NamedTuple):
    text: str
    terms: list[str]
    vector: Floats
    traits: dict[str, float]  # What decides how much its vote counts. Each has a fitted weight.


class Reading(NamedTuple):
    passages: list[Passage]  # The new message comes first, and the last reply last.
    vectors: Floats
    actions: Floats  # For each passage, how much it sounds like asking for each `Action`.
    neutral: Floats  # The vector of a request for nothing in particular.
    has_reply: bool
    called: list[str]
    just_called: list[str]

    @property
    def whole_passages(self) -> list[Passage]:
        """The messages and the last reply, without the clauses that repeat the new message."""
        return [passage for passage in self.passages if "clause" not in passage.traits]


class DialogueReader:
    """Cuts a dialogue into passages and embeds them. It is not thread-safe."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._remembered: OrderedDict[int, Floats] = OrderedDict()
        self._ahead: dict[int | None, list[Passage]] = {}  # By user.
        phrases = [[embedder.embed(each) for each in said.split("; ")] for said in PHRASES.values()]
        means = np.array([np.mean(vectors, axis=0) for vectors in phrases])
        self._neutral = means.mean(axis=0)
        actions = means - self._neutral
        actions /= (actions**2).sum(axis=1).max()
        # Any other action is most likely a write.
        self._actions = np.vstack([actions, actions[2:4].mean(axis=0)])

    def read(self, dialogue: Sequence[Utterance], user_id: int | None = None) -> Reading:
        *earlier, message = dialogue[-UTTERANCES:]
        # Other people's messages are not looked up: the time saved would show that one was sent.
        said, passages = text.abridge(message.text), self._ahead.pop(user_id, None)
        if not passages or passages[0].text != said:
            passages = self._message(said)
        asked = [at for at, each in enumerate(earlier) if each.role == "user"][-EARLIER_MESSAGES:]
        replies = earlier[asked[-1] + 1 :] if asked else []
        just_called = [name for reply in replies for name in reply.tools]
        # A request that led to no call is probably still open: the user is filling in details.
        traits = {"earlier": 1.0, "answered": float(bool(just_called))}
        for at in asked:
            said = text.abridge(earlier[at].text)
            passages.append(Passage(said, text.terms(said), self.vector(said), traits))
        # A reply's end holds the question that is being answered.
        if reply := replies[-1].text[-REPLY_CHARACTERS:] if replies else "":
            vector = self._embedder.embed(text.without_identifiers(reply))
            passages.append(Passage(reply, text.terms(reply), vector, traits))
        vectors = np.array([passage.vector for passage in passages])
        actions = (vectors - self._neutral) @ self._actions.T
        called = [name for each in earlier for name in each.tools]
        return Reading(passages, vectors, actions, self._neutral, bool(reply), called, just_called)

    def read_ahead(self, message: str, user_id: int) -> None:
        """Embed a user's new message early, for their next `read` to reuse."""
        self._ahead[user_id] = self._message(text.abridge(message))

    def vector(self, message: str) -> Floats:
        if hash(message) not in self._remembered:
            self._message(message)
        return self._remembered[hash(message)]

    def _message(self, message: str) -> list[Passage]:
        """Embed a message as passages: the whole of it, and then its clauses if it has several."""
        clauses = text.clauses(message)
        plain = [text.without_identifiers(clause) for clause in clauses]
        vectors = self._embedder.embed_parts(plain, budget=MESSAGE_TOKENS)
        whole = unit(np.sqrt([len(each) + 1 for each in clauses], dtype=np.float32) @ vectors)
        self._remembered[hash(message)] = whole
        self._remembered.move_to_end(hash(message))
        if len(self._remembered) > REMEMBERED_MESSAGES:
            self._remembered.popitem(last=False)
        passages = [Passage(message, text.terms(message), whole, {})]
        for clause, vector in zip(clauses, vectors, strict=True) if len(clauses) > 1 else ():
            terms = text.terms(clause)
            traits = {"clause": 1, "clause's length": math.log1p(len(terms))}
            passages.append(Passage(clause, terms, vector, traits))
        return passages
