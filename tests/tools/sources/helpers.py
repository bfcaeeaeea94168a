"""Importing and calling tools the way the command line and dispatch do."""

import json
from io import StringIO

from asgiref.sync import async_to_sync
from django.core.management import call_command

from tools.calls.arguments import Draft, Rejected, finish
from tools.calls.execution import execute
from tools.importing.preview import Options, preview
from tools.importing.sync import apply
from tools.models import Tool, User
from tools.sources.http.documents import read_document


def imported(document, name="desk", **options):
    content = document if isinstance(document, bytes) else json.dumps(document).encode()
    [plan] = preview(read_document(content, origin="tools.json"), Options(name, **options))
    return apply(plan)


def import_command(*arguments):
    printed = StringIO()
    call_command("import_tools", *map(str, arguments), stdout=printed)
    return printed.getvalue()


def finished(name, arguments):
    draft = Draft(name)
    draft.write(json.dumps(arguments))
    return finish(draft, Tool.objects.select_related("source", "source__credential").get(name=name))


def call(tool_name, arguments=None, *, user=None):
    """The result of a call whose arguments are as the model would write them."""
    ready = finished(tool_name, arguments or {})
    assert not isinstance(ready, Rejected), ready.reason
    return async_to_sync(execute)(ready, user=user or User(), idempotency_key="key-1")
