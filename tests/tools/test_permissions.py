"""The permission helper: who may use what, from the very next call."""

import pytest
from django.contrib.auth.models import Group

from tools import permissions
from tools.models import Assistant, Credential, Source, Tool, User
from tools.permissions import permitted_tools, rights_of
from tools.registry.cache import catalogue, current_version


@pytest.fixture
def user(db):
    return User.objects.create_user("alice")


@pytest.fixture
def tool(user):
    source = Source.objects.create(name="desk", kind="http")
    tool = Tool.objects.create(source=source, name="search", name_at_source="search")
    group = Group.objects.create(name="desk")
    tool.groups.add(group)
    user.groups.add(group)
    return tool


def names(user):
    tools = permitted_tools(user).tools
    assert rights_of(user).tool("search") == tools.get("search")
    return list(tools)


@pytest.mark.parametrize(
    ("choice", "expected"), [(None, ["search"]), (True, ["search"]), (False, [])]
)
def test_only_an_explicit_no_turns_tools_off(user, tool, choice, expected):
    User.objects.update(tools_enabled=choice)

    assert names(user) == expected


@pytest.mark.parametrize(
    "revoke",
    [
        lambda user, tool: tool.groups.clear(),
        lambda user, tool: user.groups.clear(),
        lambda user, tool: Group.objects.all().delete(),
        lambda user, tool: Tool.objects.update(enabled=False),
        lambda user, tool: Source.objects.all().delete(),
        lambda user, tool: User.objects.update(is_active=False),
    ],
)
def test_no_cache_outlives_a_revocation(user, tool, revoke):
    assert names(user) == ["search"]

    revoke(user, tool)

    assert names(user) == []


def test_a_direct_grant_is_for_that_user_alone(tool):
    kim, lee = User.objects.create_user("kim"), User.objects.create_user("lee")
    tool.users.add(kim)

    assert (names(kim), names(lee)) == (["search"], [])


def test_a_superuser_has_no_implicit_grants(tool):
    assert names(User.objects.create_superuser("root")) == []


def test_an_edit_is_seen_at_once(user, tool):
    assert not permitted_tools(user).tools["search"].read_only

    Tool.objects.update(read_only=True)

    assert permitted_tools(user).tools["search"].read_only


def test_a_call_under_way_keeps_the_source_that_it_was_checked_with(user, tool):
    checked = permitted_tools(user).tools["search"]

    Source.objects.update(url="https://new.example.org")

    assert permitted_tools(user).tools["search"].source.url == "https://new.example.org"
    assert checked.source.url == ""


def test_a_new_credential_reloads_only_its_own_source(user, tool):
    mail = Source.objects.create(name="mail", kind="http")
    user.tools.add(Tool.objects.create(source=mail, name="send", name_at_source="send"))
    before = permitted_tools(user).tools

    Credential.objects.create(source=mail)

    after = permitted_tools(user).tools
    assert hasattr(after["send"].source, "credential")
    assert not hasattr(before["send"].source, "credential")
    assert after["search"] is before["search"]


def test_an_assistant_that_is_narrowed_during_a_check_stays_narrowed(user, tool, monkeypatch):
    helpdesk = Assistant.objects.create(name="helpdesk", everyone=True, tools=["search"])

    def overtaken(version):
        monkeypatch.undo()
        registry = catalogue(version)
        Assistant.objects.update(tools=[])
        catalogue(current_version())  # As another thread would.
        return registry

    monkeypatch.setattr(permissions, "catalogue", overtaken)
    permitted_tools(user, helpdesk.pk)

    assert not permitted_tools(user, helpdesk.pk).tools


def test_asking_again_costs_one_query(user, tool, django_assert_num_queries):
    first = permitted_tools(user)

    with django_assert_num_queries(1):
        assert permitted_tools(user) is first
