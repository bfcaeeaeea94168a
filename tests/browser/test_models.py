"""An admin connects a model without a shell, and people see a slow one reading."""

from playwright.sync_api import expect

from tests.support.model import Script
from tests.support.model_streams import sse

CALL = Script(calls=[("get_locker_code", ['{"locker": "B7"}'])])


def test_a_model_is_listed_tested_saved_and_chatted_with(site, model):
    model.listed = [{"id": "north:8b", "max_model_len": 32768}]
    model.respond = lambda request: Script(f"It is {request.results}.") if request.results else CALL
    with site.visit(site.sign_in("connector", "--admin", "--group", "north")) as chat:
        page = chat.page
        page.goto("/admin/assistant/connectedmodel/add/")
        page.get_by_role("link", name="Another server").click()
        page.locator("[name=base_url]").fill(f"{model.url}/v1")
        page.locator("[name=key]").fill("north-key")
        page.get_by_role("button", name="List its models").click()
        page.get_by_label("Models at this address").select_option(label="north:8b")
        page.get_by_role("button", name="Test").click()
        expect(page.get_by_text("It answered from the tool's result.")).to_be_visible()
        expect(page.locator("[name=context_tokens]")).to_have_value("32768")
        page.get_by_role("button", name="Save", exact=True).click()
        page.get_by_role("link", name="Chat").click()

        model.will_say("Hello from the north.")
        page.locator("#model").select_option(label="north:8b")
        chat.says("Hello")

        expect(chat.answer).to_have_text("Hello from the north.")
        assert model.requests[-1].headers["Authorization"] == "Bearer north-key"


def test_listing_models_keeps_a_context_size_that_was_entered(site, model):
    model.listed = [{"id": "large", "max_model_len": 131072}, {"id": "unstated"}]
    with site.visit(site.sign_in("lister", "--admin")) as chat:
        page = chat.page
        page.goto("/admin/assistant/connectedmodel/add/?preset=other")
        page.locator("[name=base_url]").fill(f"{model.url}/v1")
        page.get_by_text("Limits, prices and options").click()
        page.locator("[name=context_tokens]").fill("8000")
        page.get_by_role("button", name="List its models").click()

        for name in ("unstated", "large"):
            page.get_by_label("Models at this address").select_option(label=name)
            expect(page.locator("[name=model]")).to_have_value(name)
            expect(page.locator("[name=context_tokens]")).to_have_value("8000")


def test_the_page_shows_how_much_the_model_has_read(chat, model):
    progress = {"choices": [], "prompt_progress": {"total": 1200, "processed": 384}}
    model.will(Script(raw=sse(progress), ending="stall"))

    chat.starts("Hello")

    expect(chat.turn.locator(".reading")).to_contain_text("384 of 1,200 tokens")
    chat.page.keyboard.press("Escape")
    chat.waits()
    expect(chat.turn.locator(".reading")).to_have_count(0)


def test_reasoning_with_only_a_closing_tag_leaves_the_answer(chat, model):
    model.will_say("They only say hello.\n</think>\nGood morning!")

    chat.says("Hello")

    expect(chat.answer).to_have_text("Good morning!")
    expect(chat.turn.locator(".reasoning")).to_contain_text("They only say hello.")
