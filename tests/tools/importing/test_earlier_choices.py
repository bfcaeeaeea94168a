"""Choices that were stored as mere differences from the source become overrides."""

import hashlib
import json
from importlib import import_module

from django.apps import apps
from django.contrib.auth.models import Group

from tests.support.desk import listed
from tests.tools.sources.helpers import imported
from tools.models import Credential, Source, Tool, User

migration = import_module("tools.migrations.0007_keep_earlier_choices")
PAGE = {"type": "object", "properties": {"url": {"type": "string"}}}
TOOLS = {
    "tools": [
        listed("gated", readOnlyHint=True),
        listed("edited"),
        listed("revoked"),
        listed("deleted"),
        listed("fetch", schema=PAGE, readOnlyHint=True),
    ]
}


def migrate():
    for operation in migration.Migration.operations:
        operation.code(apps, None)


def edit(name, reason=None, **values):
    tool = Tool.objects.get(name=name)
    vars(tool).update(values, _change_reason=reason)
    tool.save()
    return tool


def test_earlier_choices_outlast_the_next_import(db):
    imported(TOOLS, groups=["staff"], trust_hints=True)
    edit("gated", read_only=False)
    imported(TOOLS)  # Now the source says the same as the admin, and only the history knows.
    edit("edited", description="Ours.", enabled=False)
    edit("revoked", "Revoked from group staff").groups.clear()
    Tool.objects.get(name="deleted").delete()
    unflagged = Tool.objects.get(name="fetch").as_listed | {"sends_outside": False}
    Tool.objects.filter(name="fetch").update(sends_outside=False, as_listed=unflagged)

    migrate()
    assert Tool.objects.get(sends_outside=True).name == "fetch"
    imported(TOOLS, groups=["staff"], trust_hints=True)

    assert dict(Tool.objects.values_list("name", "overrides")) == {
        "edited": {"description": "Ours.", "enabled": False},
        "fetch": {},
        "gated": {"read_only": False},
        "revoked": {},
    }
    assert Tool.objects.get(read_only=True).name == "fetch"
    assert Tool.objects.exclude(groups=Group.objects.get()).get().name == "revoked"


def test_a_call_that_waited_under_a_credential_can_still_be_approved(db):
    imported({"tools": [listed("pay")]})
    tool = Tool.objects.get()
    parts = [tool.source.destination, "pay", tool.description, tool.input_schema, tool.binding]
    earlier = hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
    Credential.objects.create(source=Source.objects.get(), kind="bearer")
    user = User.objects.create(username="alice")
    user.calls.create(
        workspace=user.workspaces.create(), tool=tool, state="waiting", tool_fingerprint=earlier
    )

    migrate()

    assert user.calls.get().tool_fingerprint == Tool.objects.get().fingerprint
