"""Seeing and controlling tools."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.model import Script

MAIL = {"to": "bob@example.org", "body": "Running late"}


def status(call):
    return expect(call.locator("summary .badge"))


@pytest.fixture
def waiting(chat, model, backend):
    model.will_call("send_mail", **MAIL)
    chat.says("Tell Bob that I'm running late")
    status(chat.call).to_have_text("Waiting for you")
    assert backend.ran == []


def test_a_call_takes_shape_without_claiming_more_than_was_said(chat, model, backend, pen):
    model.will(Script(calls=[("find_invoices", iter(pen.get, None))]))
    backend.delay = 1
    chat.starts("Find the invoices")
    unfinished = chat.call.locator(".string.open, .literal.open")
    settled = chat.call.locator(".string:not(.open), .literal:not(.open)")

    pen.put('{"client": "Caf\\u00')
    expect(unfinished).to_have_text("Caf")
    pen.put("e9 \\ud83d")
    expect(unfinished).to_have_text("Café")
    pen.put('\\ude00", "limit": 1')
    expect(unfinished).to_have_text("1")
    expect(settled).to_have_text("Café 😀")
    assert chat.serious_findings() == []
    pen.put("50}")
    expect(settled).to_have_text(["Café 😀", "150"])
    status(chat.call).to_have_text("Being written")
    assert backend.ran == []

    pen.put(None)
    status(chat.call).to_have_text("Running")
    status(chat.call).to_contain_text("Done · 1.")
    chat.call.locator("summary").click()
    expect(chat.call).to_contain_text("receipt-1")
    assert backend.ran == [("find_invoices", {"client": "Café 😀", "limit": 150})]


def test_arguments_are_drawn_the_same_however_they_are_split(chat):
    texts = [
        json.dumps(
            {"a": ['x\n"😀\u200b❤\ufe0f', -1.5e30, True, None, {}, []], "b": {"c": 10**20 + 1}}
        ),
        '{"a": tru, "b": 1}',
        '{"a": "\\x"}',
        '{"a": 1} {"a": 2}',
        "[" * 100,
    ]
    drawn = chat.page.evaluate(
        """async (texts) => {
            const { Arguments } = await import("/static/toolcrib/arguments.js");
            return texts.map((text) => [...new Set([1, 2, 3, 5, 7, 1000].map((size) => {
                const view = new Arguments();
                for (let at = 0; at < text.length; at += size) view.write(text.substr(at, size));
                return view.node.textContent;
            }))]);
        }""",
        texts,
    )
    assert drawn[0] == ['ax\n"😀U+200B❤\ufe0f-1.5e+30truenullbc100000000000000000001']
    assert drawn[1:] == [[malformed] for malformed in texts[1:]]


def test_each_call_that_went_wrong_says_how(chat, model, backend):
    backend.status = 500
    model.will(
        Script(calls=[("find_invoices", ['{"client": "Acme"}']), ("find_invoices", ["{'a': 1}"])]),
        Script(calls=[("find_invoices", ['{"client": "Acme Hol'])], ending="cut_off"),
    )
    chat.says("Find the invoices")
    for _ in ("live", "stored"):
        calls = chat.page.locator(".call")
        status(calls).to_contain_text(["Failed", "Invalid, not run", "Cut off, not run"])
        expect(calls.nth(1).locator(".plain")).to_have_text("{'a': 1}")
        expect(chat.call.locator(".string.open")).to_have_text("Acme Hol")
        chat.page.reload()
    chat.waits()
    assert chat.serious_findings() == []


def test_an_approval_outlasts_a_reload_and_runs_once(chat, backend, waiting):
    chat.page.reload()
    expect(chat.call.locator(".string")).to_have_text(list(MAIL.values()))
    assert chat.serious_findings() == []
    chat.button("Approve").dblclick()
    expect(chat.answer).to_have_text("Done.")
    status(chat.call).to_contain_text("Done")
    assert backend.ran == [("send_mail", MAIL)]


def test_an_edit_is_checked_and_the_model_is_told_what_ran(chat, model, backend, waiting):
    chat.button("Edit").click()
    editor = chat.page.get_by_label("Arguments, as JSON")
    editor.fill('{"to": "carol@example.org"}')
    chat.button("Run with these").click()
    expect(chat.call.get_by_role("alert")).to_contain_text("body")
    assert chat.serious_findings() == []
    assert backend.ran == []

    edited = MAIL | {"to": "carol@example.org"}
    editor.fill(json.dumps(edited))
    expect(chat.call.get_by_role("alert")).to_have_count(0)
    chat.button("Run with these").click()
    expect(chat.answer).to_have_text("Done.")
    assert backend.ran == [("send_mail", edited)]
    assert "carol@example.org" in json.dumps(model.requests[-1].body)


def test_declining_by_keyboard_gives_the_model_the_reason(chat, model, backend, waiting):
    chat.button("Decline…").press("Enter")
    chat.page.keyboard.type("I will phone him")
    chat.page.keyboard.press("Enter")
    expect(chat.answer).to_have_text("Done.")
    status(chat.call).to_have_text("Declined")
    assert backend.ran == []
    assert "I will phone him" in json.dumps(model.requests[-1].body)


def test_a_new_message_withdraws_the_approval(chat, backend, waiting):
    chat.says("Never mind")
    status(chat.call).to_have_text("Withdrawn")
    assert backend.ran == []


def test_two_waiting_calls_are_decided_one_by_one(chat, model, backend):
    mails = [MAIL, MAIL | {"to": "carol@example.org"}]
    model.will(Script(calls=[("send_mail", [json.dumps(mail)]) for mail in mails]))
    chat.says("Tell Bob and Carol")
    chat.button("One by one").click()
    backend.delay = 0.3  # So that the second is approved while the first still runs.
    for mail in reversed(mails):
        card = chat.page.locator(".call", has_text=mail["to"])
        card.get_by_role("button", name="Approve").click()
    expect(chat.page.locator(".prose")).to_have_text(["Done."])
    status(chat.page.locator(".call")).to_contain_text(["Done", "Done"])
    assert [arguments for _, arguments in backend.ran] == mails[::-1]


def test_stopping_an_approved_call_withdraws_the_one_that_still_waits(chat, model, backend):
    model.will(Script(calls=[("send_mail", [json.dumps(MAIL)])] * 2))
    chat.says("Tell Bob twice")
    chat.button("One by one").click()
    backend.delay = 2.5
    chat.button("Approve").click()
    status(chat.call).to_have_text("Running")
    chat.button("Stop").click()
    expect(chat.turn).to_contain_text("A change that was already sent is left to finish.")
    status(chat.page.locator(".call")).to_contain_text(["Withdrawn", "Done"])
    expect(chat.button("Answer again")).to_be_visible()
    assert backend.ran == [("send_mail", MAIL)]


def test_an_approval_shows_invisible_characters(chat, model):
    model.will_call("send_mail", to="bob@exam\u200bple.org", body="Hi\u202e\U000e0041!\ufffc")
    chat.says("Tell Bob")
    expect(chat.call.locator("mark")).to_have_text(["U+200B", "U+202E U+E0041", "U+FFFC"])
    chat.button("Edit").click()
    assert "exam\\u200Bple" in chat.page.get_by_label("Arguments, as JSON").input_value()


def test_tabs_and_emoji_are_ordinary_but_what_trails_an_emoji_is_not(chat, model):
    everyday = "a\tb\r\n\u2764\ufe0f 1\ufe0f\u20e3 \U0001f469\U0001f3fd\u200d\U0001f4bb"
    model.will_call("send_mail", to=everyday, body="\u2764\ufe0f\ufe0f a\ufe0f b\u200dc\r")
    chat.says("Tell Bob")
    expect(chat.call.locator("mark")).to_have_text(["U+FE0F", "U+FE0F", "U+200D", "U+000D"])
    assert chat.call.locator(".string").first.text_content() == everyday


def test_the_selection_card_shows_what_was_sent_and_called(chat, model):
    model.will_call("find_invoices", client="Acme")
    chat.says("Find Acme's invoices")
    expect(chat.turn.locator(".selection summary")).to_contain_text("10 of 26 tools sent")
    assert set(model.requests[0].tool_names) - set(chat.ranks()) == {
        "call_tool",
        "find_tools",
        "run_code",
    }
    expect(chat.turn.get_by_role("row").filter(has_text="called")).to_contain_text("find_invoices")
    assert chat.serious_findings() == []


def test_the_tools_toggle_is_stored_and_obeyed(chat, model):
    chat.sets_tools("Off")
    chat.open()
    expect(chat.button("Tools: off")).to_be_visible()
    chat.says("Find Acme's invoices")
    chat.sets_tools("Default")
    expect(chat.turn.locator(".selection summary")).to_have_text("Tools off")
    assert model.requests[-1].tool_names == []

    chat.button("Tools: default").click()
    chat.page.get_by_label("Search tools").fill("e-mail")
    expect(chat.page.locator("#tool-list li")).to_have_text(["send_mailAsks firstSend an e-mail."])
    assert chat.serious_findings() == []
