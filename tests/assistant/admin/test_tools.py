import json

import pytest
from django.contrib.auth.models import Group
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.assistant.admin.helpers import act, staff_with, submit
from tests.support.desk import listed
from tests.support.rows import logged_call
from tests.tools.sources.helpers import imported
from tools.models import Call, Tool
from tools.permissions import permitted_tools

LIST = "/admin/tools/tool/"


def test_the_list_shows_and_sorts_by_each_tools_figures(root, shop):
    for state, milliseconds in [("done", 10), ("done", 20), ("done", 30), ("failed", 100)]:
        logged_call(user=root.user, tool=shop[1], state=state, milliseconds=milliseconds)

    page = root.get(LIST)

    assert all(text in page.text for text in (">4</a>", "25.0%", "40 ms", "Missing</span>"))
    for column in (5, 6, 7):
        assert root.get(LIST, {"o": -column}).context["cl"].result_list[0] == shop[1]
    assert not root.get(LIST, {"embedding": "current"}).context["cl"].result_list


def test_the_list_makes_as_many_queries_for_many_tools_as_for_two(root, shop, backend):
    with CaptureQueriesContext(connection) as few:
        root.get(LIST)
    count = len(few)
    imported({"tools": [listed(f"tool_{n}") for n in range(60)]}, base_url=backend.url)

    with CaptureQueriesContext(connection) as many:
        root.get(LIST)
    assert len(many) == count


def test_bulk_actions_take_effect_at_once_and_are_in_the_history(root, shop):
    sales = Group.objects.get(name="sales")

    act(root, LIST, "revoke", shop, group=sales.pk)
    assert not permitted_tools(root.user).tools
    act(root, LIST, "grant", shop, user="root")
    act(root, LIST, "disable", shop[:1])
    act(root, LIST, "ungate", shop)

    [(name, tool)] = permitted_tools(root.user).tools.items()
    assert (name, tool.read_only) == ("place_order", True)
    history = root.get(f"{LIST}{tool.pk}/history/").text
    for line in ("Revoked from group sales", "Granted to user root", 'class="added">true'):
        assert line in history


def test_an_action_on_every_match_keeps_to_the_filter(root, shop):
    url = f"{LIST}?q=find"
    asked = act(root, url, "grant", shop[:1], select_across="1", user="nobody")
    assert "no user with that name" in asked.text

    root.post(url, dict(asked.context["hidden"]) | {"user": "root", "answered": "1"})

    assert list(root.user.tools.all()) == shop[:1]


def test_a_new_price_shows_in_the_history(root, shop):
    submit(root, f"{LIST}{shop[0].pk}/change/", price_per_call="0.25")

    assert '"added">0.25' in root.get(f"{LIST}{shop[0].pk}/history/").text


def test_enabling_leaves_a_tool_that_is_gone_and_says_so(root, shop):
    imported({"tools": [listed("place_order")]}, "shop")

    act(root, LIST, "enable", shop)

    assert "Left 1 disabled" in root.get(LIST).text
    assert "no longer lists it" in submit(root, f"{LIST}{shop[0].pk}/change/", enabled=True).text
    assert Tool.objects.get(enabled=True) == shop[1]


def test_revoking_from_a_user_names_the_group_that_still_grants(root, shop):
    act(root, LIST, "revoke", shop, user="root")

    assert "root still has access through sales" in root.get(LIST).text


def test_a_deleted_tool_comes_back_only_when_restored(root, shop):
    tools = {"tools": [listed("find_order"), listed("place_order")]}
    source = f"/admin/tools/source/{shop[0].source_id}/"
    root.post(f"{LIST}{shop[0].pk}/delete/", {"post": "yes"})
    act(root, LIST, "delete_selected", shop[1:], post="yes")
    imported(tools, "shop")
    assert "2 deleted by an admin" in root.get(f"{source}change/").text

    root.post(f"{source}restore/", {"name": "find_order"})
    imported(tools, "shop")

    assert Tool.objects.get().name == "find_order"
    assert "?name=find_order" in root.get(f"{source}change/").text


def test_requiring_approval_also_stops_warming(root, shop):
    Tool.objects.filter(read_only=True).update(warm=True)

    act(root, LIST, "gate", shop)

    assert set(Tool.objects.values_list("read_only", "warm")) == {(False, False)}


