from io import StringIO
from pathlib import Path
from textwrap import dedent

import pytest
import yaml
from django.core.management import CommandError, call_command

from tools.models import Tool
from tools.registry.cache import current_version


def run(*arguments):
    printed = StringIO()
    call_command(*arguments, stdout=printed)
    return printed.getvalue()


def apply(text="", *options, **sections):
    Path("site.yaml").write_text(yaml.safe_dump(sections) if sections else dedent(text))
    return run("apply", "site.yaml", *options)


def state():
    """Differs after any write to the registry, even one that stores the same values."""
    prints = [tool.fingerprint for tool in Tool.objects.all()]
    return run("export"), current_version(), Tool.history.count(), prints


def refused(text="", **sections):
    before = state()
    with pytest.raises(CommandError) as refusal:
        apply(text, **sections)
    assert state() == before
    return str(refusal.value)


def tool(name):
    return Tool.objects.get(name=name)
