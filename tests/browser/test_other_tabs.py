"""A tab that has fallen behind what was done elsewhere."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.chat import Person
from tests.support.model import Script


@pytest.fixture
def elsewhere(site, session):
    return Person(site.http.base_url, site.tokens["alice"])


def conversation_of(chat):
    return chat.page.url.split("/")[-2]


def test_a_tab_does_not_send_as_whoever_signed_in_since(site, chat, model):
    chat.page.context.add_cookies(site.sign_in("bob")["cookies"])
    chat.box.fill("Alice's secret")
    chat.box.press("Enter")
    expect(chat.problem).to_contain_text("Someone else has signed in")
    chat.problem.get_by_role("link").click()
    expect(chat.button("Account: bob")).to_be_visible()
    expect(chat.box).to_have_value("")
    assert model.requests == []


def test_answer_again_in_a_stale_tab_shows_the_newer_answer(chat, model, elsewhere):
    chat.says("First")
    model.will_say("The newer answer.")
    elsewhere.says("Second", to=conversation_of(chat))
    chat.button("Answer again").click()
    expect(chat.page.locator(".prose")).to_have_text(["Done.", "The newer answer."])
    expect(chat.problem).to_contain_text("moved on")
    assert len(model.requests) == 2


def test_a_yes_from_a_stale_tab_does_not_answer_a_question_that_it_never_showed(
    chat, model, elsewhere
):
    chat.says("First")
    model.will_say("Shall I delete them all?")
    elsewhere.says("Second", to=conversation_of(chat))
    chat.box.fill("Yes")
    chat.box.press("Enter")
    expect(chat.answer).to_have_text("Shall I delete them all?")
    expect(chat.problem).to_contain_text("moved on")
    expect(chat.box).to_have_value("Yes")
    assert len(model.requests) == 2


def test_a_tab_is_not_taken_for_stale_after_a_turn_that_said_nothing(chat, model):
    model.will(Script(status=401), Script(text=""))
    for text in ("Fails", "Empty", "Hello"):
        chat.says(text)
    expect(chat.answer).to_have_text("Done.")


def test_a_tab_catches_up_when_its_user_returns(chat, model, backend, elsewhere):
    model.will_call("send_mail", to="bob@example.org", body="Hi")
    chat.says("Tell Bob")
    elsewhere.says("Never mind", to=conversation_of(chat))
    chat.page.evaluate("dispatchEvent(new Event('focus'))")
    expect(chat.call).to_have_attribute("data-state", "withdrawn")


def test_the_tools_switch_follows_a_change_made_elsewhere(chat, elsewhere):
    second = chat.page.context.new_page()
    second.goto("/")
    expect(second.locator("#open-tools")).to_have_text("Tools: default")
    chat.sets_tools("Off")
    expect(second.locator("#open-tools")).to_have_text("Tools: off")

    elsewhere.http.patch("/api/me/", json={"tools_enabled": None}).raise_for_status()
    chat.says("Find Acme's invoices")
    expect(chat.button("Tools: default")).to_be_visible()


def test_the_time_zone_travels_with_the_user(site, session, chat, model):
    chat.says("Hello")
    with site.visit(session, timezone_id="Asia/Tokyo") as abroad:
        abroad.open()
        abroad.says("Hello")
    assert "Asia/Tokyo" in json.dumps(model.requests[-1].body)
