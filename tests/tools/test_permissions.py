"""The permission helper: who may use what, from the very next call."""

import pytest
from django.contrib.auth.models import Group

from tools.models import Source, Tool, User
from tools.permissions import permitted_tools, rights_of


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


def test_asking_again_costs_one_query(user, tool, django_assert_num_queries):
    first = permitted_tools(user)

    with django_assert_num_queries(1):
        assert permitted_tools(user) is first
