"""A second click or tap does nothing that the first did not."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser.site import TOUCH
from tests.support.model import Script

MAIL = {"to": "bob@example.org", "body": "Running late"}
LONG = "A paragraph, to make the conversation scroll.\n\n" * 30


@pytest.fixture(params=["mouse", "touch"])
def chat(request, site, session, model):
    touch = request.param == "touch"
    with site.visit(session, trust_single_clicks=False, **TOUCH if touch else {}) as chat:
        chat.open()

        def press_twice(button):
            """On one spot, whatever is there the second time. Returns once all has settled."""
            button.hover()
            expect(button).to_be_enabled()
            box = button.bounding_box()
            spot = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
            for pause in (150, 600):
                (chat.page.touchscreen.tap if touch else chat.page.mouse.click)(*spot)
                chat.page.wait_for_timeout(pause)

        chat.press_twice = press_twice
        yield chat


def test_edit_opens_the_editor_and_runs_nothing(chat, model, backend):
    model.will(Script(text=LONG, calls=[("send_mail", [json.dumps(MAIL)])]))
    chat.says("Tell Bob")
    chat.press_twice(chat.button("Edit"))
    expect(chat.page.get_by_label("Arguments, as JSON")).to_be_focused()
    chat.press_twice(chat.button("Back"))
    chat.press_twice(chat.button("Decline…"))
    expect(chat.page.get_by_label("Reason")).to_be_visible()
    expect(chat.call).to_have_attribute("data-state", "waiting")
    assert backend.ran == []


def test_approve_decides_only_one_of_two_waiting_calls(chat, model, backend):
    model.will(Script(text=LONG, calls=[("send_mail", [json.dumps(MAIL)])] * 2))
    chat.says("Tell Bob twice")
    chat.button("One by one").click()
    chat.press_twice(chat.button("Approve"))
    expect(chat.call).to_have_attribute("data-state", "done")
    expect(chat.button("Approve")).to_be_enabled()
    assert backend.ran == [("send_mail", MAIL)]


def test_send_does_not_stop_and_stop_does_not_send(chat, model):
    model.will(Script(text="It began", ending="stall"))
    chat.box.fill("Tell a story")
    chat.press_twice(chat.button("Send"))
    expect(chat.answer).to_have_text("It began")
    expect(chat.turn).to_have_attribute("aria-busy", "true")

    chat.box.fill("Half a thou")
    chat.press_twice(chat.button("Stop"))
    expect(chat.turn).to_contain_text("Stopped")
    expect(chat.box).to_have_value("Half a thou")
    assert len(model.requests) == 1


@pytest.mark.parametrize("chat", ["mouse"], indirect=True)
def test_a_button_that_has_just_appeared_takes_no_click(chat, model, backend):
    model.will_call("send_mail", **MAIL)
    chat.says("Tell Bob")
    chat.button("Edit").evaluate(
        "edit => { edit.click(); document.querySelector('.decision .primary').click(); }"
    )
    chat.button("Back").press("Enter")
    expect(chat.button("Edit")).to_be_focused()  # Not Approve, which a held key would press.
    expect(chat.button("Approve")).to_be_enabled()
    assert backend.ran == []
