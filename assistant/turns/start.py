"""Starting a turn with a message, an edit or a retry, and choosing the branch to go on from."""

import textwrap
import threading
from collections.abc import Collection, Sequence
from typing import Any
from uuid import UUID, uuid4
from weakref import WeakValueDictionary

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.files.uploadedfile import UploadedFile
from django.db import connection, transaction
from django.db.models.functions import Now

from assistant.attachments.storage import attach, copy_attachments, saved
from assistant.attachments.uploads import Upload, read_uploads
from assistant.conversations import access, branches
from assistant.models import Conversation, Message, Turn
from assistant.turns import recovery, store
from assistant.turns.accepting import (
    NO_REQUEST,
    Acceptance,
    ChatTurn,
    Choice,
    Via,
    accepting,
    chat_turn,
    check_quotas,
    choose,
    refuse_repeat,
    touch,
)
from selection.offer import read_ahead
from tools import db
from tools.calls import outcomes
from tools.errors import Conflict, NotFound
from tools.models import Call, User
from tools.permissions import rights_of

TITLE_CHARACTERS = 60
MOVED_ON = "The conversation has moved on since you last saw it, so nothing was sent."

# All users' files share a few reader processes, so each user's uploads are read one at a time.
_reading_uploads = WeakValueDictionary[int, threading.Semaphore]()


class TurnRunning(Conflict):
    """Raised when a conversation can't be changed because a turn is running in it."""

    def __init__(self, turn: Turn) -> None:
        super().__init__("A turn is running in this conversation. Wait for it, or stop it.")
        self.turn = turn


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
    via: Via = NO_REQUEST,
    queued: bool = False,
) -> ChatTurn:
    """Store a user's message, in a new or existing conversation, and return the turn to run.

    `seen` is the last message that the client shows, which keeps a stale tab from acting. A
    `queued` turn is left for any web worker to take, so nothing is loaded for it here.
    """
    if not queued:
        read_ahead(text, user)
    uploads = read_files(files, user, conversation, model, assistant, via)
    with saved(uploads, user=user) as items, accepting(user, via) as acceptance:
        if client_thread:
            conversation = access.find_by_client_thread(user, client_thread)
        choice, parent = choose(acceptance.rights, conversation, model, assistant), None
        if conversation is None:
            conversation = new_conversation(user, choice, text, files, client_thread=client_thread)
        else:
            conversation = make_way(user, conversation.pk, choice)
            parent = branches.last_message(conversation)
            if seen and seen != parent:
                raise Conflict(MOVED_ON)
        message = _new_question(acceptance, conversation, text=text, parent=parent, queued=queued)
        attach(uploads, items, message=message)
        stored = [] if queued else [message]
        return chat_turn(message.turn, conversation, choice, acceptance.rights, stored=stored)


@transaction.atomic
def take_queued() -> ChatTurn | None:
    """Claim the oldest queued turn for this worker, or return None if none can run."""
    queued = Turn.objects.filter(queued=True, state=Turn.State.RUNNING).order_by("created")
    turn = queued.select_for_update(skip_locked=True, no_key=True).first()
    if turn is None or turn.conversation_id is None:
        return None
    Turn.objects.filter(pk=turn.pk).update(queued=False, lease_until=Now() + store.lease())
    turn.conversation = access.access_conversation(turn.user, turn.conversation_id)
    rights = rights_of(turn.user)
    try:
        if not rights.is_active:
            raise Conflict("The account can no longer be used.")
        return chat_turn(turn, turn.conversation, choose(rights, turn.conversation, ""), rights)
    except Conflict as error:
        store.close(turn, Turn.State.FAILED, str(error))
        return None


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
    via: Via = NO_REQUEST,
) -> ChatTurn:
    """Store a new version of a user's message on a new branch, and return the turn to run.

    It has the old version's files, less those to `remove`, and then the new `files`.
    """
    read_ahead(text, user)
    uploads = read_files(files, user, conversation, model, "", via)
    with saved(uploads, user=user) as items, accepting(user, via) as acceptance:
        choice = choose(acceptance.rights, conversation, model)
        conversation = make_way(user, conversation.pk, choice)
        old, _ = _locate(conversation, edits, seen=seen)
        if old.role != Message.Role.USER:
            raise ValidationError({"edits": ["Only your own messages can be edited."]})
        new = _new_question(acceptance, conversation, text=text, parent=old.parent)
        kept = copy_attachments(old.number, message=new, without=remove)
        if not (kept or uploads or text.strip()):
            raise ValidationError({"text": ["The message is empty."]})
        attach(uploads, items, message=new, after=kept)
        return chat_turn(new.turn, conversation, choice, acceptance.rights)


