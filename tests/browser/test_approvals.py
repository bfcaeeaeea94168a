"""Deciding several calls at once, second approvers, and the inbox."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser.site import TOUCH
from tests.support.desk import TEXT, listed, schema_with
from tests.support.model import Script

CLOSE = schema_with({"repo": TEXT, "issue": {"type": "integer"}, "comment": TEXT})
RULE = {"name": "four-eyes", "tools": ["wipe_repo"], "approvers": "managers"}


@pytest.fixture(scope="module")
def people(site):
    """Kim may close issues, and may wipe a repository once Max, a manager, approves."""
    wipe = listed("wipe_repo", "Deletes a repository for good.", schema_with({"repo": TEXT}))
    site.import_tools("forge", [listed("close_issue", "Closes an issue.", CLOSE), wipe])
    sessions = [site.sign_in("kim", "--group", "forge"), site.sign_in("max", "--group", "managers")]
    (site.folder / "rules.yaml").write_text(json.dumps({"rules": [RULE]}))
    site.command("apply", site.folder / "rules.yaml")
    return sessions


@pytest.fixture
def kim(site, people, model):
    with site.visit(people[0]) as chat:
        chat.open()
        yield chat


@pytest.fixture
def manager(site, people):
    with site.visit(people[1], **TOUCH) as phone:
        yield phone


def will_close(model, issues):
    calls = [{"repo": "acme/shop", "issue": n, "comment": "Fixed\u200b."} for n in issues]
    model.will(Script(calls=[("close_issue", [json.dumps(call)]) for call in calls]))


def test_a_replys_calls_are_one_table_of_which_some_are_approved(kim, model, backend):
    issues = [*range(1, 14), 10**20 + 1, 10**20 + 2]
    will_close(model, issues)
    kim.says("Close the fixed issues")
    table = kim.page.locator(".waiting")
    expect(table.locator("tbody td.arguments")).to_have_text([str(n) for n in issues])
    expect(table.locator(".string")).to_have_text(["acme/shop", "FixedU+200B."])
    expect(kim.page.locator("#inbox")).to_have_text("Approvals 15")
    assert table.bounding_box()["height"] < 950 and kim.serious_findings() == []

    for number in (2, 3):
        table.get_by_label(f"Call {number},").uncheck()
    kim.button("Approve 13").dblclick()
    expect(kim.button("Approve 0")).to_be_disabled()  # The two that are left stay unticked.
    kim.button("Decline all 2…").click()
    kim.button("Decline all 2").click()

    expect(kim.answer).to_have_text("Done.")
    assert sorted(call["issue"] for _, call in backend.ran) == [1, *issues[3:]]
    expect(kim.page.locator("#inbox")).to_be_hidden()


def test_the_requesters_page_goes_on_after_an_approval_on_a_phone(kim, manager, model, backend):
    model.will_call("wipe_repo", repo="acme/old")
    kim.says("A private request")
    kim.button("Ask for approval").click()
    expect(kim.call.locator(".badge")).to_have_text("Waiting for managers")
    expect(kim.call.get_by_role("button")).to_have_text(["Withdraw…"])

    manager.open()
    manager.page.get_by_role("link", name="Approvals 1").tap()
    request = manager.page.locator(".request")
    for part in ("kim asked in a chat", "Deletes a repository for good.", "acme/old"):
        expect(request).to_contain_text(part)
    expect(request.get_by_role("button")).to_have_text(["Approve", "Decline…"])
    assert manager.serious_findings() == [] and backend.ran == []
    manager.button("Approve").tap()

    expect(request.locator(".badge")).to_have_text("Done")
    expect(kim.answer).to_have_text("Done.")
    assert backend.ran == [("wipe_repo", {"repo": "acme/old"})]
    assert "private" not in manager.page.content() and "receipt" not in manager.page.content()


def test_a_link_to_a_call_says_what_became_of_it_though_the_answer_is_lost(kim, model, backend):
    will_close(model, [7])
    kim.says("Close it")
    [call] = kim.page.request.get("/api/approvals/").json()["results"]
    inbox = kim.page.context.new_page()
    inbox.goto(f"/approvals/?call={call['id']}")

    def lose_answer(route):
        if route.request.method != "POST":
            return route.continue_()
        route.fetch()
        route.abort()

    inbox.route("**/api/approvals/**", lose_answer)
    inbox.get_by_role("button", name="Approve").click()

    for _ in ("live", "reloaded"):
        expect(inbox.locator(".call .badge")).to_have_text("Done")
        expect(inbox.locator("#problem")).to_be_empty()
        inbox.reload()
    expect(kim.answer).to_have_text("Done.")
    assert len(backend.ran) == 1
    inbox.goto("/approvals/?call=nonsense")
    expect(inbox.locator("#summary")).to_contain_text("no such call")


def test_a_batch_shows_its_progress_and_goes_on_with_one_click_after_a_failure(kim, model, backend):
    will_close(model, [1, 2, 3])
    kim.says("Close three")
    backend.status = 422

    with backend.held():
        kim.button("Approve all 3").click()
        expect(kim.page.locator(".batch")).to_have_text("Running 1 of 3: close_issue")
        expect(kim.page.locator(".call .badge")).to_have_text(["Running", "Queued", "Queued"])
    expect(kim.page.locator(".waiting")).to_contain_text("An earlier call did not succeed")
    kim.page.get_by_label("Go on even if one fails").check()
    kim.button("Go on with all 2").click()

    expect(kim.answer).to_have_text("Done.")
    assert [call["issue"] for _, call in backend.ran] == [1, 2, 3]


def test_calls_of_alternating_tools_are_shown_in_their_order(kim, model):
    close = ("close_issue", [json.dumps({"repo": "a", "issue": 1, "comment": ""})])
    model.will(Script(calls=[close, ("wipe_repo", ['{"repo": "a"}']), close]))

    kim.says("Close, wipe, close")

    names = kim.page.locator(".waiting tbody .name")
    expect(names).to_have_text(["close_issue", "wipe_repo", "close_issue"])
    kim.says("Never mind")


def test_a_batch_is_stopped_from_the_inbox_even_after_a_reload(kim, model, backend):
    will_close(model, [1, 2, 3])
    kim.says("Close three")
    kim.page.goto("/approvals/")

    with backend.held():
        kim.button("Approve all 3").click()
        expect(kim.page.locator(".call .badge")).to_have_text(["Running", "Queued", "Queued"])
        kim.page.reload()
        kim.button("Stop").click()
        expect(kim.page.locator(".batch")).to_contain_text("3 of 3")

    expect(kim.page.locator(".batch")).to_have_count(0)
    assert len(backend.ran) == 1
