"""Splits a dialogue into passages, such as clauses and earlier messages, and embeds them."""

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
MESSAGE_TOKENS = 40  # The model's time grows with each token. Keywords still see the rest.
REPLY_CHARACTERS = 100
REMEMBERED_MESSAGES = 2000


class Utterance(NamedTuple):
    """One message of a dialogue, from the user or the assistant."""

    role: Literal["user", "assistant"]
    text: str
    tools: tuple[str, ...] = ()  # The names that this assistant message called.


class Passage(NamedTuple):
    """A message, clause or reply that tools are matched against, with its terms and vector."""

    text: str
    terms: list[str]
    vector: Floats
    features: dict[str, float]  # What decides how much its vote counts. Each has a fitted weight.


class EmbeddedDialogue(NamedTuple):
    """A dialogue prepared for ranking: its embedded passages, and the tools called so far."""

    passages: list[Passage]  # The new message comes first, and the last reply last.
    vectors: Floats
    actions: Floats  # For each passage, how much it sounds like asking for each `Action`.
    neutral: Floats  # The vector of a request for nothing in particular.
    has_reply: bool
    called: list[str]

    @property
    def whole_passages(self) -> list[Passage]:
        """The passages that are messages or the last reply, rather than clauses of a message."""
        return [passage for passage in self.passages if "clause" not in passage.features]


class DialogueReader:
    """Splits dialogues into passages and embeds them, caching the vectors. Not thread-safe."""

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

    def read(self, dialogue: Sequence[Utterance], user_id: int | None = None) -> EmbeddedDialogue:
        """Embed the last message, its clauses, up to three earlier messages and the last reply."""
        *earlier, message = dialogue[-UTTERANCES:]
        # Other people's messages are not looked up: the time saved would show that one was sent.
        said, passages = text.abridge(message.text), self._ahead.pop(user_id, None)
        if not passages or passages[0].text != said:
            passages = self._embed_message(said)
        asked = [at for at, each in enumerate(earlier) if each.role == "user"][-EARLIER_MESSAGES:]
        replies = earlier[asked[-1] + 1 :] if asked else []
        # A request that led to no call is probably still open: the user is filling in details.
        features = {"earlier": 1.0, "answered": float(any(reply.tools for reply in replies))}
        for at in asked:
            said = text.abridge(earlier[at].text)
            passages.append(Passage(said, text.terms(said), self.vector(said), features))
        # A reply's end holds the question that is being answered.
        if reply := replies[-1].text[-REPLY_CHARACTERS:] if replies else "":
            vector = self._embedder.embed(text.without_identifiers(reply))
            passages.append(Passage(reply, text.terms(reply), vector, features))
        vectors = np.array([passage.vector for passage in passages])
        actions = (vectors - self._neutral) @ self._actions.T
        called = [name for each in earlier for name in each.tools]
        return EmbeddedDialogue(passages, vectors, actions, self._neutral, bool(reply), called)

    def read_ahead(self, message: str, user_id: int) -> None:
        """Embed a user's new message early, for that user's next `read` to reuse."""
        self._ahead[user_id] = self._embed_message(text.abridge(message))

    def vector(self, message: str) -> Floats:
        """Return a message's vector, from the cache if the message was embedded recently."""
        if hash(message) not in self._remembered:
            self._embed_message(message)
        return self._remembered[hash(message)]

    def _embed_message(self, message: str) -> list[Passage]:
        """Embed a message as passages: the whole message, then each clause if there are several.

        The model's time grows with each token, so a long message first loses its least useful
        words.
        """
        clauses = text.clauses(message)
        plain = [text.without_identifiers(clause) for clause in clauses]
        for shorten in (text.without_names, text.without_stop_words):
            if self._embedder.count_tokens(plain) > MESSAGE_TOKENS:
                plain = [shorten(clause) for clause in plain]
        vectors = self._embedder.embed_parts(plain, budget=MESSAGE_TOKENS)
        whole = unit(np.sqrt([len(each) + 1 for each in clauses], dtype=np.float32) @ vectors)
        self._remembered[hash(message)] = whole
        self._remembered.move_to_end(hash(message))
        if len(self._remembered) > REMEMBERED_MESSAGES:
            self._remembered.popitem(last=False)
        passages = [Passage(message, text.terms(message), whole, {})]
        for clause, vector in zip(clauses, vectors, strict=True) if len(clauses) > 1 else ():
            terms = text.terms(clause)
            features = {"clause": 1, "clause's length": math.log1p(len(terms))}
            passages.append(Passage(clause, terms, vector, features))
        return passages
