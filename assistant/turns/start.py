"""Starting a turn with a message, an edit or a retry, and choosing the branch to go on from."""

import textwrap
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any
from uuid import UUID, uuid4

from django.core.files.uploadedfile import UploadedFile
from django.db import connection
from rest_framework.exceptions import NotFound, ValidationError

from assistant.attachments.storage import attach, copy_attachments, saved
from assistant.attachments.uploads import Upload, read_uploads
from assistant.conversations import access, branches
from assistant.errors import Conflict
from assistant.models import Conversation, Message, Turn
from assistant.providers.prompt import UserMessage
from assistant.turns import recovery
from assistant.turns.accepted import ChatTurn, Opening
from assistant.turns.accepting import Acceptance, accepting, refuse_repeat, touch
from assistant.turns.choices import Choice, choose
from assistant.turns.dates import date_line
from assistant.turns.lock import exclusively
from assistant.turns.quotas import check_quotas
from selection.offer import read_ahead
from tools.calls import dispatch
from tools.models import Call, User
from tools.permissions import rights_of
from tools.shares import ThreadShare

TITLE_CHARACTERS = 60
MOVED_ON = "The conversation has moved on since you last saw it, so nothing was sent."

_reading_uploads = ThreadShare(1)  # All users' files share a few reader processes.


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
    read_ahead(text, user)
    uploads = _read_files(files, user, conversation, model, assistant, digest)
    with saved(uploads, user=user) as items, accepting(user, digest) as acceptance:
        if client_thread:
            conversation = access.find_by_client_thread(user, client_thread)
        choice, parent = choose(acceptance.rights, conversation, model, assistant), None
        if conversation is None:
            check_quotas(user, choice.model)
            conversation = Conversation.objects.create(
                user=user,
                title=_title(text, files),
                model=choice.model.name,
                assistant_id=choice.assistant_id,
                assistant_name=assistant,
                client_thread=client_thread,
                has_attachments=bool(uploads),
            )
        else:
            conversation = _take_over(user, conversation, choice, attaches=bool(uploads))
            parent = branches.last_message(conversation).id
            if seen and seen != parent:
                raise Conflict(MOVED_ON)
        message = _new_question(acceptance, conversation, text=text, parent=parent)
        attach(uploads, items, message=message)
        accepted = acceptance.chat_turn(message.turn, conversation, choice)
        if parent or uploads:
            return accepted
        permitted = acceptance.rights.tools(choice.assistant_id)
        return replace(accepted, opening=Opening(permitted, UserMessage(text, message.context)))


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
    read_ahead(text, user)
    uploads = _read_files(files, user, conversation, model, "", digest)
    with saved(uploads, user=user) as items, accepting(user, digest) as acceptance:
        choice = choose(acceptance.rights, conversation, model)
        conversation = _take_over(user, conversation, choice, attaches=bool(uploads))
        old, _ = _locate(conversation, edits, seen=seen)
        if old.role != Message.Role.USER:
            raise ValidationError({"edits": ["Only your own messages can be edited."]})
        new = _new_question(acceptance, conversation, text=text, parent=old.parent)
        kept = copy_attachments(old.number, message=new, without=remove)
        if not (kept or uploads or text.strip()):
            raise ValidationError({"text": ["The message is empty."]})
        attach(uploads, items, message=new, after=kept)
        return acceptance.chat_turn(new.turn, conversation, choice)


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
    with accepting(user, digest) as acceptance:
        choice = choose(acceptance.rights, conversation, model)
        conversation = _take_over(user, conversation, choice)
        old, end = _locate(conversation, answer, seen=seen)
        its_calls = Call.objects.filter(conversation_id=conversation.pk, reply=old.id)
        is_answer = old.role == Message.Role.ASSISTANT and not its_calls.exists()
        after = old.parent if is_answer else old.id
        replaces = None if after == end else end
        turn = acceptance.new_turn(conversation, after=after, replaces=replaces)
        return acceptance.chat_turn(turn, conversation, choice)


def switch_branch(*, user: User, conversation: Conversation, through: UUID) -> None:
    """Make current the branch through this message. Calls that wait on another go on waiting."""
    with exclusively(user):
        _refuse_while_running(conversation)
        end = branches.end_below(branches.outline(conversation), through)
        if end is None:
            raise NotFound("There is no such message.")
        branches.make_current(end)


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
    refuse_repeat(user, digest)
    rights = rights_of(user)
    choice = choose(rights, conversation, model, assistant)
    check_quotas(user, choice.model)
    tools = rights.tools(choice.assistant_id).tools
    connection.close()  # Other turns need the pool.
    with _reading_uploads.of(user.pk):
        return read_uploads(files, model=choice.model, tools=tools.values())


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


def _take_over(
    user: User, conversation: Conversation, choice: Choice, *, attaches: bool = False
) -> Conversation:
    """Leave the conversation with no running turn and no open call, or refuse."""
    conversation = access.access_conversation(user, conversation.pk)  # As it is under the lock.
    _refuse_while_running(conversation)
    check_quotas(user, choice.model)
    dispatch.withdraw(
        Call.objects.filter(conversation_id=conversation.pk), why="The user moved on."
    )
    conversation.has_attachments |= attaches
    touch(conversation, choice)
    return conversation


def _new_question(
    acceptance: Acceptance, conversation: Conversation, *, text: str, parent: UUID | None
) -> Message:
    """Store a message of the user's, and the turn that answers it."""
    turn = acceptance.new_turn(conversation, after=(id := uuid4()))
    return Message.objects.create(
        id=id,
        conversation=conversation,
        turn=turn,
        parent=parent,
        role=Message.Role.USER,
        text=text,
        context=date_line(turn.user),
    )


def _title(text: str, files: Sequence["UploadedFile[bytes]"]) -> str:
    words = text.strip()[: 10 * TITLE_CHARACTERS] or " ".join(str(file.name) for file in files)
    first, *more = textwrap.wrap(" ".join(words.split()) or "Untitled", TITLE_CHARACTERS)
    return f"{first}…" if more else first
