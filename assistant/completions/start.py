"""Starting the turn for a Chat Completions request, in a new conversation or a stored one."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from uuid import UUID, uuid4

from django.conf import settings
from django.core.files.uploadedfile import SimpleUploadedFile

from assistant.attachments.storage import attach, saved
from assistant.attachments.uploads import Upload
from assistant.completions import footer, matching
from assistant.completions.errors import InvalidRequest
from assistant.completions.matching import Match, PastTurn
from assistant.completions.request import EMPTY, OPENING, ChatRequest, Exchange, checked_text
from assistant.conversations import branches
from assistant.models import Conversation, Message, Turn
from assistant.providers.available import models_for
from assistant.turns import recovery, start
from assistant.turns.accepting import (
    Acceptance,
    ChatTurn,
    Choice,
    Repeated,
    Via,
    accepting,
    chat_turn,
    choose_model,
)
from selection.offer import read_ahead
from tools.calls.gate import note_read
from tools.db import storable
from tools.errors import Conflict
from tools.models import Call, StoredItem, User
from tools.permissions import Rights, rights_of

MOST_IMPORTED = 4_000_000  # Characters, which is about what the largest contexts hold.
CLIENT_HISTORY = "client history"  # In `Workspace.sources_read`, the answers that a client gave.


@dataclass(frozen=True)
class Asking:
    """A request, with what its headers say."""

    user: User
    request: ChatRequest
    via: Via
    is_task: bool
    is_retry: bool  # The client's SDK says that it has sent this before.

    @property
    def kind(self) -> Conversation.Kind:
        return Conversation.Kind.TASK if self.is_task else Conversation.Kind.CLIENT


def choices_for(rights: Rights) -> dict[str, Choice]:
    """The user's assistants and then their models, by the name that a client asks for."""
    choices = {one.name: Choice(choose_model(rights, "", one), one) for one in rights.assistants}
    for model in models_for(rights):
        choices.setdefault(model.name, Choice(model, None))
    return choices


def choice_named(rights: Rights, name: str) -> Choice:
    if choice := choices_for(rights).get(name):
        return choice
    problem = f"You have no model or assistant named {name[:200]!r}. GET /v1/models lists yours."
    raise InvalidRequest("model", problem, status=404, code="model_not_found")


def begin(asking: Asking) -> ChatTurn:
    """Store the turn, and the messages of the history that Toolcrib has not seen.

    Raises `Repeated` for a retry, and `TurnRunning` if another turn must end first.
    """
    user, asked = asking.user, asking.request
    without_tools = asking.is_task or asked.without_tools
    if not without_tools:
        read_ahead(asked.exchanges[-1].question[: settings.TOOLCRIB_MAX_MESSAGE_CHARACTERS], user)
    files, uploads = _read_new_files(asking)
    with saved(uploads, user=user) as items, accepting(user, asking.via) as acceptance:
        choice = choice_named(acceptance.rights, asked.model)
        match = _match(asking, choice)
        if sum(len(exchange.files) for exchange in match.unseen) != len(uploads):
            raise Conflict("The conversation changed while the files were read. Send it again.")
        conversation = _conversation(asking, choice, match, files)
        digest, stored = asked.exchanges[-1].digest, list[Message]()
        if match.same:
            end, question = branches.last_message(conversation), match.same.question
            replaces = None if end == question else end
            turn = acceptance.new_turn(
                conversation, after=question, replaces=replaces, history_digest=digest
            )
        else:
            turn = acceptance.new_turn(conversation, after=uuid4(), history_digest=digest)
            stored = _store_messages(acceptance, turn, conversation, match, uploads, items)
        return chat_turn(
            turn,
            conversation,
            choice,
            acceptance.rights,
            stored=stored,
            without_tools=without_tools,
        )


def _match(asking: Asking, choice: Choice) -> Match:
    """Find the stored conversation that the request continues, or the answer it regenerates.

    In the result, `same` is set only for a regeneration. Raises `Repeated` for a retry, and
    `TurnRunning` if the turn that it follows has not ended.
    """
    match = matching.find(asking.user, asking.request, choice, asking.kind)
    same, before = match.same, match.before
    if same and _is_retry_of(same, asking):
        raise Repeated(Turn.objects.get(pk=same.id))
    if same and (same.conversation == before.conversation if before else _is_latest(same)):
        return match._replace(unseen=[])
    if before and before.is_running:
        if not recovery.reclaim(turn := Turn.objects.get(pk=before.id)):
            raise start.TurnRunning(turn)
        return _match(asking, choice)
    return match._replace(same=None)


