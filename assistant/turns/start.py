"""The ways into a turn: a message, an edit, a retry, and a decision on waiting calls.

Each stores all that was accepted, in one transaction, before any model or tool is called.
"""

import textwrap
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple, cast
from uuid import UUID, uuid4

from django.core.files.uploadedfile import UploadedFile
from django.db import connection, transaction
from django.utils import timezone
from rest_framework.exceptions import NotFound, ValidationError

from assistant.attachments.storage import attach, copy_attachments, saved
from assistant.attachments.uploads import Upload, read_uploads
from assistant.conversations import access, branches
from assistant.errors import Conflict
from assistant.models import Conversation, Message, SystemPrompt, Turn
from assistant.models.policy import DEFAULT_SYSTEM_PROMPT
from assistant.providers.available import STANDING, models_for_groups, permitted_models
from assistant.providers.model import ChatModel
from assistant.turns import recovery, store
from assistant.turns.accepted import AcceptedTurn, ChatTurn
from assistant.turns.choices import assistant_of, choose_assistant, choose_model
from assistant.turns.dates import date_line
from assistant.turns.quotas import check_budgets, check_quotas
from tools.calls import approvals, dispatch
from tools.models import Assistant, Call, User
from tools.permissions import permitted_tools
from tools.shares import ThreadShare

TITLE_CHARACTERS = 60
MOVED_ON = "The conversation has moved on since you last saw it, so nothing was sent."

_reading_uploads = ThreadShare(1)  # All users' files share a few reader processes.


class Repeated(Exception):
    """The same request came before, with the same idempotency key, and started this turn."""

    def __init__(self, turn: Turn) -> None:
        self.turn = turn


class Decision(NamedTuple):
    approval: UUID
    approve: bool
    edit: str | None = None  # Other arguments, as JSON text.
    reason: str = ""


class Locked(NamedTuple):
    """What Postgres said as the user's lock was taken."""

    now: datetime
    models: list[ChatModel]  # Those that the user may use.


@contextmanager
def exclusively(user: User) -> Iterator[Locked]:
    """A transaction in which nothing else starts a turn for this user."""
    with transaction.atomic():
        with connection.cursor() as cursor:
            query = f"SELECT pg_advisory_xact_lock(1, %(user)s::int), now(), {STANDING}"
            cursor.execute(query, {"user": user.pk})
            _, now, groups, version = cursor.fetchone()
        yield Locked(now, models_for_groups(groups, version))


def send_message(
    *,
    user: User,
    text: str,
    conversation: Conversation | None = None,
    client_thread: str = "",
    model: str = "",
    assistant: str = "",
    files: Sequence["UploadedFile[bytes]"] = (),
    seen: UUID | None = None,
    digest: str = "",
) -> ChatTurn:
    """Add a message to the conversation, or start a conversation with it.

    `seen` is the last message that the client shows, which keeps a stale tab from acting.
    """
    uploads = _read_files(files, user, conversation, model, assistant, digest)
    with saved(uploads, user=user) as items, exclusively(user) as (now, models):
        _refuse_repeat(user, digest)
        if client_thread:
            conversation = access.find_by_client_thread(user, client_thread)
        as_assistant = choose_assistant(user, assistant, conversation)
        chosen, parent = choose_model(models, model, conversation, as_assistant), None
        if conversation is None:
            check_quotas(user, chosen)
            conversation = Conversation.objects.create(
                user=user,
                title=_title(text, files),
                model=chosen.name,
                assistant_id=as_assistant.pk if as_assistant else None,
                assistant_name=assistant,
                client_thread=client_thread,
                has_attachments=bool(uploads),
            )
        else:
            conversation = _take_over(user, conversation, model=chosen, attaches=bool(uploads))
            parent = branches.last_message(conversation).id
            if seen and seen != parent:
                raise Conflict(MOVED_ON)
        message = _new_question(user, conversation, now, text=text, parent=parent, digest=digest)
        attach(uploads, items, message=message)
        return _chat_turn(message.turn, conversation, chosen, as_assistant)


