"""Rules in the admin."""

import pytest
from django.contrib.auth.models import Group

from assistant.accounts.users import add_user
from tests.assistant.admin.helpers import staff_with, submit
from tests.support.desk import listed
from tests.tools.sources.helpers import imported
from tools.models import Call, Rule, Tool
from tools.permissions import permitted_tools
from tools.schemas.limits import problems_with

RULES = "/admin/tools/rule/"


@pytest.fixture
def sales(shop):
    return Group.objects.get(name="sales")


@pytest.fixture
def rule(sales):
    """Both of the shop's tools have one of its arguments, and neither has the other."""
    limits = {"repo": {}, "customer": {}}
    rule = Rule.objects.create(name="own", tools=["source:shop"], arguments=limits)
    rule.groups.add(sales)
    return rule


def test_a_rule_is_made_of_known_names_and_keeps_those_that_have_gone(root, sales):
    limit = '{"customer": {"const": "Acme"}}'
    fields = {"name": "own", "sources": ["source:shop"], "groups": [sales.pk], "arguments": limit}

    refused = submit(root, f"{RULES}add/", **fields, tools="place_ordr")
    assert "Did you mean place_order?" in refused.text
    assert "binds nobody" in submit(root, f"{RULES}add/", **fields | {"groups": []}).text
    submit(root, f"{RULES}add/", **fields, tools="place_order")
    Tool.objects.get(name="place_order").source.delete()
    submit(root, f"{RULES}{Rule.objects.get().pk}/change/", name="renamed")

    assert Rule.objects.get(name="renamed").tools == ["source:shop", "place_order"]


@pytest.mark.parametrize("deleted", ["tool", "source"])
@pytest.mark.parametrize("why", ["renamed", "name taken"])
def test_a_tool_that_returns_under_another_name_is_under_its_rule(root, shop, sales, deleted, why):
    def import_into(source):
        return imported({"tools": [listed("place_order")]}, source, groups=["sales"])

    Rule.objects.create(name="four-eyes", tools=["place_order"], everyone=True, approvers=sales)
    tool, source = f"/admin/tools/tool/{shop[1].pk}/", f"/admin/tools/source/{shop[1].source_id}/"
    if why == "renamed":
        submit(root, f"{tool}change/", name="buy")
    root.post(f"{tool if deleted == 'tool' else source}delete/", {"post": "yes"})
    root.post(f"{source}restore/", {"name": "place_order"})
    if why == "name taken":
        import_into("market")

    report = import_into("shop")

    [name] = report.names["added"]
    assert permitted_tools(root.user).tools[name].approvers == {sales}
    assert f"{name}: added to the rule four-eyes" in str(report.notes)
    if deleted == "tool":  # Its source is known, so no other source's tool is taken for it.
        assert "four-eyes" not in str(import_into("bazaar").notes)


def test_a_rule_says_which_of_its_tools_are_missing(root, shop, sales):
    names = ["source:shop", "find_order", "place_order"]
    rule = Rule.objects.create(name="four-eyes", tools=names, everyone=True, approvers=sales)
    assert "Missing" not in root.get(RULES).text

    imported({"tools": [listed("find_order"), listed("place_order_v2")]}, "shop")

    for page in (RULES, f"{RULES}{rule.pk}/change/"):
        assert "Missing: place_order<" in root.get(page).text


def test_tools_that_a_rule_cannot_limit_are_revoked_at_once(root, shop, sales, rule):
    kim = add_user(name="kim", groups=["sales", "buyers"])
    Group.objects.get(name="buyers").tools.add(shop[0])
    page, revoke = root.get(f"{RULES}{rule.pk}/change/"), f"{RULES}{rule.pk}/revoke/"
    shown = {"shown": page.context["shown"]}
    assert "kim would still hold 1 of them, through the group buyers" in page.text

    onlooker = staff_with("view_rule")
    assert "source:shop" in onlooker.get(f"{RULES}{rule.pk}/change/").text
    assert onlooker.post(revoke, shown).status_code == 403
    root.post(revoke, {"shown": "an earlier list"})
    assert sales.tools.count() == 2
    after = root.post(revoke, shown, follow=True)

    assert sales.tools.count() == 0 and "kim still holds 1 of them" in after.text
    assert "limits repo" in root.get(f"/admin/tools/user/{kim.pk}/change/").text


