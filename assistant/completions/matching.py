"""Finding the stored conversation that a client's history continues.

Each turn keeps a digest of the history that started it. A later history continues that turn if it
begins with the same messages, and then has the answer that the turn gave.
"""

import re
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple
from uuid import UUID

from django.db import connection

from assistant.completions import footer
from assistant.completions.request import ChatRequest, Exchange
from assistant.conversations import branches
from assistant.models import Conversation, Message, Turn
from assistant.turns.accepting import Choice
from tools.models import Call, User

RECENT = timedelta(minutes=10)  # How long after a turn the same request may be a retry of it.
MOST_CANDIDATES = 50
_REASONING = re.compile(
    r'\A(\s*(<think>.*?</think>|<details type="reasoning".*?</details>))+', re.S
)

# Written by hand, since the ORM takes longer to build this than Postgres takes to run it. The
# digests are separate parameters, because with an array Postgres would plan it anew each time.
_TURNS = """
    SELECT t.id, t.history_digest, t.conversation_id, t.after, t.state, t.cancel_requested,
        t.is_undelivered, t.lease_until > now(), t.lease_until > now() - %(recent)s,
        t.model = %(model)s AND c.client_prompt = %(system)s,
        coalesce(said.text, ''), coalesce(said.ids[1], t.after), said.is_continued
    FROM assistant_turn t
    JOIN assistant_conversation c ON c.id = t.conversation_id
    JOIN tools_workspace w ON w.id = c.id,
    LATERAL (
        SELECT string_agg(text, ' ' ORDER BY number) AS text,
            array_agg(id ORDER BY number DESC) AS ids,
            bool_or(continued_by <> t.id) AS is_continued
        FROM assistant_message WHERE turn_id = t.id AND role = 'assistant' AND NOT is_imported
    ) said
    WHERE t.id IN (
        SELECT newest.id FROM (VALUES {digests}) wanted (digest), LATERAL (
            SELECT id FROM assistant_turn WHERE history_digest = wanted.digest
            AND user_id = %(user)s ORDER BY created DESC LIMIT {most}
        ) newest
    ) AND c.kind = %(kind)s AND w.assistant_id IS NOT DISTINCT FROM %(assistant)s
    ORDER BY t.created DESC
"""


class PastTurn(NamedTuple):
    """An earlier turn that began with the same messages as a request, or with the first of them."""

    id: UUID
    digest: str
    conversation: UUID
    question: UUID
    state: str
    is_stopping: bool
    is_undelivered: bool
    has_lease: bool
    is_recent: bool
    has_same_options: bool  # The request's model and system message.
    answer: str  # The text of all its replies.
    last_message: UUID
    is_continued: bool  # Whether the model went on after the user decided its calls.

    @property
    def is_running(self) -> bool:
        return self.state == Turn.State.RUNNING


class Match(NamedTuple):
    """What Toolcrib has seen of a request's history."""

    same: PastTurn | None  # The latest turn that was sent all of it.
    before: PastTurn | None  # The turn that gave the last answer that is known.
    unseen: list[Exchange]  # The exchanges after that answer.


def find(user: User, asked: ChatRequest, choice: Choice, kind: Conversation.Kind) -> Match:
    """Find the stored turns that match a request's messages, and the messages that are new.

    Only the user's own conversations of this kind and assistant are searched.
    """

    def turns_of(exchanges: Sequence[Exchange]) -> list[PastTurn]:
        digests = {f"digest{number}": one.digest for number, one in enumerate(exchanges)}
        rows = ", ".join(f"(%({name})s::text)" for name in digests)
        values = {
            **digests,
            "user": user.pk,
            "kind": kind.value,
            "assistant": choice.assistant.pk if choice.assistant else None,
            "model": choice.model.name,
            "system": asked.system,
            "recent": RECENT,
        }
        with connection.cursor() as cursor:
            cursor.execute(_TURNS.format(digests=rows, most=MOST_CANDIDATES), values)  # type: ignore[arg-type]
            return [PastTurn(*row) for row in cursor.fetchall()]

    exchanges = asked.exchanges
    turns = turns_of(exchanges[-2:])  # Nearly always enough.
    same = next((turn for turn in turns if turn.digest == exchanges[-1].digest), None)
    before, known = _last_known(exchanges, turns)
    if before is None and len(exchanges) > 2:
        before, known = _last_known(exchanges, turns_of(exchanges[-MOST_CANDIDATES:-2]))
    return Match(same, before, exchanges[known:])


def end_of_answer(turn: PastTurn, conversation: Conversation) -> UUID:
    """The id of the turn's last message, or of the last reply made once its calls were decided."""
    end = turn.last_message
    for row in branches.outline(conversation) if turn.is_continued else ():
        if row.parent == end and row.role == Message.Role.ASSISTANT:
            end = row.id
    return end


def _last_known(exchanges: list[Exchange], turns: list[PastTurn]) -> tuple[PastTurn | None, int]:
    """Find the stored turn that gave the latest recognised answer in the client's history.

    Also returns the number of exchanges up to and including that answer, or (None, 0) if none is.
    """
    digests = {turn.digest for turn in turns}
    for count in range(len(exchanges) - 1, 0, -1):
        if (exchange := exchanges[count - 1]).digest not in digests:
            continue
        words = _words(exchange.answer)
        if gave := [t for t in turns if t.digest == exchange.digest and _gave(t, words)]:
            return _likeliest(gave, exchange.answer), count
    return None, 0


def _likeliest(turns: list[PastTurn], answer: str) -> PastTurn:
    """Choose among turns, newest first, that answered the same messages in the same words.

    An answer that only asks for approval has no words, so the calls that it links to come first.
    """
    linked = footer.split(answer)[1][: footer.MOST_LINKS] if len(turns) > 1 else []
    makers = set(
        Call.objects.filter(pk__in=linked).values_list("turn", flat=True) if linked else ()
    )
    return min(turns, key=lambda t: (t.id not in makers, t.is_running, not t.has_same_options))


def _gave(turn: PastTurn, words: str) -> bool:
    """Whether `words`, an answer in the client's history, may be the one that this turn gave.

    A client has only the start of an answer that broke off.
    """
    if turn.is_running:  # Its text is not stored yet, so the request will wait and look again.
        return True
    ours = _words(turn.answer)
    # If a model leaves out the opening tag, its reasoning is streamed as text, and not stored so.
    _, closing, last_reply = words.rpartition("</think>")
    if closing and ours.endswith(last_reply):
        return True
    return ours == words or (turn.state != Turn.State.FINISHED and ours.startswith(words))


def _words(answer: str) -> str:
    """Normalize an answer for comparison: remove its footer, whitespace and leading reasoning."""
    text, _ = footer.split(_REASONING.sub("", answer, count=1))
    return "".join(text.split())