def edit_message(
    *,
    user: User,
    conversation: Conversation,
    edits: UUID,
    text: str,
    remove: Collection[UUID] = (),
    files: Sequence["UploadedFile[bytes]"] = (),
    model: str = "",
    seen: UUID | None = None,
    digest: str = "",
) -> ChatTurn:
    """Start a branch with a new version of one of the user's messages.

    It has the old version's files, less those to `remove`, and then the new `files`.
    """
    uploads = _read_files(files, user, conversation, model, "", digest)
    with saved(uploads, user=user) as items, exclusively(user) as (now, models):
        _refuse_repeat(user, digest)
        assistant = choose_assistant(user, "", conversation)
        chosen = choose_model(models, model, conversation, assistant)
        conversation = _take_over(user, conversation, model=chosen, attaches=bool(uploads))
        old, _ = _locate(conversation, edits, seen=seen)
        if old.role != Message.Role.USER:
            raise ValidationError({"edits": ["Only your own messages can be edited."]})
        new = _new_question(user, conversation, now, text=text, parent=old.parent, digest=digest)
        kept = copy_attachments(old.number, message=new, without=remove)
        if not (kept or uploads or text.strip()):
            raise ValidationError({"text": ["The message is empty."]})
        attach(uploads, items, message=new, after=kept)
        return _chat_turn(new.turn, conversation, chosen, assistant)


def retry(
    *,
    user: User,
    conversation: Conversation,
    answer: UUID | None = None,
    model: str = "",
    seen: UUID | None = None,
    digest: str = "",
) -> ChatTurn:
    """Ask again for an answer, by default the last. It is kept, and no call runs a second time.

    A reply without calls gets a new version. After any other message, the model goes on from it.
    """
    with exclusively(user) as (now, models):
        _refuse_repeat(user, digest)
        assistant = choose_assistant(user, "", conversation)
        chosen = choose_model(models, model, conversation, assistant)
        conversation = _take_over(user, conversation, model=chosen)
        old, end = _locate(conversation, answer, seen=seen)
        its_calls = Call.objects.filter(conversation_id=conversation.pk, reply=old.id)
        is_answer = old.role == Message.Role.ASSISTANT and not its_calls.exists()
        after = old.parent if is_answer else old.id
        place = {"after": after, "replaces": None if after == end else end}
        turn = _new_turn(user, conversation, now, request_digest=digest, **place)
        return _chat_turn(turn, conversation, chosen, assistant)


def switch_branch(*, user: User, conversation: Conversation, through: UUID) -> None:
    """Make current the branch through this message. Calls that wait on another go on waiting."""
    with exclusively(user):
        _refuse_while_running(conversation)
        end = branches.end_below(branches.outline(conversation), through)
        if end is None:
            raise NotFound("There is no such message.")
        branches.make_current(end)


def decide(*, user: User, decisions: Sequence[Decision], digest: str = "") -> AcceptedTurn:
    """Approve or decline waiting calls: all of these decisions, or none.

    The turn is that of whoever asked for the calls, even if a second approver decides them.
    """
    calls = access.access_approvals(user, [decision.approval for decision in decisions])
    if len({(call.user_id, call.conversation_id) for call in calls}) > 1:
        raise ValidationError({"ids": ["Decide the calls of one conversation at a time."]})
    asker, conversation_id = calls[0].user, calls[0].conversation_id
    digest = digest if user == asker and conversation_id else ""  # A replay shows the conversation.
    with exclusively(asker) as (now, models):
        _refuse_repeat(asker, digest)
        conversation = (
            access.access_conversation(asker, conversation_id) if conversation_id else None
        )
        assistant = assistant_of(asker, conversation) if conversation else None
        model = choose_model(models, "", conversation, assistant)
        # Saying no is always allowed, and an approver is not held to the asker's limits.
        if user == asker and any(decision.approve for decision in decisions):
            check_quotas(user, model) if conversation else check_budgets(user)
        if conversation:
            _touch(conversation, model=model)
        turn = _new_turn(asker, conversation, now, request_digest=digest, after=calls[0].reply)
        by_id = {call.pk: call for call in calls}
        tickets = list(filter(None, [_apply(d, by_id[d.approval], user, turn) for d in decisions]))
        if not conversation:
            origin = dispatch.Origin(asker, turn=turn.pk)
            return AcceptedTurn(turn=turn, origin=origin, decided=calls, tickets=tickets)
        branches.make_current(cast(UUID, turn.after))
        accepted: AcceptedTurn = _chat_turn(turn, conversation, model, assistant)
        if conversation.assistant_id and not assistant:  # No model goes on without its prompt.
            accepted = AcceptedTurn(turn=turn, origin=accepted.origin)
    return replace(accepted, decided=calls, tickets=tickets)


def _chat_turn(
    turn: Turn, conversation: Conversation, model: ChatModel, assistant: Assistant | None
) -> ChatTurn:
    origin = dispatch.Origin(
        turn.user,
        conversation.pk,
        turn=turn.pk,
        has_attachments=conversation.has_attachments,
        assistant_id=conversation.assistant_id,
    )
    site = SystemPrompt.objects.values_list("text", flat=True).first() or DEFAULT_SYSTEM_PROMPT
    prompt = f"{site}\n\n{assistant.prompt}" if assistant and assistant.prompt else site
    return ChatTurn(
        turn=turn,
        origin=origin,
        conversation=conversation,
        model=model,
        system_prompt=prompt,
        after=cast(UUID, turn.after),
    )