def _is_retry_of(turn: PastTurn, asking: Asking) -> bool:
    """Whether the request repeats this turn's, because the answer has not reached the client."""
    if asking.via.digest or not turn.has_same_options:  # An idempotency key settles it alone.
        return False
    is_under_way = turn.is_running and turn.has_lease and not turn.is_stopping
    return is_under_way or (turn.is_recent and (asking.is_retry or turn.is_undelivered))


def _is_latest(turn: PastTurn) -> bool:
    """Whether the turn is recent, has the request's options and answers the last user message.

    Only then is a repeated first message taken as a regeneration, rather than as a new chat.
    """
    if not (turn.is_recent and turn.has_same_options):
        return False
    questions = Message.objects.filter(conversation=turn.conversation, role=Message.Role.USER)
    return questions.values_list("id", flat=True).last() == turn.question


def _read_new_files(asking: Asking) -> tuple[list[SimpleUploadedFile], list[Upload]]:
    """Decode and read the files of the unseen messages. That is slow, so no lock is held yet."""
    if not any(exchange.files for exchange in asking.request.exchanges):
        return [], []
    choice = choice_named(rights_of(asking.user), asking.request.model)
    unseen = _match(asking, choice).unseen
    files = [file.decoded() for exchange in unseen for file in exchange.files]
    model, assistant = ("", choice.assistant.name) if choice.assistant else (choice.model.name, "")
    return files, start.read_files(files, asking.user, None, model, assistant, asking.via)


def _conversation(
    asking: Asking, choice: Choice, match: Match, files: Sequence[SimpleUploadedFile]
) -> Conversation:
    """Fetch or create the request's conversation, and store the client's system message on it."""
    user, system = asking.user, asking.request.system
    if not (past := match.same or match.before):
        first = next((one.question for one in match.unseen if one.question != OPENING), "")
        return start.new_conversation(
            user, choice, checked_text(first), files, kind=asking.kind, client_prompt=system
        )
    conversation = start.make_way(user, past.conversation, choice)
    if conversation.client_prompt != system:
        conversation.client_prompt = system
        conversation.save(update_fields=["client_prompt"])
    return conversation


def _store_messages(
    acceptance: Acceptance,
    turn: Turn,
    conversation: Conversation,
    match: Match,
    uploads: Sequence[Upload],
    items: Sequence[StoredItem],
) -> list[Message]:
    """Store and return the unseen messages, with their files, after the last known answer."""
    *imported, _ = match.unseen
    if sum(len(one.question) + len(one.answer) for one in imported) > MOST_IMPORTED:
        problem = (
            f"A history that is new to Toolcrib may have {MOST_IMPORTED:,} characters at most."
        )
        raise InvalidRequest("messages", problem)
    parent = matching.end_of_answer(match.before, conversation) if match.before else None
    time_zone = acceptance.user.time_zone or settings.TIME_ZONE
    messages, questions = [], []
    answers = [*_answers_with_outcomes(imported, acceptance.user), ""]
    for exchange, answer in zip(match.unseen, answers, strict=True):
        text = (
            checked_text(exchange.question)
            if exchange.question.strip() or exchange.files
            else EMPTY
        )
        questions.append(Message(role=Message.Role.USER, text=text, time_zone=time_zone))
        messages.append(questions[-1])
        if answer:
            messages.append(Message(role=Message.Role.ASSISTANT, text=storable(answer)))
    messages[-1].id = turn.after  # type: ignore[assignment]
    for message in messages:
        message.conversation, message.turn, message.parent = conversation, turn, parent
        message.is_imported, parent = message is not messages[-1], message.id
    Message.objects.bulk_create(messages, batch_size=1000)
    if any(answers):  # They may hold private data, or text that tells the model to send it out.
        note_read(conversation.pk, [CLIENT_HISTORY])
    unattached, unassigned = iter(uploads), iter(items)
    for exchange, question in zip(match.unseen, questions, strict=True):
        count = len(exchange.files)
        attach([*islice(unattached, count)], [*islice(unassigned, count)], message=question)
    return messages


def _answers_with_outcomes(exchanges: Sequence[Exchange], user: User) -> list[str]:
    """Return each answer's text, with the states of its linked calls in place of its footer."""
    answers = [footer.split(exchange.answer) for exchange in exchanges]
    linked: list[UUID] = [id for _, ids in answers for id in ids][-matching.MOST_CANDIDATES :]
    calls = Call.objects.filter(user=user, pk__in=linked).only("name", "state") if linked else ()
    notes = {c.pk: f"[Your call to {c.name}: {c.get_state_display().lower()}.]" for c in calls}
    return ["\n".join([text, *filter(None, map(notes.get, ids))]).strip() for text, ids in answers]