def test_saving_one_field_leaves_the_rest_as_the_source_wrote_it(root, shop):
    before = shop[0]

    submit(root, f"{LIST}{before.pk}/change/", calls_per_minute=5, **{"examples-0-text": "Hi"})

    after = Tool.objects.get(pk=before.pk)
    assert (after.calls_per_minute, after.examples.get().text) == (5, "Hi")
    assert after.fingerprint == before.fingerprint


def test_a_page_left_open_does_not_quietly_undo_a_change(root, shop):
    url = f"{LIST}{shop[0].pk}/change/"
    shown = root.get(url).context["adminform"].form.version_shown
    act(root, LIST, "gate", shop)

    refused = submit(root, url, _version=shown, read_only=True)

    assert "changed after you opened the page" in refused.text
    assert not Tool.objects.filter(read_only=True).exists()


def test_an_edit_shows_in_the_history_as_a_diff_with_its_author(root, shop):
    submit(root, f"{LIST}{shop[1].pk}/change/", description="Buys <b>now</b>.", groups=[])

    history = root.get(f"{LIST}{shop[1].pk}/history/").text
    assert '"removed">Places an order.' in history
    assert '"added">Buys &lt;b&gt;now' in history
    assert "Revoked from group sales" in history
    assert shop[1].history.filter(history_user=root.user).count() == 2


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ('{"type": "object",\n}', "line 2"),
        ('{"type": "object", "type": "object"}', "duplicate"),
        ('{"maximum": 1e999}', "not valid JSON"),
        ('{"properties": {"a": {"type": "text"}}}', "$.properties.a.type"),
        ('{"$ref": "#/nowhere"}', "points at nothing"),
        ("[1]", "must be a JSON Schema object"),
    ],
)
def test_a_bad_schema_is_refused_at_its_field_and_stays_as_typed(root, shop, typed, cause):
    page = submit(root, f"{LIST}{shop[0].pk}/change/", input_schema=typed)

    field = page.context["adminform"].form["input_schema"]
    assert cause in field.errors[0]
    assert field.value().replace("\r", "") == typed
    assert Tool.objects.get(pk=shop[0].pk).input_schema == shop[0].input_schema


def try_it(client, tool, **typed):
    fields = {f"argument-{name}": value for name, value in typed.items()}
    return client.post(f"{LIST}{tool.pk}/try/", fields or {"as_json": '{"count": 0}'}, follow=True)


@pytest.mark.django_db(transaction=True)
class TestTryIt:
    def test_a_read_runs_with_typed_arguments_and_is_logged(self, root, shop, backend):
        page = try_it(root, shop[0], customer="Åsa", count="2", rush="false", tags="[]")

        sent = {"customer": "Åsa", "count": 2, "rush": False, "tags": []}
        assert backend.ran == [("find_order", sent)]
        assert "receipt-1" in page.text
        assert json.loads(Call.objects.get(user=root.user, state="done").written) == sent

    def test_invalid_arguments_run_nothing(self, root, shop, backend):
        assert "less than the minimum" in try_it(root, shop[0]).text
        assert backend.ran == []

    def test_a_write_waits_for_approval_and_runs_once(self, root, shop, backend):
        [(declined, _)] = try_it(root, shop[1], customer="No").redirect_chain
        [(approved, _)] = try_it(root, shop[1], customer="Yes").redirect_chain
        assert backend.ran == []

        root.post(declined, {"decline": "1"})
        for url in (approved, approved, declined):
            root.post(url, {"approve": "1"})

        assert backend.ran == [("place_order", {"customer": "Yes"})]

    def test_a_superuser_needs_a_grant_like_anyone(self, root, shop, backend):
        root.user.groups.clear()

        assert "not granted to you" in try_it(root, shop[0], customer="Acme").text
        assert backend.ran == []
        root.post(f"{LIST}{shop[0].pk}/try/", {"grant": "1"})
        assert "receipt-1" in try_it(root, shop[0], customer="Acme").text

    def test_staff_who_may_only_look_grant_and_approve_nothing(self, root, shop, backend):
        [(waiting, _)] = try_it(root, shop[1], customer="Acme").redirect_chain
        clerk = staff_with("view_tool")

        assert clerk.post(waiting, {"approve": "1"}).status_code == 404
        assert clerk.post(f"{LIST}{shop[1].pk}/try/", {"grant": "1"}).status_code == 403
        act(clerk, LIST, "grant", shop, user="clerk")
        assert not clerk.user.tools.exists()
        assert backend.ran == []