def _refuse_repeat(user: User, digest: str) -> None:
    if digest and (turn := Turn.objects.filter(user=user, request_digest=digest).first()):
        raise Repeated(turn)


def _refuse_while_running(conversation: Conversation) -> None:
    for turn in conversation.turns.filter(state=Turn.State.RUNNING):
        if not recovery.reclaim(turn):
            raise Conflict("A turn is running in this conversation. Wait for it, or stop it.")


def _read_files(
    files: Sequence["UploadedFile[bytes]"],
    user: User,
    conversation: Conversation | None,
    model: str,
    assistant: str,
    digest: str,
) -> list[Upload]:
    """Read a message's files. That can be slow, so first find out whether it is worth it."""
    if not files:
        return []
    _refuse_repeat(user, digest)
    as_assistant = choose_assistant(user, assistant, conversation)
    reader = choose_model(permitted_models(user), model, conversation, as_assistant)
    check_quotas(user, reader)
    tools = permitted_tools(user, as_assistant.pk if as_assistant else None).tools
    connection.close()  # Other turns need the pool.
    with _reading_uploads.of(user.pk):
        return read_uploads(files, model=reader, tools=tools.values())


def _locate(
    conversation: Conversation, message: UUID | None, *, seen: UUID | None
) -> tuple[Any, UUID]:
    """A message of the current branch, by default its last, and the id of the branch's end.

    `seen` is the last message that the client shows, which keeps a stale tab from acting.
    """
    rows = branches.outline(conversation)
    current = branches.current_branch(rows)
    end = current[-1].id
    found = next((row for row in rows if row.id == (message or end)), None)
    if found is None:
        raise NotFound("There is no such message.")
    if found not in current or (seen and seen != end):
        raise Conflict(MOVED_ON)
    return found, end


def _apply(decision: Decision, call: Call, by: User, turn: Turn) -> dispatch.Ticket | None:
    try:
        if decision.approve:
            return approvals.approve(call, by=by, turn=turn.pk, edit=decision.edit)
        approvals.decline(call, by=by, reason=decision.reason)
    except approvals.AlreadyDecided:
        if call.state == Call.State.WAITING and call.confirmed_at and by == call.user:
            raise Conflict("You have confirmed this call. Only its approvers can run it.") from None
        raise Conflict("This call was already decided, withdrawn or has expired.") from None
    except approvals.InvalidEdit as error:
        raise ValidationError({"arguments": [str(error)]}) from None
    return None


def _take_over(
    user: User, conversation: Conversation, *, model: ChatModel, attaches: bool = False
) -> Conversation:
    """Leave the conversation with no running turn and no open call, or refuse."""
    conversation = access.access_conversation(user, conversation.pk)  # As it is under the lock.
    _refuse_while_running(conversation)
    check_quotas(user, model)
    dispatch.withdraw(
        Call.objects.filter(conversation_id=conversation.pk), why="The user moved on."
    )
    conversation.has_attachments |= attaches
    _touch(conversation, model=model)
    return conversation


def _touch(conversation: Conversation, *, model: ChatModel) -> None:
    conversation.model, conversation.updated = model.name, timezone.now()
    conversation.save(update_fields=["model", "updated", "has_attachments"])


def _new_turn(user: User, conversation: Conversation | None, now: datetime, **more: object) -> Turn:
    lease_until = now + store.lease()
    return Turn.objects.create(
        user=user,
        conversation=conversation,
        model=conversation.model if conversation else "",
        lease_until=lease_until,
        **more,
    )


def _new_question(
    user: User,
    conversation: Conversation,
    now: datetime,
    *,
    text: str,
    parent: UUID | None,
    digest: str,
) -> Message:
    """Store a message of the user's, and the turn that answers it."""
    turn = _new_turn(user, conversation, now, request_digest=digest, after=(id := uuid4()))
    return Message.objects.create(
        id=id,
        conversation=conversation,
        turn=turn,
        parent=parent,
        role=Message.Role.USER,
        text=text,
        context=date_line(user),
    )


def _title(text: str, files: Sequence["UploadedFile[bytes]"]) -> str:
    words = text.strip()[: 10 * TITLE_CHARACTERS] or " ".join(str(file.name) for file in files)
    first, *more = textwrap.wrap(" ".join(words.split()) or "Untitled", TITLE_CHARACTERS)
    return f"{first}…" if more else first
