"""Rows made directly, for tests of what reads them."""

from assistant.models import Conversation
from tools.models import Call


def new_conversation(user, **fields):
    return Conversation.objects.create(user=user, workspace=user.workspaces.create(), **fields)


def logged_call(user, **fields):
    return Call.objects.create(user=user, workspace=user.workspaces.create(), **fields)
