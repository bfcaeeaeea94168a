"""Cards that say what will happen, plans, undo and allowances, in the browser."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.shop import PATHS, PLANTED, Shop
from tests.tools.effects.test_plans import packing


class Person:
    def __init__(self, chat):
        self.says = chat.says


@pytest.fixture(scope="module")
def packer(site):
    (path := site.folder / "shop.json").write_text(json.dumps({"openapi": "3.0.3", "paths": PATHS}))
    options = ("--grant", "shop", "--base-url", site.backend.url, "--trust-hints")
    site.command("import_tools", path, "--source", "shop", *options)
    return site.sign_in("packer", "--group", "shop")


@pytest.fixture
def chat(site, packer, model):
    with site.visit(packer) as chat:
        chat.open()
        yield chat
        for call in chat.page.request.get("/api/approvals/").json()["results"][:1]:
            chat.open(f"/c/{call['conversation']}/")
            chat.says("Never mind")


@pytest.fixture
def shop(chat, model, backend):
    backend.respond = (shop := Shop(Person(chat), model)).answer
    return shop


def pack(order):
    return "edit_order", {"order": order, "status": "packed"}


def test_a_card_says_what_is_lost_and_one_click_leads_to_its_undo(chat, shop):
    shop.asks(
        "Give it to ida", [("edit_order", {"order": 7, "packers": ["ida"]})], said="As asked."
    )

    expect(chat.call.locator(".effect p")).to_have_text("Edit order: Order of 7 lamps")
    expect(chat.call.locator(".effect li")).to_have_text("Packers: noor → ida")
    expect(chat.call.locator(".reason q")).to_have_text("As asked.")
    assert chat.serious_findings() == []
    chat.button("Approve").click()
    expect(chat.answer).to_have_text("Done.")
    chat.call.locator("summary").first.click()
    chat.button("Undo").click()
    expect(chat.page.locator(".effect li")).to_have_text("Packers: ida → noor")
    chat.button("Approve").click()

    expect(chat.page.locator(".call .badge")).to_have_text("Done")
    assert shop.writes[-1] == (7, {"packers": ["noor"]})


def test_a_planted_value_is_marked_with_its_passage(chat, shop):
    shop.asks("Deal with it", [("get_order", {"order": 8})], [("send_letter", {"to": PLANTED})])

    chat.call.get_by_text("Found only in text").click()

    expect(chat.call.locator("blockquote")).to_contain_text(f"Please write to {PLANTED}")


def test_a_long_plan_opens_at_its_summary_and_keeps_its_ticks_through_a_reload(chat, shop):
    shop.asks("Pack them", [("run_code", {"code": packing(25)})])

    expect(chat.page.locator(".targets li")).to_have_count(25)
    expect(chat.page.locator(".batch-summary")).to_contain_text("Replaces: status new (25)")
    assert chat.serious_findings() == []
    chat.page.get_by_text("All 25 calls, in order").click()
    chat.page.get_by_label("Call 2,").uncheck()
    chat.page.reload()
    chat.button("Approve 24").click()

    expect(chat.page.locator(".batch-end span")).to_have_text("24 calls: 24 done.")
    expect(chat.button("Undo 24")).to_be_visible()
    assert [order for order, _ in shop.writes] == [1, *range(3, 26)]


def test_an_edit_in_the_inbox_outlasts_the_approval_of_its_sibling(chat, shop):
    shop.asks("Pack", [pack(1), pack(2)])
    chat.page.goto("/approvals/")
    chat.button("One by one").click()
    chat.button("Edit").click()
    chat.page.get_by_label("Arguments, as JSON").fill("half written")

    chat.button("Approve").click()

    expect(chat.page.locator(".call .badge")).to_have_text("Done")
    expect(chat.page.get_by_label("Arguments, as JSON")).to_have_value("half written")


def test_a_call_that_can_no_longer_run_can_not_be_approved(chat, shop):
    shop.asks("Pack", [pack(1)])
    chat.sets_tools("Off")
    chat.page.reload()

    expect(chat.call).to_contain_text("can no longer run")
    expect(chat.button("Approve")).to_be_disabled()
    chat.sets_tools("On")


def test_calls_are_allowed_from_a_card_and_the_allowance_is_revoked(chat, shop):
    shop.asks("Pack", [pack(1)])
    expect(chat.call.locator(".effect")).to_be_visible()
    chat.button("Allow in this chat…").click()
    expect(chat.call.locator(".preview")).to_contain_text("Left open: order.")
    chat.button("Allow, and approve").click()
    expect(chat.answer).to_have_text("Done.")

    shop.asks("And the next", [pack(2)])

    expect(chat.call.locator(".gist")).to_contain_text("Allowed by chat-edit_order")
    chat.page.goto("/approvals/")
    chat.button("Revoke").click()
    expect(chat.page.locator("#allowances")).to_be_empty()


def test_withdrawn_calls_are_brought_back(chat, shop):
    shop.asks("Pack", [pack(1), pack(2)])
    chat.says("One moment")

    chat.button("Bring back 2").click()
    chat.button("Approve all 2").click()

    expect(chat.page.locator(".call .badge")).to_have_text(["Done", "Done"])
