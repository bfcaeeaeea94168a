"""When the network fails, nothing happens twice and the page finds out what did happen."""

import pytest
from playwright.sync_api import expect

from tests.support.model import Script

# While `muted`, the response to a POST stays open and carries nothing, as on a dead connection.
MUTABLE_FETCH = """() => {
    const real = fetch;
    window.fetch = async (url, options) => {
        const response = await real(url, options);
        if (options.method !== "POST") return response;
        const transform = (chunk, out) => window.muted || out.enqueue(chunk);
        const flush = () => new Promise(() => {});
        return new Response(response.body.pipeThrough(new TransformStream({ transform, flush })));
    };
}"""


def lose_responses(chat, url, times=None):
    """Each POST reaches the server, and its response never reaches the page."""

    def lose(route):
        if route.request.method != "POST":
            return route.fallback()
        route.fetch()
        route.abort()

    chat.page.route(url, lose, times=times)


def send(chat, text):
    chat.box.fill(text)
    chat.box.press("Enter")


@pytest.mark.parametrize("times", [1, None], ids=["once", "always"])
def test_a_message_whose_response_is_lost_is_shown_once(chat, model, times):
    chat.says("Hello")
    lose_responses(chat, "**/messages/", times)
    send(chat, "Hello")
    expect(chat.page.locator(".prose")).to_have_text(["Done.", "Done."])
    expect(chat.box).to_have_value("")
    expect(chat.problem).to_be_empty()
    assert len(model.requests) == 2


@pytest.mark.parametrize("then", ["wait", "reload", "send differently"])
def test_a_first_message_with_a_file_starts_one_conversation(chat, model, then):
    chat.loses("/api/(conversations|turns)/")
    chat.attaches("plan.txt")
    send(chat, f"Two lines,\nthen {then}")
    expect(chat.problem).to_contain_text("may not have heard you")
    if then == "reload":
        chat.page.reload()
    elif then == "wait":
        chat.loses(None)
    else:
        chat.page.get_by_label("Model").select_option("anthropic:scripted-too")
        chat.page.evaluate("fetch = realFetch, composer.requestSubmit()")
    expect(chat.answer).to_have_text("Done.")
    expect(chat.box).to_have_value("")
    expect(chat.page.locator("#files li")).to_have_count(0)
    expect(chat.page.get_by_role("link", name=f"Two lines, then {then}")).to_have_count(1)
    assert len(model.requests) == 1
    assert chat.files_kept() == 0


def test_what_was_typed_after_a_lost_message_stays_when_it_turns_up(chat, model):
    chat.says("Hello")
    chat.loses("/api/")
    chat.attaches("plan.txt")
    send(chat, "One\nTwo")
    expect(chat.problem).to_contain_text("may not have heard you")
    chat.box.fill("One\nTwoThree")
    chat.loses(None)
    expect(chat.page.locator(".prose")).to_have_text(["Done.", "Done."])
    expect(chat.box).to_have_value("Three")
    assert len(model.requests) == 2


def test_after_a_restart_during_answer_again_the_page_shows_the_branch_that_goes_on(
    site, chat, model
):
    model.will(Script(text="The first answer."), Script(text="Half of", ending="stall"))
    chat.says("Hello")
    chat.button("Answer again").click()
    expect(chat.answer).to_have_text("Half of")
    with site.stopped():
        expect(chat.problem).not_to_be_empty()
    expect(chat.page.locator(".prose")).to_have_text(["The first answer."], timeout=60_000)
    expect(chat.problem).to_be_empty()
    chat.says("Go on")
    assert "The first answer." in str(model.requests[-1].body)


def test_a_message_does_not_go_to_a_branch_that_is_not_drawn(chat, model):
    model.will(Script(text="The first answer."), Script(text="Half of", ending="stall"))
    chat.says("Hello")
    chat.button("Answer again").click()
    expect(chat.answer).to_have_text("Half of")
    chat.loses("/api/conversations/[^/]+/$")
    chat.button("Stop").click()
    chat.waits()
    send(chat, "Yes, that")
    expect(chat.problem).to_contain_text("moved on")
    chat.loses(None)
    expect(chat.page.locator(".prose")).to_have_text(["The first answer."])
    expect(chat.box).to_have_value("Yes, that")
    assert len(model.requests) == 2


def test_a_step_to_another_version_is_drawn_though_its_response_is_lost(chat, model):
    model.will(Script(text="First."), Script(text="Second."))
    chat.says("Hello")
    chat.button("Answer again").click()
    expect(chat.page.locator(".versions")).to_have_text("2 / 2")
    chat.loses("/api/")
    chat.button("Previous version").click()
    expect(chat.problem).to_contain_text("can't be reached")
    chat.loses(None)
    expect(chat.answer).to_have_text("First.")
    expect(chat.problem).to_be_empty()


@pytest.mark.parametrize("reloads", [False, True], ids=["waiting", "reloading"])
def test_a_stop_that_could_not_be_sent_is_sent_later(chat, model, reloads):
    model.will(Script(text="It began", ending="stall"))
    chat.starts("Tell a story")
    expect(chat.answer).to_have_text("It began")
    chat.page.evaluate("() => { window.realFetch = fetch; fetch = () => Promise.reject() }")
    chat.button("Stop").click()
    expect(chat.turn).to_contain_text("Stop will be sent")
    chat.page.reload() if reloads else chat.loses(None)
    expect(chat.turn).to_contain_text("Stopped")


def test_a_message_that_never_arrived_stays_in_the_box(chat, model):
    chat.says("Yes")
    chat.page.route("**/messages/", lambda route: route.abort())
    with chat.page.expect_response(lambda response: chat.page.url[-37:] in response.url):
        send(chat, "Yes")
    expect(chat.problem).to_contain_text("can't be reached")
    expect(chat.box).to_have_value("Yes")
    chat.page.unroute_all()
    chat.button("Send").click()
    expect(chat.page.locator(".prose")).to_have_count(2)
    expect(chat.problem).to_be_empty()


@pytest.mark.parametrize("times", [1, None], ids=["once", "always"])
def test_an_approval_whose_response_is_lost_shows_that_it_ran(chat, model, backend, times):
    model.will_call("send_mail", to="bob@example.org", body="Hi")
    chat.says("Tell Bob")
    lose_responses(chat, "**/api/approvals/**", times)
    chat.button("Approve").click()
    expect(chat.call).to_have_attribute("data-state", "done")
    expect(chat.answer).to_have_text("Done.")
    expect(chat.page.locator(".error")).to_have_count(0)
    assert len(backend.ran) == 1


def test_a_silent_connection_is_replaced(chat, model, pen):
    chat.page.clock.install()
    chat.page.evaluate(MUTABLE_FETCH)
    model.will(Script(text="Looking.", calls=[("world_clock", iter(pen.get, None))]))
    pen.put('{"place": "Lis')
    chat.starts("What time is it?")
    expect(chat.call).to_contain_text("Lis")
    chat.page.evaluate("window.muted = true")
    pen.put('bon"}')
    pen.put(None)
    chat.page.clock.fast_forward(26_000)
    expect(chat.page.locator(".prose")).to_have_text(["Looking.", "Done."])
    expect(chat.problem).to_be_empty()


def test_an_error_goes_when_the_connection_is_back(chat):
    chat.page.context.set_offline(True)
    chat.page.get_by_label("Search conversations").fill("anything")
    expect(chat.problem).to_contain_text("can't be reached")
    chat.page.context.set_offline(False)
    expect(chat.problem).to_be_empty()