def retry(
    *,
    user: User,
    conversation: Conversation,
    answer: UUID | None = None,
    model: str = "",
    seen: UUID | None = None,
    via: Via = NO_REQUEST,
) -> ChatTurn:
    """Create a turn that regenerates an answer, by default the conversation's last.

    The old answer is kept, and no call runs a second time. A reply without calls gets a new
    version. After any other message, the model goes on from it.
    """
    with accepting(user, via) as acceptance:
        choice = choose(acceptance.rights, conversation, model)
        conversation = make_way(user, conversation.pk, choice)
        old, end = _locate(conversation, answer, seen=seen)
        its_calls = Call.objects.filter(workspace=conversation.pk, reply=old.id)
        is_answer = old.role == Message.Role.ASSISTANT and not its_calls.exists()
        after = old.parent if is_answer else old.id
        replaces = None if after == end else end
        turn = acceptance.new_turn(conversation, after=after, replaces=replaces)
        return chat_turn(turn, conversation, choice, acceptance.rights)


def switch_branch(*, user: User, conversation: Conversation, through: UUID) -> None:
    """Switch the conversation to the branch that contains the message `through`.

    Calls that wait on another branch go on waiting. Raises TurnRunning if a turn is running.
    """
    with db.user_lock(user.pk):
        _refuse_while_running(conversation)
        end = branches.end_below(branches.outline(conversation), through)
        if end is None:
            raise NotFound("There is no such message.")
        branches.make_current(end)


def new_conversation(
    user: User, choice: Choice, text: str, files: Sequence["UploadedFile[bytes]"], **fields: Any
) -> Conversation:
    """Check the user's quotas, and store an empty conversation titled after its first message."""
    check_quotas(user, choice.model)
    assistant = choice.assistant
    return Conversation.objects.create(
        workspace=user.workspaces.create(assistant_id=assistant.pk if assistant else None),
        user=user,
        title=_title(text, files),
        model=choice.model.name,
        assistant_name=assistant.name if assistant else "",
        **fields,
    )


def _refuse_while_running(conversation: Conversation) -> None:
    for turn in conversation.turns.filter(state=Turn.State.RUNNING):
        if not recovery.reclaim(turn):
            raise TurnRunning(turn)


def read_files(
    files: Sequence["UploadedFile[bytes]"],
    user: User,
    conversation: Conversation | None,
    model: str,
    assistant: str,
    via: Via,
) -> list[Upload]:
    """Extract the content of a message's uploaded files, for its model.

    That can be slow, so it first checks that the message would be accepted.
    """
    if not files:
        return []
    refuse_repeat(user, via)
    rights = rights_of(user)
    choice = choose(rights, conversation, model, assistant)
    check_quotas(user, choice.model)
    tools = rights.tools(choice.assistant.pk if choice.assistant else None).tools
    if not connection.in_atomic_block:
        connection.close()  # Other turns need the pool.
    with _reading_uploads.setdefault(user.pk, threading.Semaphore()):
        return read_uploads(files, model=choice.model, tools=tools.values())


def _locate(
    conversation: Conversation, message: UUID | None, *, seen: UUID | None
) -> tuple[Any, UUID]:
    """Find a message on the current branch, by default its last. Also return the last one's id.

    Raises Conflict if `seen`, the last message that the client shows, is out of date.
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


def make_way(user: User, id: UUID, choice: Choice) -> Conversation:
    """Ready a conversation for a new turn: check quotas and withdraw its waiting calls.

    Returns the conversation, freshly loaded. Raises TurnRunning if a turn is running in it.
    """
    conversation = access.access_conversation(user, id)  # As it is under the lock.
    _refuse_while_running(conversation)
    check_quotas(user, choice.model)
    outcomes.withdraw(store.calls_of_replies(conversation.pk), why="The user moved on.")
    touch(conversation, choice)
    return conversation


def _new_question(
    acceptance: Acceptance,
    conversation: Conversation,
    *,
    text: str,
    parent: UUID | None,
    queued: bool = False,
) -> Message:
    """Store a new message from the user, with the turn that will answer it."""
    turn = acceptance.new_turn(conversation, after=(id := uuid4()), queued=queued)
    return Message.objects.create(
        id=id,
        conversation=conversation,
        turn=turn,
        parent=parent,
        role=Message.Role.USER,
        text=text,
        time_zone=turn.user.time_zone or settings.TIME_ZONE,
    )


def _title(text: str, files: Sequence["UploadedFile[bytes]"]) -> str:
    words = text.strip()[: 10 * TITLE_CHARACTERS] or " ".join(str(file.name) for file in files)
    first, *more = textwrap.wrap(" ".join(words.split()) or "Untitled", TITLE_CHARACTERS)
    return f"{first}…" if more else first