def test_each_page_says_what_a_rule_withholds_and_the_rules_own_exempts_it(root, shop, sales):
    fields = {"name": "own", "sources": ["source:shop"], "groups": [sales.pk]}
    page = root.get(submit(root, f"{RULES}add/", **fields, arguments='{"repo": {}}', _save="1").url)
    url, tool = page.request["PATH_INFO"], f"/admin/tools/tool/{shop[0].pk}/"

    assert "withholds 2 tools" in page.text and "tools has <b>repo</b>" in page.text
    assert "Withholds 2 tools" in root.get(RULES).text
    assert "withholds 2 tools" in root.get(f"/admin/tools/source/{shop[0].source_id}/change/").text
    assert all("withholds this tool" in root.get(tool + end).text for end in ("change/", "try/"))
    exempt = url.replace("change/", "exempt/")
    assert staff_with("view_rule").post(exempt, {"tool": shop[0].pk}).status_code == 403
    for _ in range(2):
        root.post(exempt, {"tool": shop[0].pk})

    assert Rule.objects.get().exempt == list(permitted_tools(root.user).tools) == ["find_order"]
    assert "Name single tools" in submit(root, url, exempt="source:shop").text


def test_a_held_tool_is_pointed_out_until_it_is_enabled(root, shop, sales):
    Rule.objects.create(name="four-eyes", tools=["place_order"], everyone=True, approvers=sales)
    imported({"tools": [listed("find_order"), listed("buy")]}, "shop")
    tool = f"/admin/tools/tool/{Tool.objects.get(name='buy').pk}/change/"
    pages = ["/admin/tools/source/", "/admin/tools/tool/", tool]
    assert all("eld for review" in root.get(page).text for page in pages)

    submit(root, tool, enabled=True)

    assert not any("eld for review" in root.get(page).text for page in pages)
    assert "buy" in permitted_tools(root.user).tools


def test_a_group_of_approvers_is_not_deleted(root, sales):
    Rule.objects.create(name="four-eyes", all_tools=True, approvers=sales)

    page = root.post(f"/admin/auth/group/{sales.pk}/delete/", {"post": "yes"})

    assert "Give it other approvers first" in page.text and Group.objects.filter(name="sales")


def test_try_it_says_whom_a_read_waits_for(root, shop, sales, backend):
    Rule.objects.create(name="four-eyes", all_tools=True, everyone=True, approvers=sales)
    url = f"/admin/tools/tool/{shop[0].pk}/try/"

    asked = root.post(url, {"as_json": '{"customer": "Acme"}'}, follow=True)
    waiting = root.post(f"{url}{Call.objects.get().pk}/", {"approve": "1"}, follow=True)

    assert "Ask for approval" in asked.text and "nobody else is in sales" in asked.text
    assert "It waits for someone else in sales" in waiting.text and backend.hits == []
    assert "Asked of sales" in root.get("/admin/tools/call/").text


@pytest.mark.parametrize(
    ("limit", "fits", "slips"),
    [
        ({"pattern": "@example.org$"}, "kim@example.org", ["kim@elsewhere.test"]),
        ({"maximum": 100}, 5, "5000"),
        ({"items": {"maxLength": 1}}, ["a"], [["long"]]),
    ],
)
def test_a_value_of_another_type_does_not_pass_a_limit(limit, fits, slips):
    assert not problems_with({"x": fits}, {"x": limit}, {}, {})
    assert problems_with({"x": slips}, {"x": limit}, {}, {})
