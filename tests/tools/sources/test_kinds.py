"""A new kind of source is one module."""

import sys

import pytest
from django.contrib.auth.models import Group

import tools.sources
from assistant.accounts.users import add_user
from tests.assistant.admin.helpers import browser_of, staff_with, submit
from tests.tools.sources.helpers import call
from tools.models import Source

pytestmark = pytest.mark.django_db(transaction=True)
SOURCES = "/admin/tools/source/"

BARE = """
from tools.sources import ListedTool, Listing, Output

async def list_tools(source):
    return Listing([ListedTool("greet", "Greets.", {"type": "object"}, {})], {})

async def run(invocation):
    return Output(invocation.tool.source.config["greeting"])
"""
WITH_FORM = f"""{BARE}
from django import forms
from tools.sources import Traits
from tools.sources.forms import SettingsForm

class GreeterForm(SettingsForm):
    greeting = forms.CharField()

TRAITS = Traits("Greeter", (GreeterForm,))
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.setattr(tools.sources, "__path__", [*tools.sources.__path__, str(tmp_path)])
    yield (tmp_path / "greeter.py").write_text
    sys.modules.pop("tools.sources.greeter", None)


@pytest.fixture
def root():
    return browser_of(add_user(name="root", groups=["sales"], admin=True))


@pytest.mark.parametrize(
    ("module", "first", "second"),
    [
        (BARE, {"config": '{"greeting": "Hello"}'}, {"config": '{"greeting": "Hej"}'}),
        (WITH_FORM, {"greeting": "Hello"}, {"greeting": "Hej"}),
    ],
    ids=["bare", "with a form"],
)
def test_a_new_kind_is_added_edited_synced_and_called(install, root, module, first, second):
    install(module)
    assert "add/greeter/" in root.get(f"{SOURCES}add/").text
    fields = {"name": "door", "groups": Group.objects.get().pk} | first
    digest = root.post(f"{SOURCES}add/greeter/", fields).context["digest"]
    page = root.post(f"{SOURCES}add/greeter/", fields | {"import": digest}).url
    assert call("greet").text == "Hello"

    submit(root, page, **second)

    assert call("greet").text == "Hej"
    assert "1 unchanged" in root.post(page.replace("change", "sync"), follow=True).text


def test_the_config_of_a_kind_without_a_form_is_for_superusers(install):
    install(BARE)
    source = Source.objects.create(name="door", kind="greeter", config={"greeting": "Sesame"})
    clerk = staff_with("add_source", "change_source", "change_tool")

    assert "Sesame" not in clerk.get(f"{SOURCES}{source.pk}/change/").text
    assert clerk.get(f"{SOURCES}add/greeter/").status_code == 404


def test_a_source_whose_kind_was_uninstalled_says_so(root):
    source = Source.objects.create(name="door", kind="greeter")

    page = root.post(f"{SOURCES}{source.pk}/sync/", follow=True)

    assert "No kind of source called greeter is installed" in page.text
