"""Finding a safe subset of a large API in the list of tools."""

import html
import re

import pytest
from django.contrib.auth.models import Group

from tests.tools.sources.helpers import imported
from tests.tools.sources.test_openapi import api
from tools.models import Source, Tool

LIST = "/admin/tools/tool/"


@pytest.fixture
def forge(shop, backend):
    """120 operations: a GET, a POST and a DELETE on 20 paths for each of two tags."""
    paths = {
        f"/{tag}/{number}": {
            method: {"operationId": f"{method}_{tag}_{number}", "tags": [tag.title()]}
            for method in ("get", "post", "delete")
        }
        for tag in ("issue", "admin")
        for number in range(20)
    }
    imported(api(paths), "forge", base_url=backend.url)


def click(root, url, label):
    links = re.findall(r'<a href="(\?[^"]*)">([^<]+)</a>', root.get(url).text)
    return LIST + html.unescape(next(link for link, text in links if text == label))


def kinds(root, url):
    listed = root.get(url).context["cl"].queryset
    return {tool.name.rstrip("_0123456789") for tool in listed}


def test_each_click_adds_or_removes_a_method_or_a_tag(root, forge):
    reads = click(root, LIST, "GET")
    assert kinds(root, reads) == {"get_issue", "get_admin"}

    safe = click(root, click(root, reads, "issue"), "POST")
    assert kinds(root, safe) == {"get_issue", "post_issue"}
    assert kinds(root, click(root, safe, "GET")) == {"post_issue"}
    assert "GET issue" in root.get(reads).text


def test_an_action_on_all_matches_covers_every_page_and_nothing_else(root, forge):
    team = Group.objects.create(name="team")
    action = {"action": "grant", "select_across": "1", "_selected_action": Tool.objects.first().pk}

    root.post(f"{LIST}?method=GET,POST", action | {"group": team.pk, "answered": "1"})

    assert team.tools.filter(source__name="forge").count() == 80
    assert not team.tools.filter(name__startswith="delete").exists()


def test_a_filter_that_nothing_matches_lists_nothing(root, forge):
    shop = Source.objects.get(name="shop")

    assert "issue</a>" not in root.get(f"{LIST}?source__id__exact={shop.pk}").text
    assert kinds(root, f"{LIST}?source__id__exact={shop.pk}&tag=issue") == set()
    Source.objects.update(kind="mcp")
    assert kinds(root, f"{LIST}?method=GET") == set()
    assert root.get(f"{LIST}?method=Other").context["cl"].result_count == 122
